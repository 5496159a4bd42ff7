/** The status page, in the browser. */
import type { View } from '../update.js';
import { perform } from './actions.mjs';
import { readView, writeView } from './address.mjs';
import { intentOf } from './button.mjs';
import { follow } from './connection.mjs';
import { byId } from './dom.mjs';
import { loadFailures } from './failures.mjs';
import { renderGroup } from './group-view.mjs';
import { renderJobs } from './jobs-view.mjs';
import type { Intent, PageState } from './state.mjs';
import { renderTasks } from './tasks-view.mjs';

/** They travel in an address, whose length a proxy limits. */
const MAX_KEPT = 10;

const search = byId<HTMLInputElement>('search');
const state: PageState = { jobs: [], ...readView() };
search.value = state.search;

function viewOf(): View {
  const { filter, page, expanded } = state;
  const kept = filter ? [...expanded].slice(-MAX_KEPT) : [];
  return { search: state.search, filter, page, kept };
}

function render(change: Partial<PageState> = {}): void {
  Object.assign(state, change);
  loadFailures(state, render);
  renderGroup(state);
  renderTasks(state);
  renderJobs(state);
}

function show(change: Partial<PageState>): void {
  const before = JSON.stringify(viewOf());
  render(change);
  writeView(state);
  if (JSON.stringify(viewOf()) !== before) reopen();
}

function obey(intent: Intent): void {
  switch (intent.type) {
    case 'expand': {
      const expanded = new Set(state.expanded);
      if (!expanded.delete(intent.job)) expanded.add(intent.job);
      return show({ expanded });
    }
    case 'filter':
      // What is open stays while its state changes, but not under another filter.
      return show({ filter: intent.state, page: 0, expanded: new Set() });
    case 'page':
      byId('pages').scrollIntoView({ block: 'nearest' });
      return show({ page: intent.page });
    default:
      return void perform(intent, state.overview?.membership?.master?.id);
  }
}

document.addEventListener('click', (event) => {
  const intent = intentOf(event);
  // By the second click of a double one, another button may be under the pointer.
  if (intent && (event.detail < 2 || intent.type === 'page')) obey(intent);
});
search.addEventListener('input', () => show({ search: search.value, page: 0 }));
window.addEventListener('hashchange', () => {
  show(readView());
  search.value = state.search;
});

const reopen = follow(viewOf, {
  update({ overview, paging, changed }) {
    const known = new Map([...state.jobs, ...changed].map((job) => [job.name, job]));
    const jobs = paging.names.map((name) => known.get(name)!);
    render({ overview, paging, jobs, outage: undefined });
  },
  cutOff: (outage) => render({ outage }),
});

/** The status page, in the browser. */
import { perform } from './actions.mjs';
import { readView, writeView } from './address.mjs';
import { intentOf } from './button.mjs';
import { follow } from './connection.mjs';
import { byId } from './dom.mjs';
import { renderGroup } from './group-view.mjs';
import { renderJobs } from './jobs-view.mjs';
import type { Intent, PageState } from './state.mjs';
import { renderTasks } from './tasks-view.mjs';

const search = byId<HTMLInputElement>('search');
const state: PageState = {
  jobs: new Map(),
  isCutOff: false,
  ...readView(),
};
search.value = state.search;

function render(change: Partial<PageState> = {}): void {
  Object.assign(state, change);
  renderGroup(state);
  renderTasks(state);
  renderJobs(state);
}

function show(change: Partial<PageState> = {}): void {
  render(change);
  writeView(state);
}

function obey(intent: Intent): void {
  switch (intent.type) {
    case 'expand':
      if (!state.expanded.delete(intent.job)) state.expanded.add(intent.job);
      return show();
    case 'filter':
      // What is open stays while its state changes, but not under another filter.
      return show({ filter: intent.state, page: 0, expanded: new Set() });
    case 'page':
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
  render(readView());
  search.value = state.search;
});

follow({
  update({ overview, changed, removed }, isFirst) {
    if (isFirst) state.jobs.clear();
    for (const name of removed) state.jobs.delete(name);
    for (const job of changed) state.jobs.set(job.name, job);
    render({ overview, isCutOff: false });
  },
  cutOff: () => render({ isCutOff: true }),
});

/** The status page, in the browser. */
import type { View } from '../update.js';
import { perform } from './actions.mjs';
import { readView, writeView } from './address.mjs';
import { intentOf } from './button.mjs';
import { follow } from './connection.mjs';
import { byId } from './dom.mjs';
import { loadFailures } from './failures.mjs';
import { renderGroup } from './group-view.mjs';
import { renderHandlers } from './handlers-view.mjs';
import { holdWhileInUse } from './hold.mjs';
import { renderJobs } from './jobs-view.mjs';
import type { Intent, Job, PageState } from './state.mjs';
import { renderTasks } from './tasks-view.mjs';

/** They travel in an address, whose length a proxy limits. */
const MAX_KEPT = 10;
const MAX_KNOWN = 1000;
/** Each search is a pass over all stored schedules. */
const TYPING_MS = 200;

const search = byId<HTMLInputElement>('search');
const state: PageState = { jobs: [], ...readView() };
search.value = state.search;
/** What the streams have sent, the newest last. */
const known = new Map<string, Job>();
/** The names of the rows, in order. Those of a link come first, unless the list has them. */
let rows = [...state.expanded];
let linked: string | undefined = rows[0];
/** Set from a change of the list until its first update: the rows that it begins with. */
let nextRows: string[] | undefined;
let typing: number | undefined;

function viewOf(): View {
  const { handler, cause, filter, page, expanded } = state;
  return {
    search: state.search,
    handler,
    cause,
    filter,
    page,
    kept: [...expanded].slice(-MAX_KEPT),
  };
}

/** A job that is open stays in its place, although it no longer matches. */
function arrange(): Job[] {
  const { paging, held, expanded } = state;
  if (paging && !held) {
    const names = [...paging.names];
    for (const [index, name] of rows.entries()) {
      if (expanded.has(name) && !names.includes(name)) names.splice(index, 0, name);
    }
    rows = names;
  }
  return rows.flatMap((name) => known.get(name) ?? []);
}

function render(change: Partial<PageState> = {}): void {
  Object.assign(state, change);
  state.jobs = arrange();
  loadFailures(state, render);
  renderGroup(state);
  renderHandlers(state);
  renderTasks(state);
  renderJobs(state);
  if (linked === undefined || !state.paging) return;
  const items = [...document.querySelectorAll<HTMLElement>('.jobs > tbody, .task')];
  items.find(({ dataset }) => dataset.key === linked)?.scrollIntoView({ block: 'start' });
  linked = undefined;
}

/** For another list of jobs. */
function show(change: Partial<PageState>, names: string[] = []): void {
  release();
  Object.assign(state, change);
  writeView(state);
  nextRows = names;
  render();
  reopen();
}

function obey(intent: Intent): void {
  switch (intent.type) {
    case 'expand': {
      const expanded = new Set(state.expanded);
      if (!expanded.delete(intent.job)) expanded.add(intent.job);
      render({ expanded });
      return writeView(state);
    }
    case 'filter':
      return show({ filter: intent.state, page: 0, expanded: new Set() });
    case 'list': {
      const { handler, cause, state: filter } = intent;
      search.value = '';
      show({ handler, cause, filter, search: '', page: 0, expanded: new Set() });
      return byId('jobs-title').scrollIntoView({ block: 'start' });
    }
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
search.addEventListener('input', () => {
  clearTimeout(typing);
  const delayMs = state.overview?.handlerCount ? TYPING_MS : 0;
  typing = window.setTimeout(() => show({ search: search.value, page: 0 }), delayMs);
});
window.addEventListener('hashchange', () => {
  const view = readView();
  search.value = view.search;
  show(view, [...view.expanded]);
});

const release = holdWhileInUse((isHeld) =>
  render({ held: isHeld ? new Map(state.jobs.map((job) => [job.name, job])) : undefined }),
);

const reopen = follow(viewOf, {
  update({ overview, paging, changed, gone }) {
    const isNewList = nextRows !== undefined || !state.paging;
    if (isNewList) release();
    if (nextRows) [rows, linked, nextRows] = [nextRows, nextRows[0], undefined];
    for (const job of changed) {
      known.delete(job.name);
      known.set(job.name, job);
    }
    for (const name of [...known.keys()].slice(0, -MAX_KNOWN)) {
      if (!rows.includes(name)) known.delete(name);
    }
    for (const name of gone) known.delete(name);
    render({ overview, paging: isNewList ? paging : (paging ?? state.paging), outage: undefined });
  },
  cutOff: (outage) => render({ outage }),
});

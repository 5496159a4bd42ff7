/** The status page, in the browser. */
import type { View } from '../update.js';
import { perform, setArmed } from './actions.mjs';
import { type AddressView, NO_VIEW, readView, writeView } from './address.mjs';
import { intentOf } from './button.mjs';
import { follow } from './connection.mjs';
import { byId } from './dom.mjs';
import { loadFailures } from './failures.mjs';
import { renderGroup } from './group-view.mjs';
import { renderHandlers } from './handlers-view.mjs';
import { Hold } from './hold.mjs';
import { renderJobs } from './jobs-view.mjs';
import { type Intent, isStale, type Job, type PageState } from './state.mjs';
import { renderSummary } from './summary-view.mjs';
import { renderTasks } from './tasks-view.mjs';

/** The names of the expanded jobs are sent in a URL, whose length a proxy limits. */
const MAX_KEPT = 10;
const MAX_KNOWN = 1000;
/**
 * A search waits for this pause in the typing, since each search is a pass over all stored
 * schedules.
 */
const TYPING_MS = 200;

const search = byId<HTMLInputElement>('search');
const state: PageState = { jobs: [], missing: [], ...readView() };
search.value = state.search;
/** The jobs that the streams have sent, by name, with the most recently sent last. */
const known = new Map<string, Job>();
/**
 * The names of the rows, in order. The jobs that a link has expanded come first, unless the list
 * has a place for them.
 */
let rows = [...state.expanded];
/** Set while the page has yet to scroll to what its address names. */
let isLinked = location.hash.length > 1;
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
  setArmed(!isStale(state));
  loadFailures(state, render);
  hold.keepingPlace(() => {
    renderGroup(state);
    renderSummary(state);
    renderHandlers(state);
    renderTasks(state);
    renderJobs(state);
  });
  if (isLinked && state.paging) scrollToLink();
}

/** Scrolls to the job or the task that is expanded, or else to the list. */
function scrollToLink(): void {
  const [name] = state.expanded;
  const items = [...document.querySelectorAll<HTMLElement>('.jobs > tbody, .task')];
  const target = items.find(({ dataset }) => dataset.key === name) ?? byId('jobs-card');
  target.scrollIntoView({ block: 'start' });
  isLinked = false;
}

/**
 * Switches to another list of jobs. No row of the previous list is drawn under the new list's
 * heading.
 */
function show(view: Partial<AddressView>): void {
  hold.release();
  // The list keeps its height, so that the page does not jump while the list is empty.
  byId('jobs').style.minHeight = `${byId('jobs').offsetHeight}px`;
  Object.assign(state, view);
  rows = [...(view.expanded ?? [])];
  known.clear();
  search.value = state.search;
  // When only the page number changes, the pager stays, so that its button keeps the focus.
  const isSameList = Object.keys(view).join() === 'page';
  render({ paging: isSameList ? state.paging : undefined, missing: [], isAwaited: true });
  reopen();
}

function go(view: Partial<AddressView>, as: 'new entry' | 'same entry' = 'new entry'): void {
  clearTimeout(typing);
  show(view);
  writeView(state, as);
}

function obey(intent: Intent): void {
  switch (intent.type) {
    case 'expand': {
      const expanded = new Set(state.expanded);
      if (!expanded.delete(intent.job)) expanded.add(intent.job);
      render({ expanded });
      return writeView(state, 'same entry');
    }
    case 'filter':
      return go({ search: search.value, filter: intent.state, page: 0, expanded: new Set() });
    case 'list':
      go({ ...NO_VIEW, handler: intent.handler, cause: intent.cause, filter: intent.state });
      return byId('jobs-card').scrollIntoView({ block: 'start' });
    case 'page':
      byId('pages').scrollIntoView({ block: 'nearest' });
      return go({ page: intent.page });
    default:
      return void perform(intent);
  }
}

document.addEventListener('click', (event) => {
  const intent = intentOf(event);
  // The second click of a double click is ignored, except on the pager, since another button may be
  // under the pointer by then.
  if (intent && (event.detail < 2 || intent.type === 'page')) obey(intent);
});
search.addEventListener('input', () => {
  clearTimeout(typing);
  const delayMs = state.overview?.handlerCount ? TYPING_MS : 0;
  // A search makes one entry in the browser's history, however many letters are typed.
  const find = (): void =>
    go({ search: search.value, page: 0 }, state.search === '' ? 'new entry' : 'same entry');
  typing = window.setTimeout(find, delayMs);
});
// Back, Forward, and the links of the summary.
window.addEventListener('popstate', () => {
  clearTimeout(typing);
  isLinked = location.hash.length > 1;
  show(readView());
});

const hold = new Hold((isHeld) =>
  render({ held: isHeld ? new Map(state.jobs.map((job) => [job.name, job])) : undefined }),
);

const reopen = follow(viewOf, {
  update({ overview, paging, changed, gone }) {
    const isNewList = state.isAwaited || !state.paging;
    if (isNewList) hold.release();
    if (paging) byId('jobs').style.minHeight = '';
    for (const job of changed) {
      known.delete(job.name);
      known.set(job.name, job);
    }
    for (const name of [...known.keys()].slice(0, -MAX_KNOWN)) {
      if (!rows.includes(name)) known.delete(name);
    }
    for (const name of gone) known.delete(name);
    const isTask = (name: string): boolean => !!overview.tasks?.some((task) => task.name === name);
    render({
      overview,
      paging: isNewList ? paging : (paging ?? state.paging),
      missing: gone.filter((name) => state.expanded.has(name) && !isTask(name)),
      outage: undefined,
      isAwaited: false,
    });
  },
  cutOff: (outage) => render({ outage }),
});

/** The list of jobs. Only one page of it is drawn, so its cost does not grow with the group. */
import { button } from './button.mjs';
import { byId, h, patch } from './dom.mjs';
import { count } from './format.mjs';
import { columnsOf, jobRows, STATE_NAMES } from './job-row.mjs';
import type { Job, PageState } from './state.mjs';

const PAGE_SIZE = 50;
const { compare } = new Intl.Collator('en', { numeric: true });

export function renderJobs(state: PageState): void {
  const search = state.search.trim().toLowerCase();
  const found = [...state.jobs.values()].filter(({ name }) => name.toLowerCase().includes(search));
  // By name, never by state: a row must not move away under the pointer.
  const jobs = found
    .filter(
      (job) =>
        state.filter === undefined || job.state === state.filter || state.expanded.has(job.name),
    )
    .toSorted((a, b) => compare(a.name, b.name));
  const lastPage = Math.max(Math.ceil(jobs.length / PAGE_SIZE) - 1, 0);
  const page = Math.min(state.page, lastPage);
  const shown = jobs.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE);

  patch(byId('filters'), ...filters(found, state));
  const headers = columnsOf(state).map((column) => h('th', { scope: 'col' }, column));
  const nothing = state.jobs.size === 0 ? 'The group has no jobs.' : 'No job matches.';
  patch(
    byId('jobs'),
    shown.length === 0
      ? h('p', { class: 'empty muted' }, nothing)
      : h(
          'table',
          { class: 'jobs', 'aria-labelledby': 'jobs-title' },
          h('thead', {}, h('tr', {}, ...headers)),
          ...shown.map((job) => jobRows(job, state)),
        ),
  );

  const first = page * PAGE_SIZE;
  byId('pages').hidden = lastPage === 0;
  patch(
    byId('pages'),
    h(
      'span',
      { class: 'muted' },
      `${count(first + 1)}–${count(first + shown.length)} of ${count(jobs.length)}`,
    ),
    button({ type: 'page', page: page - 1 }, { disabled: page === 0 }, 'Previous'),
    button({ type: 'page', page: page + 1 }, { disabled: page === lastPage }, 'Next'),
  );
}

/** Every state has its button at all times, so that none moves when a count changes. */
function filters(jobs: Job[], { filter }: PageState): HTMLElement[] {
  const states = Object.keys(STATE_NAMES) as Job['state'][];
  return [undefined, ...states].map((state) => {
    const amount = jobs.filter((job) => state === undefined || job.state === state).length;
    return button(
      { type: 'filter', state },
      { class: `filter ${amount > 0 ? (state ?? '') : 'none'}`, pressed: state === filter },
      `${state ? STATE_NAMES[state] : 'All'} `,
      h('b', {}, count(amount)),
    );
  });
}

/** The status page, in the browser. */
import { perform } from './actions.mjs';
import { intentOf } from './button.mjs';
import { follow } from './connection.mjs';
import { byId } from './dom.mjs';
import { renderGroup } from './group-view.mjs';
import { renderJobs } from './jobs-view.mjs';
import type { Intent, PageState } from './state.mjs';

const search = byId<HTMLInputElement>('search');
const state: PageState = {
  jobs: new Map(),
  isCutOff: false,
  search: search.value,
  page: 0,
  expanded: new Set(),
};

function render(change: Partial<PageState> = {}): void {
  Object.assign(state, change);
  renderGroup(state);
  renderJobs(state);
}

function obey(intent: Intent): void {
  switch (intent.type) {
    case 'expand':
      if (!state.expanded.delete(intent.job)) state.expanded.add(intent.job);
      return render();
    case 'filter':
      return render({ filter: intent.state, page: 0 });
    case 'page':
      return render({ page: intent.page });
    default:
      return void perform(intent);
  }
}

document.addEventListener('click', (event) => {
  const intent = intentOf(event);
  if (intent) obey(intent);
});
search.addEventListener('input', () => render({ search: search.value, page: 0 }));

follow({
  update({ overview, changed, removed }, isFirst) {
    if (isFirst) state.jobs.clear();
    for (const name of removed) state.jobs.delete(name);
    for (const job of changed) state.jobs.set(job.name, job);
    render({ overview, isCutOff: false });
  },
  cutOff: () => render({ isCutOff: true }),
});

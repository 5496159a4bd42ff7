/** The whole last failure of each job that is open. It is fetched apart, since it can be long. */
import type { LastFailure } from '../../work/last-failures.js';
import type { Sent } from '../update.js';
import { fetchFailures } from './connection.mjs';
import { type Child, h } from './dom.mjs';
import { capitalised, dateTime, verbatim } from './format.mjs';
import type { Job, PageState } from './state.mjs';

/** By job. `entry` is the history entry that was last asked about. */
const known = new Map<string, { entry?: string; failures: Sent<LastFailure>[] }>();
const underWay = new Set<string>();

/** Fetches what is missing or out of date. */
export function loadFailures({ jobs, expanded }: PageState, onLoaded: () => void): void {
  for (const name of known.keys()) if (!expanded.has(name)) known.delete(name);
  for (const { name, history } of jobs) {
    const last = history.find(({ outcome }) => outcome === 'failed' || outcome === 'interrupted');
    const entry = last && JSON.stringify(last);
    if (!expanded.has(name) || underWay.has(name) || known.get(name)?.entry === entry) continue;
    underWay.add(name);
    fetchFailures(name).then(
      (failures) => {
        underWay.delete(name);
        known.set(name, { entry, failures });
        onLoaded();
      },
      // The next update asks again.
      () => underWay.delete(name),
    );
  }
}

export function failuresOf({ name }: Job): Child[] {
  return (known.get(name)?.failures ?? []).map(
    ({ shard, outcome, replica, scheduledAt, stack, error = '' }) =>
      h(
        'div',
        { class: 'failure', 'data-key': `failure ${shard}` },
        h(
          'p',
          {},
          h('strong', {}, shard === undefined ? capitalised(outcome) : `Shard ${shard} ${outcome}`),
          replica !== undefined && ' on ',
          replica !== undefined && verbatim(replica),
          `, for the tick of ${dateTime(scheduledAt)}:`,
        ),
        verbatim(stack ?? error, 'error'),
      ),
  );
}

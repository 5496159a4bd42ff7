/**
 * The whole last failure of each job or task that is expanded. It is fetched apart from the
 * updates, since it can be long.
 */
import type { LastFailure } from '../../work/last-failures.js';
import type { Sent } from '../update.js';
import { fetchFailures } from './connection.mjs';
import { type Child, h } from './dom.mjs';
import { capitalised, dateTime, verbatim } from './format.mjs';
import type { PageState } from './state.mjs';

/**
 * The fetched failures, by the name of the job or task. `entry` is the JSON of the failure that led
 * to the fetch, so a different `entry` means that they are out of date.
 */
const known = new Map<string, { entry?: string; failures: Sent<LastFailure>[] }>();
const underWay = new Set<string>();

/** Fetches what is missing or out of date. */
export function loadFailures({ jobs, overview, expanded }: PageState, onLoaded: () => void): void {
  for (const name of known.keys()) if (!expanded.has(name)) known.delete(name);
  for (const name of expanded) {
    const { history } = jobs.find((job) => job.name === name) ?? {};
    const task = overview?.tasks?.find((each) => each.name === name && each.kind === 'singleton');
    const last =
      history?.find(({ outcome }) => outcome === 'failed' || outcome === 'interrupted') ??
      task?.partitions.map(({ failures, error, hasStack }) => [failures, error, hasStack]);
    const entry = last && JSON.stringify(last);
    if (underWay.has(name) || known.get(name)?.entry === entry) continue;
    if (entry === undefined) {
      known.delete(name);
      continue;
    }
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

export function failuresOf(name: string): Child[] {
  return (known.get(name)?.failures ?? []).map((failure) => {
    const {
      shard,
      partition,
      outcome = 'failed',
      replica,
      scheduledAt,
      stack,
      error = '',
    } = failure;
    const part =
      shard === undefined ? partition !== undefined && `Partition ${partition}` : `Shard ${shard}`;
    return h(
      'div',
      { class: 'failure', 'data-key': `failure ${part}` },
      h(
        'p',
        {},
        h('strong', {}, part ? `${part} ${outcome}` : capitalised(outcome)),
        replica !== undefined && ' on ',
        replica !== undefined && verbatim(replica),
        scheduledAt ? `, for the tick of ${dateTime(scheduledAt)}:` : ':',
      ),
      verbatim(stack ?? error, 'error'),
    );
  });
}

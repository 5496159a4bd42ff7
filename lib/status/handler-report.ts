/** One row for each handler. No I/O. */
import { announcedKeys } from '../group/group';
import { isLive } from '../group/names';
import type { JobState } from '../jobs/job.types';
import { byName } from '../support/text';
import { DEFAULT_TOLERANCE } from './job-report';
import type { WorkSnapshot } from './snapshot';
import { emptyTally, type Tally } from './tally';

export interface HandlerReport extends Tally {
  /** Its own, or else the first that applies to any of its schedules. */
  readonly state: JobState;
  readonly paused: boolean;
}

/** A schedule's own pause says nothing of its handler. */
const WORST_FIRST: JobState[] = ['stuck', 'overdue', 'failing', 'waiting', 'running'];

/** By name. The pause and the replicas are as they are now, whenever the schedules were counted. */
export function reportOnHandlers(
  { group, handlers }: Pick<WorkSnapshot, 'group' | 'handlers'>,
  tallies: readonly Tally[],
): HandlerReport[] {
  const counted = new Map(tallies.map((tally) => [tally.name, tally]));
  const names = new Set([...counted.keys(), ...handlers.map(({ name }) => name)]);
  const pausedNames = new Set(
    handlers.flatMap(({ name, pausedAt }) => (pausedAt === undefined ? [] : name)),
  );
  const keys = names.size > 0 ? announcedKeys(group) : new Set<string>();
  const reportOn = (name: string): HandlerReport => {
    const tally = counted.get(name) ?? emptyTally(name);
    const paused = pausedNames.has(name);
    const isOverdue = (tally.standstillMs ?? 0) > DEFAULT_TOLERANCE.overdueMs;
    const worst =
      WORST_FIRST.find((state) => tally.states[state] || (state === 'overdue' && isOverdue)) ??
      'ok';
    const own = paused ? 'paused' : isLive('stored', name, name, keys) ? undefined : 'unowned';
    return { ...tally, state: worst === 'stuck' ? worst : (own ?? worst), paused };
  };
  return [...names].map(reportOn).toSorted(byName);
}

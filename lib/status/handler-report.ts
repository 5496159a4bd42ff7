/** One row for each handler. No I/O. */
import { handlerKeys } from '../group/names';
import type { JobState } from '../jobs/job.types';
import type { HandlerRecord } from '../jobs/store/handler-record';
import { byName } from '../support/text';
import type { Owners } from './owners';
import { emptyTally, type Tally } from './tally';
import { DEFAULT_TOLERANCE, type JobProblem, problemOf } from './verdict';

export interface HandlerReport extends Tally {
  /**
   * The state of the handler as a whole, such as `paused` or `unowned`, or else the first state
   * that applies to any of its schedules. `stateOf` has the order.
   */
  readonly state: JobState;
  readonly paused: boolean;
  readonly isRunnable: boolean;
}

export interface HandlerProblem {
  readonly problem: JobProblem;
  /** The names of the handler's worst schedules that have the problem. */
  readonly examples: string[];
  /**
   * How many schedules have the problem. Under a tolerance other than the default, only the
   * schedules in a queue that stands still can be counted, and without those the count is
   * undefined.
   */
  readonly count?: number;
}

/**
 * Gives the reports sorted by name. A handler's pause and its replicas are current, however old the
 * tallies are.
 */
export function reportOnHandlers(
  handlers: readonly HandlerRecord[],
  tallies: readonly Tally[],
  owners: Owners,
): HandlerReport[] {
  const counted = new Map(tallies.map((tally) => [tally.name, tally]));
  const records = new Map(handlers.map((record) => [record.name, record]));
  const reportOn = (name: string): HandlerReport => {
    const handler = {
      ...(counted.get(name) ?? emptyTally(name)),
      paused: records.get(name)?.pausedAt !== undefined,
      isRunnable: handlerKeys(name).some((key) => owners.canRun(key)),
    };
    return { ...handler, state: stateOf(handler) };
  };
  return [...new Set([...counted.keys(), ...records.keys()])].map(reportOn).toSorted(byName);
}

export function problemsOfHandler(
  { problems, worst, standstill, isRunnable }: Omit<HandlerReport, 'state'>,
  tolerance = DEFAULT_TOLERANCE,
): HandlerProblem[] {
  const isDefault =
    tolerance.failures === DEFAULT_TOLERANCE.failures &&
    tolerance.overdueMs === DEFAULT_TOLERANCE.overdueMs;
  // When a queue does not move, all the schedules in it have the problem together.
  const queue = { isStuck: false, isPaused: false, failures: 0, overdueMs: standstill.ms };
  const queueProblem = problemOf({ ...queue, isRunnable }, tolerance);
  return (['stuck', 'unowned', 'overdue', 'failing'] as const).flatMap((problem) => {
    const examples = worst
      .filter((each) => problemOf(each, tolerance) === problem)
      .map(({ name }) => name);
    const own = isDefault ? (problems[problem] ?? 0) : 0;
    const count = own + (problem === queueProblem ? standstill.schedules : 0);
    return count > 0 || examples.length > 0 ? { problem, examples, count: count || undefined } : [];
  });
}

/**
 * A handler is `paused` only by its own pause, and never because one of its schedules is paused.
 */
function stateOf(handler: Omit<HandlerReport, 'state'>): JobState {
  const problem = problemsOfHandler(handler)[0]?.problem;
  if (problem === 'stuck') return problem;
  if (handler.paused) return 'paused';
  if (!handler.isRunnable) return 'unowned';
  if (problem === 'overdue' || problem === 'failing') return problem;
  return (['waiting', 'running'] as const).find((state) => handler.states[state]) ?? 'ok';
}

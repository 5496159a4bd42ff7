/**
 * Counts the stored schedules of each handler, in memory that does not grow with their number. No
 * I/O.
 */
import * as v from 'valibot';
import { JOB_STATES } from '../jobs/job';
import { NONE } from '../jobs/state/record';
import { isWaitingTrigger } from '../jobs/state/triggers';
import { MAX_LISTED } from '../support/text';
import { Cause, CauseCounter } from './causes';
import type { JobVisitor } from './job-reader';
import { DEFAULT_TOLERANCE, dueAtMs, paceOf, problemOf, type Verdict } from './verdict';

/**
 * The facts about a schedule that `problemOf` needs. They are kept so that the schedule can be
 * judged again under another tolerance.
 */
const Example = v.object({
  name: v.string(),
  isStuck: v.boolean(),
  isRunnable: v.boolean(),
  isPaused: v.boolean(),
  failures: v.number(),
  overdueMs: v.number(),
});
type Example = v.InferOutput<typeof Example>;

export const Tally = v.object({
  name: v.string(),
  schedules: v.number(),
  states: v.record(v.picklist(JOB_STATES), v.number()),
  /**
   * For each problem, how many schedules have it by the default tolerance. A wait in a queue that
   * stands still is not counted here, but in `standstill`.
   */
  problems: v.record(v.string(), v.number()),
  /**
   * A few schedules that are stuck, the few that are most overdue, and the few that have failed
   * most often.
   */
  worst: v.array(Example),
  /** How many schedules are postponed, or have a tick or a trigger that waits to start. */
  backlog: v.number(),
  /** How long the oldest tick or trigger in the backlog has waited. */
  oldestWaitMs: v.number(),
  /**
   * The handler has a queue on each replica, or a single queue if it is sharded. `ms` is the
   * longest time for which any of its queues has not moved. `schedules` counts the schedules that
   * wait in that queue, and in any other queue that has stood still for a minute.
   */
  standstill: v.object({ ms: v.number(), schedules: v.number() }),
  /**
   * The most frequent causes of failure, among the schedules whose last tick went wrong and that
   * have no pause of their own.
   */
  causes: v.array(Cause),
  /** How many more such schedules have gone wrong, for causes that are not in `causes`. */
  otherFailures: v.number(),
  /** How many schedules have gone wrong and have a pause of their own. */
  pausedFailures: v.number(),
});
export type Tally = v.InferOutput<typeof Tally>;

const RANKINGS: ((example: Example) => number)[] = [
  ({ isStuck }) => Number(isStuck),
  ({ overdueMs }) => overdueMs,
  ({ failures, isPaused }) => (isPaused ? 0 : failures),
];

/**
 * Tracks whether one queue of a handler moves. The queue has the schedules that one replica owns,
 * which share that replica's slots, or else the schedules that are sharded or have no owner.
 */
class QueueMovement {
  waiting = 0;
  private dueSinceMs = Infinity;
  private movedAtMs = -Infinity;
  /** How long after `movedAtMs` the queue may be quiet before a standstill begins. */
  private quietMs = 0;
  private rateWaitMs = 0;

  add({ record, shards = NONE, queuedSinceMs, handlerFacts, isRunnable, nowMs }: Verdict): void {
    const { rateWaitMs } = handlerFacts;
    if (queuedSinceMs < Infinity) this.waiting++;
    this.dueSinceMs = Math.min(this.dueSinceMs, queuedSinceMs);
    if (isRunnable) this.rateWaitMs = rateWaitMs;
    for (const each of [record, ...shards]) {
      const { movedAtMs, lastRunMs } = paceOf(each, nowMs);
      this.movedAtMs = Math.max(this.movedAtMs, movedAtMs);
      // The queue may be quiet for as long as the longest last run took. If no replica has the
      // handler, there is no run to wait for, but a rate limit would still hold back the next
      // start.
      this.quietMs = Math.max(this.quietMs, isRunnable ? lastRunMs : rateWaitMs);
    }
  }

  standstillMs(nowMs: number): number {
    const sinceMs = Math.max(this.movedAtMs + this.quietMs, this.dueSinceMs);
    return Math.max(nowMs - sinceMs - this.rateWaitMs, 0);
  }
}

class HandlerCounter {
  private readonly totals: Tally;
  private readonly causes = new CauseCounter();
  /** For each of `RANKINGS`, the examples with the highest scores, highest first. */
  private readonly ranked = RANKINGS.map((): Example[] => []);
  /** The queues by the id of their owner. */
  private readonly queues = new Map<string | undefined, QueueMovement>();

  constructor(
    name: string,
    private readonly nowMs: number,
  ) {
    this.totals = emptyTally(name);
  }

  get tally(): Tally {
    const { nowMs } = this;
    const queues = [...this.queues.values()];
    const ms = Math.max(...queues.map((queue) => queue.standstillMs(nowMs)));
    const schedules = queues
      .filter((queue) => queue.standstillMs(nowMs) >= Math.min(ms, DEFAULT_TOLERANCE.overdueMs))
      .reduce((sum, { waiting }) => sum + waiting, 0);
    const worst = [...new Set(this.ranked.flat())];
    return { ...this.totals, ...this.causes.counted, standstill: { ms, schedules }, worst };
  }

  add(job: Verdict): void {
    const { totals, queues, nowMs } = this;
    const { record, state, failure } = job;
    // Shards take the slots of every replica, so all sharded schedules are in one queue.
    const owner = job.handlerFacts.isSharded ? undefined : job.owner;
    if (!queues.has(owner)) queues.set(owner, new QueueMovement());
    queues.get(owner)!.add(job);
    if (record.isRemoved) return;
    totals.schedules++;
    totals.states[state] = (totals.states[state] ?? 0) + 1;
    // Work that waits behind a run of its own schedule is not part of the handler's backlog.
    const sinceMs = record.run
      ? Infinity
      : Math.min(dueAtMs(job), record.owed.find(isWaitingTrigger)?.dueAt ?? Infinity);
    if (sinceMs <= nowMs || state === 'waiting') totals.backlog++;
    totals.oldestWaitMs = Math.max(totals.oldestWaitMs, nowMs - sinceMs);
    if (failure && job.isPaused) totals.pausedFailures++;
    else if (failure) this.causes.add(job.name, failure);
    if (failure || job.isStuck || job.overdueMs > 0) this.addExample(job);
  }

  private addExample(job: Verdict): void {
    const { name, isStuck, isRunnable, isPaused, failures } = job;
    // A schedule that waits in a queue is not overdue by itself. `QueueMovement` decides whether
    // its whole queue stands still.
    const overdueMs = job.queuedSinceMs < Infinity ? 0 : job.overdueMs;
    const example = { name, isStuck, isRunnable, isPaused, failures, overdueMs };
    const problem = problemOf(example);
    const { problems } = this.totals;
    if (problem) problems[problem] = (problems[problem] ?? 0) + 1;
    for (const [index, scoreOf] of RANKINGS.entries()) {
      const ranked = this.ranked[index]!;
      const last = ranked[MAX_LISTED - 1];
      if (scoreOf(example) <= (last ? scoreOf(last) : 0)) continue;
      const sorted = [...ranked, example].toSorted((a, b) => scoreOf(b) - scoreOf(a));
      this.ranked[index] = sorted.slice(0, MAX_LISTED);
    }
  }
}

export function emptyTally(name: string): Tally {
  return {
    name,
    schedules: 0,
    states: {},
    problems: {},
    worst: [],
    backlog: 0,
    oldestWaitMs: 0,
    standstill: { ms: 0, schedules: 0 },
    causes: [],
    otherFailures: 0,
    pausedFailures: 0,
  };
}

export class Tallier implements JobVisitor {
  /**
   * Removed schedules are visited too. A handler may remove each schedule that it has run, and then
   * only the removed records show that its queue moves.
   */
  readonly scope = { isStoredOnly: true, withRemoved: true };
  private readonly counters = new Map<string, HandlerCounter>();

  get tallies(): Tally[] {
    return [...this.counters.values()]
      .map(({ tally }) => tally)
      .filter(({ schedules }) => schedules > 0);
  }

  visit(job: Verdict): void {
    const handler = job.handler!;
    if (!this.counters.has(handler)) {
      this.counters.set(handler, new HandlerCounter(handler, job.nowMs));
    }
    this.counters.get(handler)!.add(job);
  }
}

/** The stored schedules of each handler, counted in a size that does not grow with them. No I/O. */
import * as v from 'valibot';
import { JOB_STATES } from '../jobs/job';
import { isWaitingTrigger } from '../jobs/state/triggers';
import { MAX_LISTED } from '../support/text';
import { Cause, CauseCounter } from './causes';
import type { JobVisitor } from './job-reader';
import { DEFAULT_TOLERANCE, dueAtMs, paceOf, problemOf, type Verdict } from './verdict';

/** What `problemOf` needs of a schedule, so that it can be asked again with another tolerance. */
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
  /** How many have each problem by themselves. */
  problems: v.record(v.string(), v.number()),
  /** Some that are stuck, and those that are most overdue and have failed most often. */
  worst: v.array(Example),
  /** How many are postponed, or have a tick or a trigger that waits to start. */
  backlog: v.number(),
  /** How long the oldest of those has waited. */
  oldestWaitMs: v.number(),
  /** How long its queue has not moved, on the replica where that is longest, and how many wait there. */
  standstill: v.object({ ms: v.number(), schedules: v.number() }),
  /** The most frequent, of the schedules whose last tick went wrong and that are not paused themselves. */
  causes: v.array(Cause),
  /** How many more have gone wrong, for other causes. */
  otherFailures: v.number(),
  /** How many have gone wrong, and are paused themselves. */
  pausedFailures: v.number(),
});
export type Tally = v.InferOutput<typeof Tally>;

const RANKINGS: ((example: Example) => number)[] = [
  ({ isStuck }) => Number(isStuck),
  ({ overdueMs }) => overdueMs,
  ({ failures, isPaused }) => (isPaused ? 0 : failures),
];

/** Whether the schedules move that one replica owns, or that none does. They share its slots. */
class Progress {
  waiting = 0;
  private dueSinceMs = Infinity;
  private movedAtMs = -Infinity;
  /** How long nothing may move without that being a standstill. */
  private quietMs = 0;
  private startGapMs = 0;

  add({ record, queuedSinceMs, startGapMs, isRunnable, nowMs }: Verdict): void {
    const { movedAtMs, lastRunMs } = paceOf(record, nowMs);
    if (queuedSinceMs < Infinity) this.waiting++;
    this.dueSinceMs = Math.min(this.dueSinceMs, queuedSinceMs);
    this.movedAtMs = Math.max(this.movedAtMs, movedAtMs);
    // With no replica there is no run to wait for, but a rate limit would still hold the next start back.
    this.quietMs = Math.max(this.quietMs, isRunnable ? lastRunMs : startGapMs);
    if (isRunnable) this.startGapMs = startGapMs;
  }

  standstillMs(nowMs: number): number {
    const sinceMs = Math.max(this.movedAtMs + this.quietMs, this.dueSinceMs);
    return Math.max(nowMs - sinceMs - this.startGapMs, 0);
  }
}

class HandlerCounter {
  private readonly totals: Tally;
  private readonly causes = new CauseCounter();
  /** For each ranking, the highest first. */
  private readonly ranked = RANKINGS.map((): Example[] => []);
  /** By owner. */
  private readonly queues = new Map<string | undefined, Progress>();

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
    const { record, state, failure, owner } = job;
    if (!queues.has(owner)) queues.set(owner, new Progress());
    queues.get(owner)!.add(job);
    if (record.isRemoved) return;
    totals.schedules++;
    totals.states[state] = (totals.states[state] ?? 0) + 1;
    // What waits behind a run of its own is not the handler's backlog.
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
    // Whether a schedule in a queue stands still is for the queue to say.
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
  /** A handler may remove each schedule that it has run, and its queue still moves. */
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

/** The stored schedules of each handler, counted in a size that does not grow with them. No I/O. */
import * as v from 'valibot';
import { JOB_STATES } from '../jobs/job';
import { causeIdOf, causeOf, type Entry, isRun } from '../jobs/state/entry';
import { findEntry } from '../jobs/state/history';
import type { JobRecord } from '../jobs/state/record';
import { isWaitingTrigger } from '../jobs/state/triggers';
import { MAX_LISTED } from '../support/text';
import type { Verdict } from './job-report';
import type { Named, Taker } from './job-scan';

const MAX_COUNTED_CAUSES = 1000;
const MAX_SHOWN_CAUSES = 10;

const Cause = v.object({
  id: v.string(),
  /** The class of the error and where it was thrown, or else the outcome. */
  origin: v.string(),
  count: v.number(),
  /** The newest of them. */
  job: v.string(),
  error: v.string(),
  at: v.number(),
});
export type Cause = v.InferOutput<typeof Cause>;

const Example = v.object({
  name: v.string(),
  state: v.picklist(JOB_STATES),
  failures: v.number(),
  overdueMs: v.number(),
});
export type Example = v.InferOutput<typeof Example>;

export const Tally = v.object({
  name: v.string(),
  schedules: v.number(),
  states: v.record(v.picklist(JOB_STATES), v.number()),
  /** How many are postponed, or have a tick or a trigger that waits to start. */
  backlog: v.number(),
  /** How long the oldest of those has waited. */
  oldestWaitMs: v.number(),
  /**
   * For how long none of those has started, beyond the time that the longest of the schedules' last
   * runs took. That is the handler's own `overdueMs`.
   */
  standstillMs: v.optional(v.number()),
  /** The most frequent, of the schedules whose last tick went wrong and that are not paused themselves. */
  causes: v.array(Cause),
  /** How many more have gone wrong, for other causes. */
  otherFailures: v.number(),
  /** Some that are stuck, and those that are most overdue and have failed most often. */
  worst: v.array(Example),
});
export type Tally = v.InferOutput<typeof Tally>;

const RANKINGS: ((example: Omit<Example, 'name'>) => number)[] = [
  ({ state }) => Number(state === 'stuck'),
  ({ overdueMs }) => overdueMs,
  ({ failures }) => failures,
];

class Counter {
  private readonly totals: Tally;
  private readonly causes = new Map<string, Cause>();
  /** For each ranking, the highest first. */
  private readonly ranked = RANKINGS.map((): Example[] => []);
  private failed = 0;
  /** Of the work that waits for a slot: when the oldest fell due. */
  private queuedSinceMs = Infinity;
  private lastStartMs = -Infinity;
  private longestRunMs = 0;

  constructor(
    name: string,
    private readonly nowMs: number,
  ) {
    this.totals = emptyTally(name);
  }

  get tally(): Tally {
    const causes = [...this.causes.values()]
      .toSorted((a, b) => b.count - a.count || a.id.localeCompare(b.id))
      .slice(0, MAX_SHOWN_CAUSES);
    const otherFailures = causes.reduce((left, { count }) => left - count, this.failed);
    const worst = new Map(this.ranked.flat().map((each) => [each.name, each]));
    const movedAtMs = Math.max(this.lastStartMs + this.longestRunMs, this.queuedSinceMs);
    const standstillMs = Math.max(this.nowMs - movedAtMs, 0);
    return { ...this.totals, standstillMs, causes, otherFailures, worst: [...worst.values()] };
  }

  add(record: JobRecord, verdict: Verdict): void {
    const { totals, nowMs } = this;
    const { state, failure, dueMs } = verdict;
    totals.schedules++;
    totals.states[state] = (totals.states[state] ?? 0) + 1;
    // What waits behind a run of its own is not the handler's backlog.
    const sinceMs = record.run
      ? Infinity
      : Math.min(dueMs, record.owed.find(isWaitingTrigger)?.dueAt ?? Infinity);
    const lastRun = findEntry(record, isRun);
    if (verdict.isQueued) this.queuedSinceMs = Math.min(this.queuedSinceMs, sinceMs);
    this.lastStartMs = Math.max(this.lastStartMs, (record.run ?? lastRun)?.startedAt ?? -Infinity);
    this.longestRunMs = Math.max(this.longestRunMs, lastRun?.durationMs ?? 0);
    if (sinceMs <= nowMs || state === 'waiting') totals.backlog++;
    totals.oldestWaitMs = Math.max(totals.oldestWaitMs, nowMs - sinceMs);
    if (failure && record.pausedAt === undefined) this.addFailure(record.name, failure);
    if (state !== 'paused' && (state === 'stuck' || failure || verdict.overdueMs > 0)) {
      this.rank(record.name, verdict);
    }
  }

  private addFailure(job: string, failure: Entry): void {
    const { causes } = this;
    const { tick, startedAt: at = tick, error = '' } = failure;
    const origin = causeOf(failure);
    const known = causes.get(origin);
    this.failed++;
    if (!known && causes.size >= MAX_COUNTED_CAUSES) return;
    const cause = known ?? { id: causeIdOf(failure), origin, count: 0, job, error, at };
    causes.set(
      origin,
      Object.assign(cause, { count: cause.count + 1 }, at > cause.at && { job, error, at }),
    );
  }

  private rank(name: string, { state, failures, overdueMs }: Verdict): void {
    const example = { name, state, failures, overdueMs };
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
    backlog: 0,
    oldestWaitMs: 0,
    causes: [],
    otherFailures: 0,
    worst: [],
  };
}

export class Tallier implements Taker {
  readonly wantsDeclared = false;
  private readonly counters = new Map<string, Counter>();

  constructor(private readonly nowMs: number) {}

  get tallies(): Tally[] {
    return [...this.counters.values()].map(({ tally }) => tally);
  }

  mayWant(): boolean {
    return true;
  }

  fits({ handler }: Named): boolean {
    return handler !== undefined;
  }

  offer(record: JobRecord, verdictOf: () => Verdict): void {
    const handler = record.definition.handler!;
    const counter = this.counters.get(handler) ?? new Counter(handler, this.nowMs);
    this.counters.set(handler, counter);
    counter.add(record, verdictOf());
  }
}

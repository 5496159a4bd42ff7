/** The contents of `jobs/<job>` and `jobs/<job>/<shard>`. Times are epoch milliseconds. */
import * as v from 'valibot';
import type { Job } from './job';
import type { JobHistoryEntry, JobOutcome } from './job.types';

const Time = v.pipe(v.number(), v.minValue(-8e15), v.maxValue(8e15));

const attemptFields = {
  tick: Time,
  attempt: v.number(),
  /** The id of the trigger that asked for it, if it is no tick of the schedule. */
  trigger: v.optional(v.string()),
};

const Attempt = v.looseObject(attemptFields);
export interface Attempt {
  readonly tick: number;
  readonly attempt: number;
  readonly trigger?: string;
}

const Claim = v.looseObject({
  ...attemptFields,
  /** Unique, so that the claimant can tell its own write. */
  id: v.string(),
  /** The lock is held while `members/<session>` exists. */
  session: v.string(),
  replica: v.string(),
  startedAt: Time,
  /** Set while its handler, or that of a part, is still running 2 s after its abort. */
  stuck: v.optional(v.boolean()),
  /** Set when the tick is dealt out. Then the lock is held until every part has ended. */
  deal: v.optional(v.looseObject({ serial: v.number(), shards: v.number() })),
});
export type Claim = v.InferOutput<typeof Claim>;

const Entry = v.looseObject({
  ...attemptFields,
  attempt: v.optional(v.number()),
  // Any text, so that an outcome from a later release does not make the record unreadable.
  outcome: v.custom<JobOutcome>((value) => typeof value === 'string'),
  lastTick: v.optional(Time),
  ticks: v.optional(v.number()),
  replica: v.optional(v.string()),
  startedAt: v.optional(Time),
  durationMs: v.optional(v.number()),
  error: v.optional(v.string()),
});
export type Entry = v.InferOutput<typeof Entry>;

const runFields = {
  claim: v.optional(Claim),
  /** A retry, or a claim that was handed back unstarted. It goes before any new tick. */
  pending: v.optional(Attempt),
  /** Newest first. */
  history: v.array(Entry),
};

export interface RunRecord {
  claim?: Claim;
  pending?: Attempt;
  history: Entry[];
}

export const ShardRecord = v.looseObject({
  ...runFields,
  /** Of the last deal that this part took up. */
  serial: v.number(),
});
export type ShardRecord = v.InferOutput<typeof ShardRecord>;

export const JobRecord = v.looseObject({
  ...runFields,
  name: v.string(),
  schedule: v.looseObject({
    time: v.union([v.string(), Time]),
    zone: v.string(),
    zoneIsPinned: v.boolean(),
  }),
  placement: v.string(),
  shards: v.optional(v.number()),
  /** Every tick up to here is accounted for. */
  through: Time,
  /** Where `through` began, for a record that was made for a first declaration. */
  since: v.optional(Time),
  /** Ranges that cover every tick ever started, for when `through` has to be set back. */
  started: v.array(v.tuple([Time, Time])),
  paused: v.optional(v.boolean()),
  /** On the server's clock, as is a trigger's `at`. */
  resumedAt: v.optional(Time),
  triggers: v.optional(v.array(v.looseObject({ id: v.string(), at: Time }))),
});
export type JobRecord = v.InferOutput<typeof JobRecord>;

export function newJobRecord(job: Job, throughMs: number): JobRecord {
  const { name, placement, shards, zoneIsPinned } = job;
  const schedule = { ...job.schedule.source, zoneIsPinned };
  return { name, schedule, placement, shards, through: throughMs, started: [], history: [] };
}

export function attemptOf({ tick, attempt, trigger }: Attempt): Attempt {
  return { tick, attempt, trigger };
}

export function toHistoryEntry(entry: Entry): JobHistoryEntry {
  const { tick, outcome, lastTick, attempt, replica, startedAt, durationMs, error } = entry;
  const optional = {
    lastScheduledAt: lastTick === undefined ? undefined : new Date(lastTick),
    ticks: lastTick === undefined ? 1 : entry.ticks,
    attempt,
    replica,
    startedAt: startedAt === undefined ? undefined : new Date(startedAt),
    durationMs,
    error,
    triggered: entry.trigger === undefined ? undefined : true,
  };
  const present = Object.entries(optional).filter(([, value]) => value !== undefined);
  return { scheduledAt: new Date(tick), outcome, ...Object.fromEntries(present) };
}

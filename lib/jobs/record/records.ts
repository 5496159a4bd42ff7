/** The records of jobs, stored schedules and their shards. Times are epoch milliseconds. */
import * as v from 'valibot';
import type { Job } from '../job';
import type { JobHistoryEntry, JobOutcome } from '../job.types';
import { causeIdOf, hasGoneWrong } from './causes';

const Time = v.pipe(v.number(), v.minValue(-8e15), v.maxValue(8e15));

export const JSON_TEXT = v.pipe(v.string(), v.parseJson());
const Json = v.optional(v.custom<string>((text) => v.is(JSON_TEXT, text)));

const attemptFields = {
  tick: Time,
  attempt: v.number(),
  /** The id of the trigger that asked for it, if it is no tick of the schedule. */
  trigger: v.optional(v.string()),
};

/** Of a sharded tick: its count, and the parts that have succeeded. */
const Parts = v.looseObject({ shards: v.number(), done: v.array(v.number()) });

/** How far a tick has come. `data`, which is its trigger's, and `checkpoint` are JSON. */
const progressFields = { data: Json, checkpoint: Json, parts: v.optional(Parts) };
const Progress = v.looseObject({ tick: Time, ...progressFields });
export type Progress = Pick<Attempt, 'tick' | 'data' | 'checkpoint' | 'parts'>;

/** What an attempt carries over from the one before. */
const carriedFields = {
  ...progressFields,
  /** How many attempts were postponed or ended by a shutdown, which use up no retry. */
  spared: v.optional(v.number()),
  /** Set for a wait that has to outlast its owner. */
  notBefore: v.optional(Time),
  /** The attempt before has asked for that wait. */
  postponed: v.optional(v.boolean()),
  /** What its stored schedule had when the tick began, if that has been replaced since. */
  pinned: v.optional(v.looseObject({ handler: v.optional(v.string()), data: Json })),
};

export const Spans = v.array(v.tuple([Time, Time]));

const Trigger = v.looseObject({
  id: v.string(),
  /** When it was asked for, on the server's clock. */
  at: Time,
  tick: v.optional(Time),
  /** Set for a retry. */
  attempt: v.optional(v.number()),
  /** Set if it carries on with its tick: with the tick's data, or with data of its own. */
  again: v.optional(v.string()),
  ...carriedFields,
});
export type Trigger = v.InferOutput<typeof Trigger>;

const Attempt = v.looseObject({ ...attemptFields, ...carriedFields });
export interface Attempt {
  readonly tick: number;
  readonly attempt: number;
  readonly trigger?: string;
  readonly data?: string;
  readonly checkpoint?: string;
  readonly parts?: { shards: number; done: number[] };
  readonly spared?: number;
  readonly notBefore?: number;
  readonly postponed?: boolean;
  readonly pinned?: { handler?: string; data?: string };
}

const RunMark = v.looseObject({
  ...attemptFields,
  ...carriedFields,
  /** Unique, so that the claimant can tell its own write. */
  id: v.string(),
  /** The claim stands while `members/<session>` exists. */
  session: v.string(),
  replica: v.string(),
  startedAt: Time,
  /** Set while its handler, or that of a part, is still running 2 s after its abort. */
  stuck: v.optional(v.boolean()),
  cancelled: v.optional(v.boolean()),
  /** Its stored schedule has been removed since it started. */
  orphaned: v.optional(v.boolean()),
  /** How long after its last write the handler may still be called, if not START_WITHIN_MS. */
  startWithinMs: v.optional(v.number()),
  /** Set when the tick is split into parts. Then the claim stands until every part has ended. */
  deal: v.optional(v.looseObject({ serial: v.number(), shards: v.number() })),
});
export type RunMark = v.InferOutput<typeof RunMark>;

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
  /** Of a failure: the class of its error, and where that was thrown. */
  origin: v.optional(v.string()),
  /** On the last failure: the names of its stack's znodes. */
  stack: v.optional(v.string()),
  /** On the newest of several failures in a row: how many they are. */
  inARow: v.optional(v.number()),
  /** A shutdown ended the attempt, and another carries on. */
  moved: v.optional(v.boolean()),
  /** Its tick was run again after a later one had had its outcome. */
  behind: v.optional(v.boolean()),
  /** Covers those of its ticks that have succeeded since, whose own entries may be gone before this one. */
  redone: v.optional(Spans),
});
export type Entry = v.InferOutput<typeof Entry>;

type Ending = Pick<
  Entry,
  'outcome' | 'startedAt' | 'durationMs' | 'error' | 'replica' | 'stack' | 'origin'
>;

const runFields = {
  claim: v.optional(RunMark),
  /** A retry, or a claim that was handed back unstarted. It goes before any new tick. */
  pending: v.optional(Attempt),
  /** Newest first. */
  history: v.array(Entry),
  /** The entries before those, packed. */
  past: v.optional(v.looseObject({ texts: v.array(v.string()), rows: v.string() })),
  /** The progress of ticks that did not succeed, newest first. */
  unfinished: v.optional(v.array(Progress)),
  /** The latest tick whose progress had to make room there. */
  forgotten: v.optional(Time),
};

export interface RunRecord {
  claim?: RunMark;
  pending?: Attempt;
  history: Entry[];
  past?: { texts: string[]; rows: string };
  unfinished?: Progress[];
  forgotten?: number;
}

export const ShardRecord = v.looseObject({
  ...runFields,
  /** Of the last split that this part took up. */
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
    startAt: v.optional(Time),
    endAt: v.optional(Time),
  }),
  placement: v.string(),
  shards: v.optional(v.number()),
  /** Every tick up to here is accounted for. */
  through: Time,
  /** Where `through` began, for a record that was made for a first declaration. */
  since: v.optional(Time),
  /** Ranges that cover every tick ever started, for when `through` has to be set back. */
  started: Spans,
  /** Covers the ticks that have had to wait for the job itself. They run however late. */
  waited: v.optional(Spans),
  paused: v.optional(v.boolean()),
  pausedAt: v.optional(Time),
  /** On the server's clock, as is a trigger's `at`. */
  resumedAt: v.optional(Time),
  /** Where earlier releases keep the triggers that have no data and no tick. */
  triggers: v.optional(v.array(Trigger)),
  /** The triggers that wait. */
  requests: v.optional(v.array(Trigger)),
  /** From here on, for a stored schedule. Its JSON is in `data`, or in the child `dataNode`. */
  handler: v.optional(v.string()),
  data: Json,
  dataNode: v.optional(v.pipe(v.string(), v.regex(/^[\w-]+$/))),
  /** The times at which it has run as a one-off before it was replaced or removed, rising. */
  spent: v.optional(v.array(Time)),
  /** Of a one-off: the last tick that it has started before, as a schedule that recurred. */
  recurredAt: v.optional(Time),
  removed: v.optional(v.boolean()),
});
export type JobRecord = v.InferOutput<typeof JobRecord>;

export type JobDefinition = Pick<
  Job,
  'name' | 'placement' | 'shards' | 'schedule' | 'zoneIsPinned'
>;

export function newJobRecord(job: JobDefinition, throughMs: number): JobRecord {
  const { name, placement, shards, zoneIsPinned } = job;
  const schedule = { ...job.schedule.source, zoneIsPinned };
  return { name, schedule, placement, shards, through: throughMs, started: [], history: [] };
}

export function attemptOf(from: Attempt): Attempt {
  const { tick, attempt, trigger, data, checkpoint, parts, spared, notBefore, postponed, pinned } =
    from;
  return { tick, attempt, trigger, data, checkpoint, parts, spared, notBefore, postponed, pinned };
}

/** The attempt that a trigger asks for. */
export function attemptFor(trigger: Trigger): Attempt {
  const { id, at, tick = at, attempt = 1 } = trigger;
  return attemptOf({ ...trigger, tick, attempt, trigger: id });
}

/** The time of a stored schedule that has a single tick. */
export function oneOffTimeOf({ handler, schedule }: JobRecord): number | undefined {
  return handler !== undefined && typeof schedule.time === 'number' ? schedule.time : undefined;
}

/** The triggers that have yet to start: a retry first, and then the oldest. */
export function waitingTriggersOf({ triggers = [], requests }: JobRecord): readonly Trigger[] {
  if (!requests) return triggers;
  return [...triggers, ...requests].toSorted(
    (a, b) => (b.attempt ?? 0) - (a.attempt ?? 0) || a.at - b.at,
  );
}

export function entryOf(mark: RunMark, ending: Ending): Entry {
  const { tick, attempt, trigger } = mark;
  const { outcome, startedAt = mark.startedAt, replica = mark.replica } = ending;
  const { durationMs, error, origin, stack } = ending;
  return { tick, attempt, trigger, replica, startedAt, outcome, durationMs, error, origin, stack };
}

/** With no field that is undefined. It is written out, since a list makes 200,000 of these. */
export function toHistoryEntry(entry: Entry): JobHistoryEntry {
  const { tick, outcome, lastTick, attempt, replica, startedAt, durationMs, error } = entry;
  const ticks = lastTick === undefined ? 1 : entry.ticks;
  const shown: { -readonly [K in keyof JobHistoryEntry]: JobHistoryEntry[K] } = {
    scheduledAt: new Date(tick),
    outcome,
  };
  if (lastTick !== undefined) shown.lastScheduledAt = new Date(lastTick);
  if (ticks !== undefined) shown.ticks = ticks;
  if (attempt !== undefined) shown.attempt = attempt;
  if (replica !== undefined) shown.replica = replica;
  if (startedAt !== undefined) shown.startedAt = new Date(startedAt);
  if (durationMs !== undefined) shown.durationMs = durationMs;
  if (error !== undefined) shown.error = error;
  if (hasGoneWrong(entry)) shown.cause = causeIdOf(entry);
  if (entry.trigger !== undefined) shown.triggered = true;
  return shown;
}

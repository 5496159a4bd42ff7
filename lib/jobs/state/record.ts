/**
 * The state of a declared job, a stored schedule or a shard, and what can be read off it. Only `step`
 * changes it. Times are epoch milliseconds.
 *
 * Invariant: each tick that has fallen due is in exactly one place. It is after `through`, or in
 * `owed`, or it is the `run`, or it has an entry in the history.
 */
import type { Backoff } from '../../support/backoff';
import { Schedule, type ScheduleSource } from '../time/schedule';
import type { Entry } from './entry';
import { historyOf, type JobHistory } from './packed-history';
import type { Span } from './spans';

export interface JobRecord extends JobHistory {
  readonly name: string;
  readonly definition: Definition;
  /** What is left of a stored schedule that was removed keeps its ticks from starting again. */
  readonly isRemoved: boolean;
  readonly pausedAt: number | undefined;
  /** Each tick up to here has begun, is in `owed`, or has an outcome. */
  readonly through: number;
  /** Where `through` began, until the times are changed. */
  readonly firstThrough: number | undefined;
  /** Covers every tick that has begun, for when `through` has to be set back. */
  readonly started: readonly Span[];
  /** The times at which it has begun as a one-off before it was replaced or removed, rising. */
  readonly pastOneOffs: readonly number[];
  /** Those of them that were interrupted, and whose entries `unschedule` has erased. */
  readonly interruptedOneOffs: readonly number[];
  /** When the last run took place, if `unschedule` has erased its entry. It shows that the handler moves. */
  readonly erasedRun: Span | undefined;
  /** Of a one-off that used to recur: the last tick that began then. */
  readonly lastRecurrence: number | undefined;
  /** Further attempts, triggers, and ticks that the times no longer give. `next` puts them in order. */
  readonly owed: readonly Attempt[];
  readonly run: Run | undefined;
  /** How far the ticks came that did not succeed, newest first. */
  readonly unfinished: readonly Progress[];
  /** The latest tick whose progress has had to make room in `unfinished`. */
  readonly forgotten: number | undefined;
  /** Of a shard: the last split of its job that it has taken up. */
  readonly splitSerial: number;
  /** The entries that steps have added since the record was read, oldest first. They are not stored twice. */
  readonly unreported: readonly Entry[];
  /** What another release has stored, and gets back. */
  readonly unknownFields: object | undefined;
}

/** The copy of a record that one step changes. Its fields are replaced, and never changed in place. */
export type Draft = { -readonly [Field in keyof JobRecord]: JobRecord[Field] };

export interface Times extends ScheduleSource {
  /** False when the zone is merely that of the host which first had the job. */
  readonly zoneIsPinned: boolean;
}

/** A stored schedule's JSON is in `data`, or else in the child znode `dataNode`. */
export interface DataFields {
  readonly data?: string;
  readonly dataNode?: string;
}

export interface Definition extends DataFields {
  readonly times: Times;
  /** The ticks of `times`. Undefined if this host does not know their syntax or their zone. */
  readonly schedule: Schedule | undefined;
  readonly placement: string;
  readonly shards?: number;
  /** Set for a stored schedule. */
  readonly handler?: string;
}

/** How far a tick has come. `data`, which is its trigger's, and `checkpoint` are JSON. */
export interface Progress {
  readonly tick: number;
  readonly data?: string;
  readonly checkpoint?: string;
  /** Of a sharded tick: its count of shards, and those that have succeeded. */
  readonly parts?: { shards: number; done: number[] };
}

export interface Attempt extends Progress {
  /** From 1. It also counts the attempts that were postponed, or were moved by a deploy. */
  readonly number: number;
  /** How many of the earlier attempts have used up a retry. */
  readonly failures: number;
  /** The tick, or when the trigger was made. The oldest goes first. */
  readonly dueAt: number;
  /** The id of the trigger that has asked for it. */
  readonly trigger?: string;
  /** Set for a trigger that carries on with an earlier tick. */
  readonly rerun?: 'same data' | 'own data';
  readonly wait?: Wait;
  /** What the schedule had when the tick began, if that has been replaced since. */
  readonly input?: { readonly handler?: string; readonly data?: string };
}

export interface Wait {
  readonly notBefore: number;
  /** Its whole length, by which a `notBefore` from a clock that was ahead is put right. */
  readonly ms: number;
  /** The handler has asked for it. */
  readonly isPostponed: boolean;
}

export interface RunClaim {
  /** Unique, so that the runner can tell its own write. */
  readonly id: string;
  /** The claim stands while `members/<session>` exists. */
  readonly session: string;
  readonly replica: string;
  readonly startedAt: number;
  /** Set if the tick is split into shards. Then the claim stands until each of them has ended. */
  readonly split?: { readonly serial: number; readonly shards: number };
}

export interface Run extends RunClaim {
  readonly attempt: Attempt;
  /** Its handler, or that of a shard, has not returned 2 s after its abort. */
  readonly isStuck?: boolean;
  readonly isCancelled?: boolean;
  /** Its schedule has been removed since it started. */
  readonly isOrphaned?: boolean;
  /** How long after the last write the handler may still be called, if not START_WITHIN_MS. */
  readonly startWithinMs?: number;
}

/** The options that decide what runs. They are in the code, so only a job's owner has them. */
export interface Policy {
  readonly missed: 'latest' | 'all' | 'skip';
  readonly missedWithinMs?: number;
  readonly retries: number;
  readonly backoff?: Backoff;
  readonly shards?: number;
}

/** A tick this late still counts as on time. */
export const ON_TIME_MS = 1000;
export const NONE: readonly never[] = [];

const NO_TICKS = Schedule.of({ time: -Infinity, zone: 'UTC' });
const NO_TIMES: Definition = {
  times: { time: 0, zone: 'UTC', zoneIsPinned: true },
  schedule: NO_TICKS,
  placement: 'master',
};

/** A name that has never been defined is like one that was removed, with nothing to remember. */
export function blankRecord(name: string): JobRecord {
  return {
    name,
    definition: NO_TIMES,
    isRemoved: true,
    pausedAt: undefined,
    through: 0,
    firstThrough: undefined,
    started: NONE,
    pastOneOffs: NONE,
    interruptedOneOffs: NONE,
    erasedRun: undefined,
    lastRecurrence: undefined,
    owed: NONE,
    run: undefined,
    unfinished: NONE,
    forgotten: undefined,
    history: NONE,
    past: undefined,
    splitSerial: 0,
    unreported: NONE,
    unknownFields: undefined,
  };
}

/** A shard is a job with no times. It runs what the splits of its job assign to it. */
export const BLANK_SHARD: JobRecord = { ...blankRecord(''), isRemoved: false };

export function ticksOf({ definition, isRemoved }: JobRecord): Schedule {
  return (!isRemoved && definition.schedule) || NO_TICKS;
}

/** The time of a stored schedule that has a single tick. */
export function oneOffTimeOf({ definition: { handler, times } }: JobRecord): number | undefined {
  return handler !== undefined && typeof times.time === 'number' ? times.time : undefined;
}

export function firstAttemptAt(tick: number): Attempt {
  return { tick, number: 1, failures: 0, dueAt: tick };
}

/** Whether it is the first attempt at a tick that no trigger has asked for. */
export function isPlainTick({ number, trigger }: Attempt): boolean {
  return number === 1 && trigger === undefined;
}

/** The one that runs, and those that are owed. */
export function attemptsOf({ run, owed }: JobRecord): readonly Attempt[] {
  return run ? [run.attempt, ...owed] : owed;
}

/** Whether the trigger waits, runs or will be retried. */
export function isUnderWay(record: JobRecord, trigger: string): boolean {
  return attemptsOf(record).some((attempt) => attempt.trigger === trigger);
}

/** Whether a write of this trigger has landed, perhaps one whose reply was lost. */
export function hasTrigger(record: JobRecord, id: string): boolean {
  return isUnderWay(record, id) || historyOf(record).some(({ trigger }) => trigger === id);
}

/** Whether a shard has done all that the split asks of it. One that is past the split never takes it up. */
export function hasEnded(shard: JobRecord | undefined, serial: number): boolean {
  if (shard?.splitSerial !== serial) return shard !== undefined && shard.splitSerial > serial;
  return !shard.run && shard.owed.length === 0;
}

/** Whether the attempt's tick has begun under a handler that the schedule no longer has. */
export function hasLostHandler({ definition }: JobRecord, { input }: Attempt): boolean {
  return input !== undefined && input.handler !== definition.handler;
}

/**
 * The record of a declared job, a stored schedule or a shard, and the functions that read it. Only
 * `step` changes a record. Times are epoch milliseconds.
 *
 * Invariant: each tick that has fallen due is in exactly one place. The tick is after `through`, or
 * in `owed`, or it is the `run`, or it has an entry in the history.
 */
import type { Backoff } from '../../support/backoff';
import { range } from '../../support/lists';
import { Schedule, type ScheduleSource } from '../time/schedule';
import type { Entry } from './entry';
import { historyOf, type JobHistory } from './packed-history';
import type { Span } from './spans';

export interface JobRecord extends JobHistory {
  readonly name: string;
  readonly definition: Definition;
  /** The record of a removed schedule stays behind, so that its ticks cannot start again. */
  readonly isRemoved: boolean;
  readonly pausedAt: number | undefined;
  /** Each tick up to here has begun, is in `owed`, or has an outcome. */
  readonly through: number;
  /** The first value of `through`. It is undefined once the job's times have been changed. */
  readonly firstThrough: number | undefined;
  /**
   * These spans cover every tick that has begun, so that no tick starts twice when `through` has to
   * be set back.
   */
  readonly started: readonly Span[];
  /**
   * The times of the one-offs under this name that had begun before they were replaced or removed,
   * oldest first.
   */
  readonly pastOneOffs: readonly number[];
  /** The `pastOneOffs` whose run was interrupted, and whose entries `unschedule` has erased. */
  readonly interruptedOneOffs: readonly number[];
  /**
   * When the last run took place, if `unschedule` has erased its entry. The status needs this span
   * to see that the handler's queue is moving.
   */
  readonly erasedRun: Span | undefined;
  /** For a recurring schedule that has become a one-off: the last recurring tick that began. */
  readonly lastRecurrence: number | undefined;
  /**
   * Further attempts, triggers, and waiting ticks that cannot be worked out from the times and
   * `through`. The list has no order; `next` sorts it.
   */
  readonly owed: readonly Attempt[];
  readonly run: Run | undefined;
  /** The progress of the ticks that did not succeed, newest first. */
  readonly unfinished: readonly Progress[];
  /** The latest tick whose progress was dropped from `unfinished` to make room. */
  readonly forgotten: number | undefined;
  /** For a shard: the serial of the last split that the shard has taken up from its job. */
  readonly splitSerial: number;
  /**
   * The entries that steps have added since the record was read, oldest first, to be reported as
   * events. This list is not stored, since the history has the entries.
   */
  readonly unreported: readonly Entry[];
  /** Stored fields that only another release knows. They are written back unchanged. */
  readonly unknownFields: object | undefined;
}

/**
 * The copy of a record that one step changes. Its fields are replaced, and never changed in place.
 */
export type Draft = { -readonly [Field in keyof JobRecord]: JobRecord[Field] };

export interface Times extends ScheduleSource {
  /** False if no zone was given, so that `zone` is that of the first host to have the job. */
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

/**
 * How far a tick has come. `data` is what the tick's trigger gave. Both `data` and `checkpoint` are
 * JSON.
 */
export interface Progress {
  readonly tick: number;
  readonly data?: string;
  readonly checkpoint?: string;
  /** For a sharded tick: its count of shards, and the indices of the shards that succeeded. */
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
  /**
   * Set for a trigger that carries on with an earlier tick. The value says whether the attempt
   * keeps that tick's data or has data from the trigger.
   */
  readonly rerun?: 'same data' | 'own data';
  readonly wait?: Wait;
  /** The schedule's handler and data when the tick began, if either has been replaced since. */
  readonly input?: { readonly handler?: string; readonly data?: string };
}

export interface Wait {
  readonly notBefore: number;
  /**
   * The full length of the wait. It is used to correct a `notBefore` that was set by a clock which
   * was ahead.
   */
  readonly ms: number;
  /** True if the handler has asked for the wait, and false for the backoff before a retry. */
  readonly isPostponed: boolean;
}

export interface RunClaim {
  /** The id is unique, so that the runner can recognize its own claim in the record. */
  readonly id: string;
  /** The claim stands while `members/<session>` exists. */
  readonly session: string;
  readonly replica: string;
  readonly startedAt: number;
  /** Set if the tick is split into shards. Then the claim stands until every shard has ended. */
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

/** The record of a name that was never defined. It looks like a removed schedule with no past. */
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

/** When the attempt may start, as far as its own wait goes. */
export function readyAtOf({ wait, dueAt }: Attempt): number {
  return wait?.notBefore ?? dueAt;
}

export function firstAttemptAt(tick: number): Attempt {
  return { tick, number: 1, failures: 0, dueAt: tick };
}

/** Whether it is the first attempt at a tick that no trigger has asked for. */
export function isPlainTick({ number, trigger }: Attempt): boolean {
  return number === 1 && trigger === undefined;
}

/** The attempt that runs, if there is one, and the attempts that are owed. */
export function attemptsOf({ run, owed }: JobRecord): readonly Attempt[] {
  return run ? [run.attempt, ...owed] : owed;
}

/** Whether the trigger waits, runs or will be retried. */
export function isUnderWay(record: JobRecord, trigger: string): boolean {
  return attemptsOf(record).some((attempt) => attempt.trigger === trigger);
}

/** Whether the trigger has reached the record, perhaps by a write whose reply was lost. */
export function hasTrigger(record: JobRecord, id: string): boolean {
  return isUnderWay(record, id) || historyOf(record).some(({ trigger }) => trigger === id);
}

/**
 * The indices of the shards that a split tick has to run. After a rerun, some have succeeded
 * before.
 */
export function openShardsOf({ split, attempt }: Run): number[] {
  return range(split!.shards).filter((index) => !attempt.parts?.done.includes(index));
}

/**
 * Whether a shard has done all that the split with this serial asks of it. A shard that has taken
 * up a later split counts as ended, since it will never take up this split.
 */
export function hasEnded(shard: JobRecord | undefined, serial: number): boolean {
  if (shard?.splitSerial !== serial) return shard !== undefined && shard.splitSerial > serial;
  return !shard.run && shard.owed.length === 0;
}

/** Whether the attempt's tick has begun under a handler that the schedule no longer has. */
export function hasLostHandler({ definition }: JobRecord, { input }: Attempt): boolean {
  return input !== undefined && input.handler !== definition.handler;
}

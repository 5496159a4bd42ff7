import type { AsJson } from '../support/json';

/** One part of a sharded tick. */
export interface Shard {
  readonly index: number;
  readonly count: number;
}

/**
 * What a handler is told about its run.
 *
 * @example
 * async send({ scheduledAt, signal, fencingToken }: JobRun) {
 *   await this.billing.charge(scheduledAt, { signal, fencingToken });
 * }
 */
export interface JobRun<out Data = unknown, out Checkpoint = unknown> {
  readonly job: string;
  /** The tick that this run is for, however late it starts. A retry keeps it. */
  readonly scheduledAt: Date;
  /**
   * Counts from 1. Every further attempt adds one, even after an attempt that was postponed or was
   * moved by a deploy.
   */
  readonly attempt: number;
  /** How many retries the tick still has if this attempt fails. */
  readonly retriesLeft: number;
  /**
   * Aborted on a timeout, by `cancel`, at the end of a shutdown's drain, and before the lock can
   * pass on.
   */
  readonly signal: AbortSignal;
  /** Larger than that of any earlier run of this job or shard. */
  readonly fencingToken: number;
  readonly shard?: Shard;
  /**
   * The data of the trigger, or else of the stored schedule. The data is stored as JSON, so a
   * `Date` arrives as ISO text.
   */
  readonly data: AsJson<Data>;
  /** What an earlier attempt at this tick last gave to `checkpoint`. It is stored as JSON too. */
  readonly lastCheckpoint: AsJson<Checkpoint> | undefined;
  /**
   * Stores progress for the next attempt: up to 4 KB of JSON. It works after an abort too, and
   * rejects once the run has lost its claim.
   *
   * @example
   * for (const tenant of await this.tenantsAfter(run.lastCheckpoint)) {
   *   run.signal.throwIfAborted();
   *   await this.bill(tenant);
   *   await run.checkpoint(tenant.id);
   * }
   */
  checkpoint(this: void, progress: Checkpoint | AsJson<Checkpoint>): Promise<void>;
}

export interface TriggerOptions {
  /** Up to 4 KB of JSON, for the handler's `run.data`. */
  data?: unknown;
  /**
   * The tick to run again. A tick that did not succeed carries on where it stopped. Default: now.
   */
  scheduledAt?: Date | string | null;
  /** With `scheduledAt`: start over, without the tick's checkpoint, data and finished shards. */
  fresh?: boolean;
}

export interface TriggeredRun {
  /** Waits for the run, wherever it is, and gives the history entry of its last attempt. */
  ended(options?: { signal?: AbortSignal }): Promise<JobHistoryEntry>;
}

/**
 * Give one of `cron`, `everyMs` and `at`. A date may be ISO text with an offset. An option that is
 * `null` counts as not set.
 */
export interface ScheduleOptions {
  /** The name in an `@OnJob`. */
  handler: string;
  cron?: string | null;
  /** For `cron`. */
  timeZone?: string | null;
  everyMs?: number | null;
  at?: Date | string | null;
  /**
   * No tick of `cron` or `everyMs` comes before this time. An interval has its first tick at this
   * time, and counts from there.
   */
  startAt?: Date | string | null;
  /** No tick comes after this time. The schedule is then finished. */
  endAt?: Date | string | null;
  /** Up to 4 KB of JSON, for the handler's `run.data`. */
  data?: unknown;
}

export interface JobListOptions {
  /** Only the stored schedules of this handler. */
  handler?: string;
  /** Only the names that begin with this text. */
  prefix?: string;
  state?: JobState;
  limit?: number;
  /** The last name of the page before. */
  after?: string;
}

export interface RetryOptions {
  /**
   * Retry every failed, interrupted or missed tick that the history has from this time on, and not
   * only the newest tick.
   */
  since?: Date | string | null;
  /** Only the ticks with this `cause`, as the status and the history show it. */
  cause?: string;
}

/** Give a `handler`, a `prefix` or both. */
export type RetryTarget = Pick<JobListOptions, 'handler' | 'prefix'> & RetryOptions;

export type JobHandler = (run: JobRun) => unknown;

export interface JobOptions {
  /** The job's identity across replicas and deploys. Default: `Class.method`. */
  name?: string;
  /**
   * Which of the waiting ticks run. `'latest'`, the default, runs the newest tick. `'all'` runs the
   * ticks of the last day in order, and `'skip'` runs no tick that is late.
   */
  missed?: 'latest' | 'all' | 'skip';
  /**
   * A deadline: how late the first attempt at a tick may start, whatever it has waited for.
   * Default: none.
   */
  missedWithinMs?: number;
  /** Further attempts after a throw or a dead runner. Default: 0. */
  retries?: number;
  /** The wait before a retry, which doubles. Default: from 1000 to 60000. */
  backoff?: { firstMs?: number; maxMs?: number };
  /** A run's signal is aborted once the run has taken this long. */
  timeoutMs?: number;
  /** `'spread'` gives the job its own owner among the replicas. Default: `'master'`. */
  placement?: 'master' | 'spread';
  /** Splits each tick into this many parts over the replicas; 256 at most. */
  shards?: number;
}

/** No more than `max` runs start within any `perMs`, in the whole group. */
export interface RateLimitOptions {
  max: number;
  perMs: number;
}

export type JobOutcome =
  'succeeded' | 'failed' | 'interrupted' | 'cancelled' | 'postponed' | 'skipped' | 'missed';

/**
 * A job is `waiting` if it is postponed or waits for a slot. It is `finished` if it has no tick
 * left and nothing is wrong.
 */
export type JobState =
  | 'stuck'
  | 'paused'
  | 'unowned'
  | 'overdue'
  | 'failing'
  | 'running'
  | 'waiting'
  | 'finished'
  | 'ok';

/** One run, or a row of ticks that did not run. */
export interface JobHistoryEntry {
  readonly scheduledAt: Date;
  readonly outcome: JobOutcome;
  /** The last tick of a row. */
  readonly lastScheduledAt?: Date;
  /** How many ticks this stands for; absent when there were too many to count. */
  readonly ticks?: number;
  readonly attempt?: number;
  /** The id of the member that ran it. */
  readonly replica?: string;
  readonly startedAt?: Date;
  readonly durationMs?: number;
  /** The error, shortened, or the reason for not running. */
  readonly error?: string;
  /**
   * Set if the outcome is `failed`, `interrupted` or `missed`. Errors with the same class, code and
   * place share this id.
   */
  readonly cause?: string;
  /**
   * The stack of the last failure, with its causes, cut to 8 KB. Only `JobsService.history` gives
   * this field.
   */
  readonly stack?: string;
  readonly triggered?: boolean;
}

export interface JobStatus {
  readonly name: string;
  readonly state: JobState;
  /** `handler` and `data` are set only for a stored schedule. */
  readonly handler?: string;
  readonly data?: unknown;
  /** The cron expression, `every <n> ms`, or the time of a single tick in ISO 8601. */
  readonly schedule: string;
  readonly timeZone: string;
  readonly startAt?: Date;
  readonly endAt?: Date;
  readonly placement: 'master' | 'spread';
  readonly shards?: number;
  readonly paused: boolean;
  /**
   * Set while a stored schedule and a job or task in the code share this name. The text says which
   * of the two runs.
   */
  readonly conflict?: string;
  /** The id of the member that would start the next tick. */
  readonly owner?: string;
  readonly nextRunAt?: Date;
  /** The oldest tick that is due and has been neither started nor recorded. */
  readonly dueSince?: Date;
  readonly running?: Pick<JobHistoryEntry, 'scheduledAt' | 'attempt' | 'replica' | 'startedAt'> & {
    /** True if the handler has not returned 2 s after its abort. */
    readonly stuck?: boolean;
    readonly checkpoint?: unknown;
  };
  /** When each trigger that has yet to start was made. */
  readonly waitingTriggers: Date[];
  readonly lastRun?: JobHistoryEntry;
  /** Newest first. */
  readonly history: JobHistoryEntry[];
}

/** What happens on this replica. A sharded tick also ends once as a whole, without `shard`. */
export type JobEvent = {
  readonly job: string;
  /** For a stored schedule. */
  readonly handler?: string;
  readonly shard?: Shard;
} & (
  | {
      readonly type: 'started';
      readonly scheduledAt: Date;
      readonly attempt: number;
      readonly latenessMs: number;
    }
  | {
      /** The handler has not returned 2 s after its abort. */
      readonly type: 'stuck';
      readonly scheduledAt: Date;
      readonly attempt: number;
      /** Why it was aborted. */
      readonly error: string;
    }
  | ({
      readonly type: 'ended';
      /** What the handler threw, if it did. */
      readonly thrown?: unknown;
    } & JobHistoryEntry)
);

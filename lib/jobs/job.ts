import type { Backoff } from '../support/backoff';
import { DAY_MS } from '../support/clock';
import type { JobHandler, JobState } from './job.types';
import type { Slots } from './run/slots';
import type { Backlog } from './stored/handler-record';
import type { Schedule } from './time/schedule';

export const MAX_JOBS = 10_000;
export const MAX_SCHEDULES = 100_000;
/** Replicas that store at once can pass that limit, and their backup has to fit too. */
export const MAX_IMPORTED = 110_000;
export const MAX_SHARDS = 256;
/** Of an interval, a lateness, and the wait for a further attempt. */
export const MAX_WAIT_MS = 366 * DAY_MS;
export const DEFAULT_MISSED_WITHIN_MS = 300_000;

/** A job as this replica knows it. */
export interface Job {
  readonly name: string;
  /** Under which the members that can run it announce it. */
  readonly key: string;
  /** For a stored schedule: the name in its handler's keys, and a key of its own to be spread by. */
  readonly announcedAs?: string;
  readonly seed?: string;
  readonly schedule: Schedule;
  /** False when the schedule's zone is merely this host's. */
  readonly zoneIsPinned: boolean;
  readonly missed: 'latest' | 'all' | 'skip';
  readonly missedWithinMs: number;
  /** For a stored one-off: how late a tick may start that is left from when it recurred. */
  readonly formerLatenessMs?: number;
  readonly retries: number;
  readonly backoff?: Backoff;
  readonly timeoutMs?: number;
  readonly placement: 'master' | 'spread';
  readonly shards?: number;
  readonly handler: JobHandler;
  /** Shared by the schedules of one handler. */
  readonly slots?: Slots;
  readonly backlog?: Backlog;
  /** False while it is disabled or stopped on this replica. */
  readonly enabled: boolean;
  /** When it was started again here. It does not catch up on the time before. */
  readonly enabledAtMs?: number;
  readonly initialDelay?: number;
  /** It is not enabled only because its `initialDelay` has yet to pass. */
  readonly startsLater?: boolean;
  readonly unrefTimeout?: boolean;
}

/** A tick this late still counts as on time. */
export const ON_TIME_MS = 1000;

/**
 * A stored schedule's handler is called within this time of a write of its claim, or the claim is
 * written again. So whoever removes the schedule knows when no run can start any more.
 */
export const START_WITHIN_MS = 500;

/** How late a tick of this job may start. */
export function maxLatenessMs({
  missed,
  missedWithinMs,
}: Pick<Job, 'missed' | 'missedWithinMs'>): number {
  return missed === 'skip' ? ON_TIME_MS : Math.max(missedWithinMs, ON_TIME_MS);
}

export const JOB_STATES = [
  'stuck',
  'paused',
  'unowned',
  'overdue',
  'failing',
  'running',
  'waiting',
  'ok',
] as const satisfies JobState[];

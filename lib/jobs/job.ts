import type { JobHandler, JobState, RateLimitOptions } from './job.types';
import type { Policy } from './state/record';
import type { ParsedSchedule } from './time/parse-schedule';

/** What the code says of a job, or of a handler of stored schedules. */
export interface Declaration extends Policy {
  readonly name: string;
  /** The key that a member announces if it can run this job or handler. */
  readonly key: string;
  /** The name from which the keys are made. For a handler it differs from the name of any job. */
  readonly announcedAs: string;
  readonly timeoutMs?: number;
  readonly placement: 'master' | 'spread';
  readonly handler: JobHandler;
}

/** A job that the code declares. */
export interface Job extends Declaration, ParsedSchedule {
  /** False while it is disabled, delayed or stopped on this replica. */
  readonly enabled: boolean;
  /** When the job was started again after a stop. The ticks before that time are skipped. */
  readonly restartedAtMs?: number;
  readonly initialDelay?: number;
  /** True if the job is not enabled only because its `initialDelay` has yet to pass. */
  readonly startsLater?: boolean;
  readonly unrefTimeout?: boolean;
}

/** What `@OnJob` declares, for any number of stored schedules. */
export interface Handler extends Declaration {
  readonly concurrency: number;
  readonly rateLimit?: RateLimitOptions;
}

/** Whether a handler runs on every replica that has it, and not on the master alone. */
export function usesAllReplicas(handler: { placement: string; shards?: number }): boolean {
  return handler.placement === 'spread' || handler.shards !== undefined;
}

export const JOB_STATES = [
  'stuck',
  'paused',
  'unowned',
  'overdue',
  'failing',
  'running',
  'waiting',
  'finished',
  'ok',
] as const satisfies JobState[];

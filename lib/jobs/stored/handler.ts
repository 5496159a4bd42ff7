import type { Job } from '../job';

/** What `@OnJob` declares: a job's options and its code, for any number of stored schedules. */
export interface Handler extends Omit<Job, 'schedule' | 'zoneIsPinned' | 'missedWithinMs'> {
  /** Undefined if the user has not set it, which lets a single tick run however late. */
  readonly missedWithinMs: number | undefined;
  readonly concurrency: number;
}

import { keyOf } from '../../group/placement';
import type { Job } from '../job';

/** What `@OnJob` declares: a job's options and its code, for any number of stored schedules. */
export interface Handler extends Omit<Job, 'schedule' | 'zoneIsPinned' | 'missedWithinMs'> {
  /** Undefined if the user has not set it, which lets a single tick run however late. */
  readonly missedWithinMs: number | undefined;
  readonly concurrency: number;
}

/** Members announce a handler under this name, which is no job's. */
export function announcedName(handler: string): string {
  return `handler\n${handler}`;
}

export function handlerKeys(handler: string): string[] {
  return (['master', 'spread'] as const).map((variant) => keyOf(announcedName(handler), variant));
}

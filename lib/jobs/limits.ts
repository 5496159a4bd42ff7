import { DAY_MS } from '../support/clock';

export const MAX_JOBS = 10_000;
export const MAX_SCHEDULES = 100_000;
/** Replicas that store at once can pass that limit, and their backup has to fit too. */
export const MAX_IMPORTED = 110_000;
export const MAX_SHARDS = 256;
/** Of an interval, a deadline, and the wait for a further attempt. */
export const MAX_WAIT_MS = 366 * DAY_MS;

/**
 * A stored schedule's handler is called within this time of a write of its claim, or the claim is
 * written again. So whoever removes the schedule knows when no run can start any more.
 */
export const START_WITHIN_MS = 500;

/** Clocks that differ by more are not merely skewed. */
export const BROKEN_CLOCK_MS = 60_000;

import { DAY_MS } from '../support/clock';

export const MAX_JOBS = 10_000;
export const MAX_SCHEDULES = 100_000;
/**
 * The limit for an import. Replicas that store schedules at the same time can exceed
 * `MAX_SCHEDULES`, and a backup of their group has to fit too.
 */
export const MAX_IMPORTED = 110_000;
export const MAX_SHARDS = 256;
/** The longest interval, the longest deadline, and the longest wait for a further attempt. */
export const MAX_WAIT_MS = 366 * DAY_MS;

/**
 * A stored schedule's handler is called within this time of a write of its claim, or the claim is
 * written again. So whoever removes the schedule knows when no run can start any more.
 */
export const START_WITHIN_MS = 500;

/** If two clocks differ by more than this, one of them is taken to be wrong and not just skewed. */
export const BROKEN_CLOCK_MS = 60_000;

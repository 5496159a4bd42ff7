/** What a stock server can take, and the share of it that a replica uses. docs/znodes.md states them. */

/** The default `jute.maxbuffer`. A server hangs up on a longer request. */
export const SERVER_MAX_BYTES = 0xfffff;

/**
 * A session is closed by one transaction that lists the path of each of its ephemeral znodes, and
 * no server can read back one that is much longer than a request (ZOOKEEPER-4306). These two bound
 * the entries of a replica's locks: those that callers want, and those that it has yet to delete.
 */
export const MAX_CALLER_BYTES = 384 * 1024;
export const MAX_STRAY_BYTES = 128 * 1024;

/** It is a part of every path. */
export const MAX_CHROOT_BYTES = 512;

/** How many of the last writes `commands` keeps. A member that falls further behind reads all again. */
export const MAX_COMMANDS = 1024;

/** How many stacks of failures a group keeps, of each of the two kinds. */
export const MAX_STACKS = 800;

/** Past these bytes in a group's records, a history that would grow is cut short. */
export const TIGHT_BYTES = 150e6;
/** Past these, calls that would add to them are refused. */
export const CALLS_BYTES = 175e6;
/** And past these, so is what jobs and tasks would add, such as a checkpoint. */
export const WORK_BYTES = 200e6;

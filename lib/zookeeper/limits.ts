/**
 * The limits of a stock server, and how much of them a replica uses. docs/znodes.md states these
 * limits.
 */

/** The default `jute.maxbuffer`. A server hangs up on a longer request. */
export const SERVER_MAX_BYTES = 0xfffff;

/**
 * A session is closed by one transaction that lists the path of each of its ephemeral znodes. No
 * server can read back a transaction that is much longer than a request (ZOOKEEPER-4306). So these
 * two limits bound the paths of a replica's lock entries: the first is for entries that callers
 * want, and the second for entries that the replica has yet to delete.
 */
export const MAX_CALLER_BYTES = 384 * 1024;
export const MAX_STRAY_BYTES = 128 * 1024;

/** The chroot is limited because it is a part of every path. */
export const MAX_CHROOT_BYTES = 512;

/**
 * How many of the newest commands the `commands` znode keeps as children. A member that falls
 * further behind reads all records again.
 */
export const MAX_COMMANDS = 1024;

/** How many stacks of failures a group keeps in each form: whole, and as frames alone. */
export const MAX_STACKS = 800;

/** Once a group's records exceed this size, a history that would grow is cut short. */
export const TIGHT_BYTES = 150e6;
/** Once the records exceed this size, calls that would add to the records are refused. */
export const CALLS_BYTES = 175e6;
/** Past this size, what jobs and tasks would add, such as a checkpoint, is refused too. */
export const WORK_BYTES = 200e6;

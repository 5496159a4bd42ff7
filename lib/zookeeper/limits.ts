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

/** The names of the last edits, in `commands`. */
export const MAX_EDITS_BYTES = 128 * 1024;

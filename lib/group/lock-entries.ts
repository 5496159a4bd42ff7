/**
 * A caller's place in the line for a lock is an ephemeral znode, which is named
 * `<session>-<ticket>_<sequence>`.
 */
import * as v from 'valibot';
import type { ZkClient } from '../zookeeper/client';

export const LockRecord = v.looseObject({
  name: v.string(),
  replica: v.string(),
  /**
   * A holder that keeps the lock for long adds these two fields, once. `waitedMs` is how long it
   * waited for the lock, and `heldMs` is how long it had held the lock when it wrote the fields.
   */
  waitedMs: v.optional(v.number()),
  heldMs: v.optional(v.number()),
});
export type LockRecord = v.InferOutput<typeof LockRecord>;

/** At this number the server's counter stops or wraps, so sequences do not give the order. */
const LAST_SEQUENCE = 2 ** 31 - 1;

/** A path's length field, its last slash, and the longest session, ticket and sequence. */
const MAX_ENTRY_OVERHEAD = 4 + 1 + 16 + 1 + 16 + 1 + 11;

/** The most bytes that an entry of this lock adds to the transaction that closes its session. */
export function entryBytes(parent: string): number {
  return Buffer.byteLength(parent) + MAX_ENTRY_OVERHEAD;
}

/** The server adds the sequence. */
export function lockEntryPrefix(session: string, ticket: number): string {
  return `${session}-${ticket}_`;
}

/** Undefined for the entry of another session. */
export function ticketOf(entry: string, session: string): number | undefined {
  const isOwn = entry[session.length] === '-' && entry.startsWith(session);
  return isOwn ? Number.parseInt(entry.slice(session.length + 1)) : undefined;
}

/** A lock's entries, first to last. */
export async function listLine(
  client: Pick<ZkClient, 'children' | 'stat'>,
  parent: string,
): Promise<string[]> {
  const entries = ((await client.children(parent)) ?? []).filter((child) =>
    Number.isInteger(sequenceOf(child)),
  );
  const createdAt = async (entry: string): Promise<number | undefined> =>
    (await client.stat(`${parent}/${entry}`))?.czxid;
  const sequences = entries.map((entry) => sequenceOf(entry) >>> 0);
  const isNumbered = sequences.every((sequence) => sequence < LAST_SEQUENCE);
  const places = isNumbered ? sequences : await Promise.all(entries.map(createdAt));
  return [...entries.keys()]
    .filter((index) => places[index] !== undefined)
    .toSorted((a, b) => places[a]! - places[b]!)
    .map((index) => entries[index]!);
}

function sequenceOf(entry: string): number {
  return Number(entry.split('_')[1]);
}

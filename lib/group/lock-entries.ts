/** A caller's place in the line for a lock is an ephemeral znode: `<session>-<ticket>_<sequence>`. */
import * as v from 'valibot';
import type { ZkClient } from '../zookeeper/client';

export const LockRecord = v.looseObject({
  name: v.string(),
  replica: v.string(),
  /** Added once, by a holder that takes long: how long it had waited, and has held the lock by this write. */
  waitedMs: v.optional(v.number()),
  heldMs: v.optional(v.number()),
});
export type LockRecord = v.InferOutput<typeof LockRecord>;

/** At this the server's counter stops or wraps, and no longer gives the order. */
const LAST_SEQUENCE = 2 ** 31 - 1;

/** A path's length field, its last slash, and the longest session, ticket and sequence. */
const MAX_ENTRY_OVERHEAD = 4 + 1 + 16 + 1 + 16 + 1 + 11;

/** What an entry in this lock adds to the close of its session, at most. */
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

import type { GroupAccess } from '../group/access';
import { listLine, LockRecord } from '../group/lock-entries';
import { byName } from '../support/text';
import type { ZkClient } from '../zookeeper/client';
import { readInSlices } from '../zookeeper/read-records';
import { decode } from '../zookeeper/record';

/** An app may hold thousands of locks, and each lock that is shown costs several reads. */
const MAX_LOCKS = 100;
const MAX_WAITERS = 5;

export interface LockReport {
  readonly name: string;
  /** The id of the member that is first in line. */
  readonly holder: string;
  /** When the holder asked for the lock, on the server's clock. */
  readonly askedAt: Date;
  /**
   * When the holder got the lock. This is known only once the lock has been held for a second or
   * two.
   */
  readonly heldSince?: Date;
  readonly waiting: number;
  /** For each of the first five callers that wait, the id of its member. */
  readonly waiters: string[];
}

export interface LockStatus {
  /** The longest lines first. */
  readonly locks: LockReport[];
  /** How many locks are held, including those that `locks` leaves out. */
  readonly lockCount: number;
}

/** It sets no watches, since locks come and go. */
export async function readLocks({ bulkClient: client, layout }: GroupAccess): Promise<LockStatus> {
  const held: { name: string; length: number }[] = [];
  const segments = (await client.children(layout.locks)) ?? [];
  await readInSlices(client, layout.locks, segments, (names, znodes) => {
    for (const [index, znode] of znodes.entries()) {
      if (znode?.stat.childCount) held.push({ name: names[index]!, length: znode.stat.childCount });
    }
  });
  const shown = held.toSorted((a, b) => b.length - a.length || byName(a, b)).slice(0, MAX_LOCKS);
  const reports = shown.map(({ name }) => readLock(client, `${layout.locks}/${name}`));
  const locks = (await Promise.all(reports)).filter((report) => report !== undefined);
  return { locks, lockCount: held.length - shown.length + locks.length };
}

/** Undefined if the lock has been released meanwhile. */
async function readLock(client: ZkClient, path: string): Promise<LockReport | undefined> {
  const line = await listLine(client, path);
  const front = line.slice(0, 1 + MAX_WAITERS).map((entry) => client.get(`${path}/${entry}`));
  const [first, ...next] = await Promise.all(front);
  const { record } = decode(LockRecord, first?.data);
  if (!first || !record) return undefined;
  const { name, replica: holder, heldMs, waitedMs = 0 } = record;
  const takenAtMs = first.stat.mtimeMs - (heldMs ?? 0);
  return {
    name,
    holder,
    askedAt: new Date(takenAtMs - waitedMs),
    heldSince: heldMs === undefined ? undefined : new Date(takenAtMs),
    waiting: line.length - 1,
    waiters: next.flatMap((znode) => decode(LockRecord, znode?.data).record?.replica ?? []),
  };
}

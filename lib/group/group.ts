/** Reading a group without taking part. */
import type { ZkClient } from '../zookeeper/client';
import { decodeOnce } from '../zookeeper/record';
import { inOrderOfArrival, type Layout, sessionOf } from './layout';
import { parseKeys } from './placement';
import { MasterRecord, MemberRecord } from './records';

/** A client, or a cache in front of one. */
export type GroupReader = Pick<ZkClient, 'get' | 'children' | 'sync'>;

export interface GroupMember {
  readonly session: string;
  readonly record: MemberRecord;
  /** False for a member that has left the election, is shutting down, or was found silent. */
  readonly queued: boolean;
}

export interface Group {
  /** `sinceMs` is on the server's clock. */
  readonly master?: MasterRecord & { readonly sinceMs: number };
  /** The master, the queue in order of succession, then the rest. */
  readonly members: GroupMember[];
}

export async function readGroup(reader: GroupReader, layout: Layout): Promise<Group> {
  await reader.sync(layout.root);
  const [announced, children = [], sessions = []] = await Promise.all([
    reader.get(layout.master),
    reader.children(layout.queue),
    reader.children(layout.members),
  ]);
  const claimed = decodeOnce(MasterRecord, announced);
  const isQueued = announced && claimed && children.includes(claimed.entry);
  const master = isQueued ? { ...claimed, sinceMs: announced.stat.mtimeMs } : undefined;
  const entries = [...(master ? [master.entry] : []), ...inOrderOfArrival(children)];
  const queued = new Set(entries.map(sessionOf));
  const members = await Promise.all(
    [...new Set([...queued, ...sessions])].map(async (session) => {
      const record = decodeOnce(MemberRecord, await reader.get(`${layout.members}/${session}`));
      return record ? [{ session, record, queued: queued.has(session) }] : [];
    }),
  );
  return { master, members: members.flat() };
}

/** The keys of all the jobs, handlers and tasks that any member has. */
export function announcedKeys({ members }: Group): Set<string> {
  return new Set(members.flatMap(({ record }) => parseKeys(record.jobs)));
}

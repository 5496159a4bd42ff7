/** Reading a group, and making requests of it, without taking part. */
import type { ZkClient } from '../zookeeper/client';
import { decode } from '../zookeeper/record';
import { RecordNode } from '../zookeeper/record-node';
import { inOrderOfArrival, type Layout, sessionOf } from './layout';
import { CommandsRecord, MasterRecord, MemberRecord } from './records';

export interface GroupMember {
  readonly session: string;
  readonly record: MemberRecord;
  /** False for one that has left, is shutting down, or was found silent. */
  readonly queued: boolean;
}

export interface Group {
  readonly master?: MasterRecord;
  /** The master, the queue in order of succession, then the rest. */
  readonly members: GroupMember[];
}

export async function readGroup(client: ZkClient, layout: Layout): Promise<Group> {
  const [, announced, children = [], sessions = []] = await Promise.all([
    client.sync(layout.root),
    client.get(layout.master),
    client.children(layout.queue),
    client.children(layout.members),
  ]);
  const { record: claimed } = decode(MasterRecord, announced?.data);
  const master = claimed && children.includes(claimed.entry) ? claimed : undefined;
  const entries = [...(master ? [master.entry] : []), ...inOrderOfArrival(children)];
  const queued = new Set(entries.map(sessionOf));
  const members = await Promise.all(
    [...new Set([...queued, ...sessions])].map(async (session) => {
      const znode = await client.get(`${layout.members}/${session}`);
      const { record } = decode(MemberRecord, znode?.data);
      return record ? [{ session, record, queued: queued.has(session) }] : [];
    }),
  );
  return { master, members: members.flat() };
}

/** Safe to repeat: a command names a term or points at a job's record, and carries no action. */
export async function sendCommand(
  client: ZkClient,
  layout: Layout,
  command: CommandsRecord,
  signal: AbortSignal,
): Promise<void> {
  await new RecordNode(client, layout.commands, CommandsRecord).update(({ kind, record }) => {
    if (kind === 'newer') throw new Error('The group uses a newer format; upgrade this client.');
    return { ...record, ...command };
  }, signal);
}

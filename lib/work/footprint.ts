/** What a record and its children take of the group's budget, and how they are deleted. */
import { posix } from 'node:path';
import type { GroupAccess } from '../group/access';
import { BLANK_SHARD, type JobRecord } from '../jobs/state/record';
import { JOB_CODEC, SHARD_CODEC } from '../jobs/store/codec';
import { HANDLER_BYTES } from '../jobs/store/handler-record';
import { chargedBytesOf } from '../jobs/store/job-node';
import { ignoring, type Stat, type Write, type Znode } from '../zookeeper/protocol';
import { readInSlices, readRecord } from '../zookeeper/read-records';
import { decode } from '../zookeeper/record';

/** A job's, a stored schedule's, a task's or a handler's znode, as it was read. */
export interface ReadZnode {
  readonly path: string;
  readonly stat: Stat;
  readonly record?: object;
}

export interface Child {
  readonly name: string;
  readonly data: string;
  readonly bytes: number;
  readonly deletion: Write;
}

/** Whether the child of that name is the record of a shard. */
export function isShard(name: string): boolean {
  return /^\d+$/.test(name);
}

/**
 * Reads the child znodes of a job or a stored schedule: its shards, its data, and whatever earlier
 * releases kept there.
 */
export async function childrenOf(
  { client }: GroupAccess,
  { path, stat, record }: ReadZnode,
): Promise<Child[]> {
  if (stat.childCount === 0) return [];
  const read = async (name: string): Promise<Child[]> => {
    const childPath = `${path}/${name}`;
    const znode = await client.get(childPath);
    if (!znode) return [];
    const { data } = znode;
    const { dataBytes, version } = znode.stat;
    const bytes = isShard(name)
      ? chargedBytesOf(decode(SHARD_CODEC, data).record, dataBytes)
      : dataBytes;
    const deletion: Write = { op: 'delete', path: childPath, version };
    return [{ name, data, bytes: path.length + bytes, deletion }];
  };
  const { dataNode } = (record as Partial<JobRecord> | undefined)?.definition ?? {};
  const onlyData = stat.childCount === 1 && dataNode !== undefined ? await read(dataNode) : [];
  if (onlyData.length > 0) return onlyData;
  return (await Promise.all(((await client.children(path)) ?? []).map(read))).flat();
}

export function bytesOf(children: readonly Child[]): number {
  return children.reduce((sum, { bytes }) => sum + bytes, 0);
}

/**
 * Deletes the znode and its children in one transaction. Gives false if any of these znodes has
 * changed since it was read.
 */
export async function deleteRecord(
  access: GroupAccess,
  stored: ReadZnode,
  edited?: string,
): Promise<boolean> {
  const { path, stat } = stored;
  const children = await childrenOf(access, stored);
  const writes: Write[] = [
    ...children.map(({ deletion }) => deletion),
    { op: 'delete', path, version: stat.version },
  ];
  const results = await access.client
    .commit({ writes, edited })
    .catch(ignoring('no-node', 'bad-version', 'not-empty'));
  if (results) access.budget.note(-ownBytes(access, stored) - bytesOf(children));
  return results !== undefined;
}

/**
 * Adds up the bytes that all the group's records are charged, which the budget's count should
 * equal.
 */
export async function countGroup(access: GroupAccess): Promise<number> {
  const { bulkClient: client, layout } = access;
  let total = 0;
  const add = async (path: string, znode: Znode | undefined): Promise<void> => {
    if (!znode) return;
    const stored = { path, stat: znode.stat, record: decode(JOB_CODEC, znode.data).record };
    const children = await childrenOf({ ...access, client }, stored);
    total += ownBytes(access, stored) + bytesOf(children);
  };
  for (const folder of [layout.jobs, layout.schedules, layout.tasks, layout.handlers]) {
    const segments = (await client.children(folder)) ?? [];
    await readInSlices(client, folder, segments, async (names, znodes) => {
      await Promise.all(znodes.map((znode, index) => add(`${folder}/${names[index]}`, znode)));
    });
  }
  return total;
}

function ownBytes({ layout }: GroupAccess, { path, stat, record }: ReadZnode): number {
  const folder = posix.dirname(path);
  if (folder === layout.tasks) return stat.dataBytes;
  if (folder === layout.handlers) return HANDLER_BYTES;
  return path.length + chargedBytesOf(record as JobRecord | undefined, stat.dataBytes);
}

/** Gives `BLANK_SHARD` for a shard that has no record yet. */
export async function readShardOf(
  { client }: GroupAccess,
  jobPath: string,
  index: number,
): Promise<JobRecord> {
  return (await readRecord(client, `${jobPath}/${index}`, SHARD_CODEC)) ?? BLANK_SHARD;
}

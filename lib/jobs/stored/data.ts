/** A schedule's data. Each run rewrites the record, so all but the shortest has a znode of its own. */
import { randomBytes } from 'node:crypto';
import type { MemberContext } from '../../claims/member-context';
import type { ZkClient } from '../../zookeeper/client';
import { shortHash } from '../../zookeeper/node-name';
import { ANY_VERSION, ignoring } from '../../zookeeper/protocol';
import { decode } from '../../zookeeper/record';
import type { Reading } from '../../zookeeper/record-node';
import { type Attempt, JobRecord } from '../record/records';

const MAX_INLINE_LENGTH = 128;
const MAX_DATA_NODES = 4;
export const DATA_PREFIX = 'data-';

export type DataFields = Pick<JobRecord, 'data' | 'dataNode'>;

/** The fields for this data, which are the record's own if it has the same. */
export function dataFieldsOf(json: string | undefined, record?: JobRecord): DataFields {
  if (json === undefined || json.length <= MAX_INLINE_LENGTH) {
    return { data: json, dataNode: undefined };
  }
  const prefix = `${DATA_PREFIX}${shortHash(json, 22)}-`;
  // Never a name that was used before, whose znode someone may be about to delete.
  const fresh = prefix + randomBytes(4).toString('hex');
  return {
    data: undefined,
    dataNode: record?.dataNode?.startsWith(prefix) ? record.dataNode : fresh,
  };
}

/**
 * Deletes the data that the record has replaced, and any that a write which broke off has left. A
 * znode that is newer than the record is kept, since its maker may yet point the record at it.
 */
export async function deleteUnusedData(
  client: ZkClient,
  path: string,
  { record, stat }: Reading<JobRecord>,
): Promise<void> {
  for (const name of (await client.children(path)) ?? []) {
    if (!name.startsWith(DATA_PREFIX) || name === record?.dataNode) continue;
    const child = await client.stat(`${path}/${name}`);
    if (!child || child.czxid > stat.mzxid) continue;
    await client.delete(`${path}/${name}`, ANY_VERSION).catch(ignoring('no-node'));
  }
}

/** Each write that breaks off may leave one. They can go once the record has been written again. */
export async function hasManyUnused(
  client: ZkClient,
  path: string,
  { stat }: Reading<JobRecord>,
): Promise<boolean> {
  if (stat.childCount <= MAX_DATA_NODES) return false;
  const names = (await client.children(path)) ?? [];
  return names.filter((name) => name.startsWith(DATA_PREFIX)).length > MAX_DATA_NODES;
}

/** An attempt's JSON, or what fetches it. `source` is the record from which it was claimed. */
export function dataFor(
  { link, closed }: MemberContext,
  path: string,
  { data, pinned }: Attempt,
  source: DataFields,
): string | undefined | (() => Promise<string | undefined>) {
  if (data !== undefined || pinned) return data ?? pinned?.data;
  if (source.dataNode === undefined) return source.data;
  return () => link.client.persist(() => readData(link.client, path, source), closed);
}

export async function readData(
  client: ZkClient,
  path: string,
  fields: DataFields,
): Promise<string | undefined> {
  const { data, dataNode } = fields;
  if (dataNode === undefined) return data;
  const znode = await client.get(`${path}/${dataNode}`);
  // Parsed here, so that a znode which something else wrote fails the run.
  if (znode) return JSON.stringify(JSON.parse(znode.data));
  // The schedule has just been replaced.
  const { record } = decode(JobRecord, (await client.get(path))?.data);
  if (record?.claim?.pinned) return record.claim.pinned.data;
  if (record && record.dataNode !== dataNode) return readData(client, path, record);
  throw new Error("The znode with the schedule's data is gone. Store the schedule again.");
}

/**
 * A schedule's data. Each run rewrites the record, so only short data is stored in the record, and
 * longer data has a child znode of its own.
 */
import { randomBytes } from 'node:crypto';
import type { ZkClient } from '../../zookeeper/client';
import { shortHash } from '../../zookeeper/node-name';
import { readRecord } from '../../zookeeper/read-records';
import type { Attempt, DataFields } from '../state/record';
import { JOB_CODEC } from './codec';

const MAX_INLINE_LENGTH = 128;
export const DATA_PREFIX = 'data-';

/** The schedule was removed between the claim of a run and the reading of its data. */
export class DataErasedError extends Error {}

/** The fields that hold or name this data. The `old` znode is reused if it has the same data. */
export function dataFieldsOf(json: string | undefined, old?: DataFields): DataFields {
  if (json === undefined || json.length <= MAX_INLINE_LENGTH) {
    return { data: json, dataNode: undefined };
  }
  const prefix = `${DATA_PREFIX}${shortHash(json, 22)}-`;
  // A name is never used twice, since someone may be about to delete the earlier znode.
  const fresh = prefix + randomBytes(4).toString('hex');
  return {
    data: undefined,
    dataNode: old?.dataNode?.startsWith(prefix) ? old.dataNode : fresh,
  };
}

/**
 * An attempt's data as JSON, or a function that fetches the data. `source` is the definition under
 * which the attempt was claimed.
 */
export function dataFor(
  { runClient: client, closed }: { readonly runClient: ZkClient; readonly closed: AbortSignal },
  path: string,
  { data, input }: Attempt,
  source: DataFields,
): string | undefined | (() => Promise<string | undefined>) {
  if (data !== undefined || input) return data ?? input?.data;
  if (source.dataNode === undefined) return source.data;
  return () => client.persist(() => readData(client, path, source), closed);
}

/**
 * Reads the data that `fields` hold or name. If the schedule has just been replaced and the znode
 * is gone, `whose` chooses between the data of the claimed run and the schedule's latest data.
 */
export async function readData(
  client: ZkClient,
  path: string,
  fields: DataFields,
  whose: 'claim' | 'latest' = 'claim',
): Promise<string | undefined> {
  const { data, dataNode } = fields;
  if (dataNode === undefined) return data;
  const znode = await client.get(`${path}/${dataNode}`);
  if (znode) {
    // The parse throws if another program has left no JSON in the znode, and that fails the run.
    JSON.parse(znode.data);
    return znode.data;
  }
  const record = await readRecord(client, path, JOB_CODEC);
  const run = whose === 'claim' ? record?.run : undefined;
  if (run?.isOrphaned || (whose === 'claim' && record?.isRemoved)) throw new DataErasedError();
  if (record?.isRemoved) return undefined;
  if (run?.attempt.input) return run.attempt.input.data;
  if (record && record.definition.dataNode !== dataNode) {
    return readData(client, path, record.definition, whose);
  }
  throw new Error("The znode with the schedule's data is gone. Store the schedule again.");
}

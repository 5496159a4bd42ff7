import type { ZkClient } from '../../zookeeper/client';
import { decode } from '../../zookeeper/record';
import type { JobHistoryEntry } from '../job.types';
import { findEntry } from '../record/history';
import { failurePath, withStack } from '../record/last-failure';
import { type Entry, type JobRecord, ShardRecord, toHistoryEntry } from '../record/records';

export interface LastFailure extends JobHistoryEntry {
  readonly shard?: number;
}

/** The job's newest run that went wrong, with its stack: for a sharded tick, each part that did. */
export async function readLastFailures(
  client: ZkClient,
  path: string,
  record: JobRecord,
): Promise<LastFailure[]> {
  const last = findEntry(record, ({ outcome }) => ['failed', 'interrupted'].includes(outcome));
  if (!last) return [];
  const present = (entry: Entry, shard?: number): Promise<JobHistoryEntry[]> =>
    withStack(client, failurePath(path, shard), [toHistoryEntry(entry)]);
  const readPart = async (_: unknown, shard: number): Promise<LastFailure[]> => {
    const part = decode(ShardRecord, (await client.get(`${path}/${shard}`))?.data).record;
    const entry =
      part &&
      findEntry(part, ({ tick, trigger }) => tick === last.tick && trigger === last.trigger);
    if (!entry || entry.outcome === 'succeeded') return [];
    return (await present(entry, shard)).map((shown) => ({ shard, ...shown }));
  };
  const parts = (await Promise.all(Array.from({ length: record.shards ?? 0 }, readPart))).flat();
  return parts.length > 0 ? parts : present(last);
}

/** A job's last failure with its stack, in a znode of its own, since each run rewrites the record. */
import * as v from 'valibot';
import type { ZkClient } from '../zookeeper/client';
import { decode } from '../zookeeper/record';
import type { JobHistoryEntry } from './job.types';

export const FailureRecord = v.looseObject({
  /** As its history entry has it. Runs that fail alike share one write. */
  error: v.string(),
  stack: v.string(),
});
export type FailureRecord = v.InferOutput<typeof FailureRecord>;

export function failurePath(jobPath: string, shard?: number): string {
  return `${jobPath}/failure${shard === undefined ? '' : `-${shard}`}`;
}

/** Adds the stack to the entry that it belongs to. */
export async function withStack(
  client: ZkClient,
  path: string,
  entries: JobHistoryEntry[],
): Promise<JobHistoryEntry[]> {
  const failure = entries.find(({ outcome }) => outcome === 'failed');
  const { record } = decode(FailureRecord, failure && (await client.get(path))?.data);
  if (!record || record.error !== failure?.error) return entries;
  return entries.map((entry) => (entry === failure ? { ...entry, stack: record.stack } : entry));
}

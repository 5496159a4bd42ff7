/** A job's last failure with its stack, in a znode of its own, since each run rewrites the record. */
import { posix } from 'node:path';
import * as v from 'valibot';
import { stackText, storedError } from '../../support/errors';
import type { ZkClient } from '../../zookeeper/client';
import { shortHash } from '../../zookeeper/node-name';
import { decode } from '../../zookeeper/record';
import { RecordNode } from '../../zookeeper/record-node';
import type { JobHistoryEntry } from '../job.types';

const FailureRecord = v.looseObject({
  /** As its history entry has it. Runs that fail alike share one write. */
  error: v.string(),
  stack: v.string(),
});

export function failurePath(jobPath: string, shard?: number): string {
  return `${jobPath}/failure${shard === undefined ? '' : `-${shard}`}`;
}

/** `path` is that of the job's record, or of the shard's. */
interface Place {
  readonly client: ZkClient;
  readonly path: string;
  readonly shard?: number;
  readonly signal: AbortSignal;
}

/** Gives the hash of the stack, and writes nothing if that is `keptHash`. */
export async function keepFailure(
  { client, path, shard, signal }: Place,
  error: string,
  thrown: unknown,
  keptHash: string | undefined,
): Promise<string> {
  const stack = stackText(thrown);
  const hash = shortHash(error + stack, 12);
  if (hash === keptHash) return hash;
  const jobPath = shard === undefined ? path : posix.dirname(path);
  await new RecordNode(client, failurePath(jobPath, shard), FailureRecord).update(
    ({ kind, record }) =>
      kind === 'newer' ? undefined : { ...record, error: storedError(error), stack },
    signal,
  );
  return hash;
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

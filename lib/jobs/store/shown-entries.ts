import * as v from 'valibot';
import { type StackStore, readStack } from '../../group/stacks';
import { readRecord } from '../../zookeeper/read-records';
import type { JobHistoryEntry } from '../job.types';
import { type Entry, toHistoryEntry } from '../state/entry';

/** The last failure of a job as earlier releases store it, in a child of the job's znode. */
const FailureRecord = v.looseObject({ error: v.string(), stack: v.string() });

/**
 * The entries as users see them, with the stack added to the last failure. `path` is that of the
 * job's znode, even for the entries of a shard.
 */
export async function shownEntries(
  store: StackStore,
  path: string,
  entries: readonly Entry[],
  shard?: number,
): Promise<JobHistoryEntry[]> {
  const failure = entries.find(({ outcome }) => outcome === 'failed');
  const stack =
    failure &&
    (await stackOf(store, failure, `${path}/failure${shard === undefined ? '' : `-${shard}`}`));
  return entries.map((entry) =>
    entry === failure && stack !== undefined
      ? { ...toHistoryEntry(entry), stack }
      : toHistoryEntry(entry),
  );
}

async function stackOf(
  store: StackStore,
  { error = '', stack: names }: Entry,
  ownPath: string,
): Promise<string | undefined> {
  if (names !== undefined) return readStack(store, error, names);
  const record = await readRecord(store.client, ownPath, FailureRecord);
  return record?.error === error ? record.stack : undefined;
}

import * as v from 'valibot';
import { type StackStore, readStack } from '../../group/stacks';
import { readRecord } from '../../zookeeper/read-records';
import type { JobHistoryEntry } from '../job.types';
import { type Entry, toHistoryEntry } from '../state/entry';

/** What earlier releases kept for each job, in a child of its znode. */
const FailureRecord = v.looseObject({ error: v.string(), stack: v.string() });

/** As users see them. The last failure has its stack. `path` is the job's. */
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

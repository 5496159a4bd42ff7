import type { GroupAccess } from '../group/access';
import { readStack } from '../group/stacks';
import type { JobHistoryEntry } from '../jobs/job.types';
import type { Entry } from '../jobs/state/entry';
import { findEntry } from '../jobs/state/history';
import type { JobRecord } from '../jobs/state/record';
import { shownEntries } from '../jobs/store/shown-entries';
import { range } from '../support/lists';
import { TaskRecord } from '../tasks/task';
import { pathIn } from '../zookeeper/node-name';
import { readRecord } from '../zookeeper/read-records';
import { readShardOf } from './footprint';

export interface LastFailure extends Partial<JobHistoryEntry> {
  readonly shard?: number;
  readonly partition?: number;
}

/**
 * Gives the job's newest run that went wrong, with its stack. For a sharded tick, it gives each
 * shard that went wrong.
 */
export async function readLastFailures(
  access: GroupAccess,
  path: string,
  record: JobRecord,
): Promise<LastFailure[]> {
  const last = findEntry(record, ({ outcome }) => ['failed', 'interrupted'].includes(outcome));
  if (!last) return [];
  const present = (entry: Entry, shard?: number): Promise<JobHistoryEntry[]> =>
    shownEntries(access, path, [entry], shard);
  const readPart = async (shard: number): Promise<LastFailure[]> => {
    const part = await readShardOf(access, path, shard);
    const entry = findEntry(
      part,
      ({ tick, trigger }) => tick === last.tick && trigger === last.trigger,
    );
    if (!entry || entry.outcome === 'succeeded') return [];
    return (await present(entry, shard)).map((shown) => ({ shard, ...shown }));
  };
  const parts = (await Promise.all(range(record.definition.shards ?? 0).map(readPart))).flat();
  return parts.length > 0 ? parts : present(last);
}

/** Gives the last failure of each partition that has not stayed up since that failure. */
export async function readTaskFailures(access: GroupAccess, name: string): Promise<LastFailure[]> {
  const { client, layout } = access;
  const { failures = {} } =
    (await readRecord(client, pathIn(layout.tasks, name), TaskRecord)) ?? {};
  const read = Object.entries(failures).map(
    async ([index, { error, replica, stack: names = '' }]) => ({
      partition: Number(index),
      replica,
      error,
      stack: await readStack(access, error, names),
    }),
  );
  return Promise.all(read);
}

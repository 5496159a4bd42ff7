import { type Group, type GroupReader, readGroup } from '../group/group';
import type { Layout } from '../group/layout';
import { readAllJobs } from '../jobs/admin/read-jobs';
import type { JobRecord } from '../jobs/record/records';
import type { TaskRecord } from '../tasks/task';
import { readTasks } from '../tasks/task-admin';
import type { ZkClient } from '../zookeeper/client';
import type { RecordZnode } from '../zookeeper/read-records';
import { type LockReport, readLocks } from './lock-report';

export interface JobsSnapshot {
  readonly group: Group;
  readonly jobs: JobRecord[];
}

/** All that a group has stored. Whatever is shown of it is a pure function of this. */
export interface Snapshot extends JobsSnapshot {
  readonly tasks: RecordZnode<TaskRecord>[];
  readonly locks: LockReport[];
}

export async function readJobsSnapshot(reader: GroupReader, layout: Layout): Promise<JobsSnapshot> {
  const group = await readGroup(reader, layout);
  return { group, jobs: await readAllJobs(reader, layout) };
}

/** `reader` may be a cache in front of `client`. */
export async function readSnapshot(
  client: ZkClient,
  layout: Layout,
  reader: GroupReader = client,
): Promise<Snapshot> {
  const group = await readGroup(reader, layout);
  // Tasks right after the members, whose sessions their claims name.
  const [tasks, locks, jobs] = await Promise.all([
    readTasks(reader, layout),
    readLocks(reader, client, layout),
    readAllJobs(reader, layout),
  ]);
  return { group, jobs, tasks, locks };
}

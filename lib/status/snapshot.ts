import { type Group, type GroupReader, readGroup } from '../group/group';
import type { Layout } from '../group/layout';
import { JobRecord } from '../jobs/record/records';
import { HandlerRecord } from '../jobs/stored/handler-record';
import { TaskRecord } from '../tasks/task';
import type { ZkClient } from '../zookeeper/client';
import { readRecords, type RecordZnode } from '../zookeeper/read-records';
import { type LockReport, readLocks } from './lock-report';

/** Several records may have one name. */
export interface WorkSnapshot {
  readonly group: Group;
  readonly jobs: JobRecord[];
  readonly tasks: RecordZnode<TaskRecord>[];
  readonly handlers: HandlerRecord[];
}

/** All that a group has stored. Whatever is shown of it is a pure function of this. */
export interface Snapshot extends WorkSnapshot {
  readonly locks: LockReport[];
}

export async function readWork(reader: GroupReader, layout: Layout): Promise<WorkSnapshot> {
  const group = await readGroup(reader, layout);
  // Tasks right after the members, whose sessions their claims name.
  const [tasks, handlers, ...folders] = await Promise.all([
    readRecords(reader, layout.tasks, TaskRecord),
    readRecords(reader, layout.handlers, HandlerRecord),
    readRecords(reader, layout.jobs, JobRecord),
    readRecords(reader, layout.schedules, JobRecord),
  ]);
  const jobs = folders.flat().flatMap(({ record }) => (record.removed ? [] : [record]));
  return { group, jobs, tasks, handlers: handlers.map(({ record }) => record) };
}

/** `reader` may be a cache in front of `client`. */
export async function readSnapshot(
  client: ZkClient,
  layout: Layout,
  reader: GroupReader = client,
): Promise<Snapshot> {
  const [work, locks] = await Promise.all([
    readWork(reader, layout),
    readLocks(reader, client, layout),
  ]);
  return { ...work, locks };
}

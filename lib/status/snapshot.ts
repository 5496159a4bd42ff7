import { type Group, type GroupReader, readGroup } from '../group/group';
import type { Layout } from '../group/layout';
import type { JobRecord } from '../jobs/state/record';
import { JOB_CODEC } from '../jobs/store/codec';
import { HandlerRecord } from '../jobs/store/handler-record';
import { TaskRecord } from '../tasks/task';
import { readRecords, type RecordZnode } from '../zookeeper/read-records';

/** Several records may have one name. */
export interface WorkSnapshot {
  readonly group: Group;
  readonly jobs: JobRecord[];
  readonly tasks: RecordZnode<TaskRecord>[];
  readonly handlers: HandlerRecord[];
}

/** All but the stored schedules, of which it reads only those in `segments`. `reader` may be a cache. */
export async function readWork(
  reader: GroupReader,
  layout: Layout,
  segments: readonly string[] = [],
): Promise<WorkSnapshot> {
  const group = await readGroup(reader, layout);
  const some = { get: (path: string) => reader.get(path), children: async () => [...segments] };
  // Tasks right after the members, whose sessions their claims name.
  const [tasks, handlers, ...folders] = await Promise.all([
    readRecords(reader, layout.tasks, TaskRecord),
    readRecords(reader, layout.handlers, HandlerRecord),
    readRecords(reader, layout.jobs, JOB_CODEC),
    readRecords(some, layout.schedules, JOB_CODEC),
  ]);
  const jobs = folders.flat().flatMap(({ record }) => (record.isRemoved ? [] : [record]));
  return { group, jobs, tasks, handlers: handlers.map(({ record }) => record) };
}

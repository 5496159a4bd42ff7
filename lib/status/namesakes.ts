import type { GroupAccess } from '../group/access';
import type { JobRecord } from '../jobs/state/record';
import { JOB_CODEC } from '../jobs/store/codec';
import { readData } from '../jobs/store/data';
import { TaskRecord } from '../tasks/task';
import { nodeName } from '../zookeeper/node-name';
import { ZkError } from '../zookeeper/protocol';
import { decode } from '../zookeeper/record';
import type { WorkSnapshot } from './snapshot';

type Reader = Pick<GroupAccess, 'client' | 'layout'>;

export interface Namesakes extends Pick<WorkSnapshot, 'jobs' | 'tasks'> {
  /** A job of that name is in a newer format, and is left out. */
  readonly hasNewer: boolean;
}

/** The records of all kinds whose znode has that name. `first` stands in for a declared job's. */
export async function readNamesakes(
  { client, layout }: Reader,
  segment: string,
  first?: JobRecord,
): Promise<Namesakes> {
  const path = `${layout.tasks}/${segment}`;
  const [task, ...znodes] = await Promise.all(
    [path, `${layout.schedules}/${segment}`, `${layout.jobs}/${segment}`].map((each) =>
      client.get(each),
    ),
  );
  const [stored, declared] = znodes.map((znode) => decode(JOB_CODEC, znode?.data));
  const { record } = decode(TaskRecord, task?.data);
  return {
    jobs: [stored!.record, declared!.record ?? first].flatMap((job) =>
      job && !job.isRemoved ? job : [],
    ),
    tasks: task && record ? [{ path, stat: task.stat, record }] : [],
    hasNewer: stored!.kind === 'newer' || declared!.kind === 'newer',
  };
}

/** With its whole data in `data`. Data that is lost is left out; its runs fail, and say so. */
export async function withData({ client, layout }: Reader, record: JobRecord): Promise<JobRecord> {
  if (record.definition.dataNode === undefined) return record;
  const path = `${layout.schedules}/${nodeName(record.name)}`;
  const data = await readData(client, path, record.definition, 'latest').catch((error: unknown) => {
    if (error instanceof ZkError) throw error;
    return undefined;
  });
  return { ...record, definition: { ...record.definition, data } };
}

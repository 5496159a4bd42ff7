import type { Layout } from '../../group/layout';
import type { ZkClient } from '../../zookeeper/client';
import type { Stat } from '../../zookeeper/protocol';
import { decodeOnce } from '../../zookeeper/record';
import { JobRecord } from '../record/records';

export interface JobZnode {
  readonly path: string;
  readonly stat: Stat;
  readonly record: JobRecord;
}

/** Every record under `parent`. `reader` is a client, or a cache in front of one. */
export async function readJobs(
  reader: Pick<ZkClient, 'get' | 'children'>,
  parent: string,
): Promise<JobZnode[]> {
  const jobs = await Promise.all(
    ((await reader.children(parent)) ?? []).map(async (child) => {
      const path = `${parent}/${child}`;
      const znode = await reader.get(path);
      const record = decodeOnce(JobRecord, znode);
      return znode && record ? [{ path, stat: znode.stat, record }] : [];
    }),
  );
  return jobs.flat();
}

/** Declared jobs and stored schedules. A schedule hides what is left of a declared job of its name. */
export async function readAllJobs(
  reader: Pick<ZkClient, 'get' | 'children'>,
  layout: Layout,
): Promise<JobRecord[]> {
  const jobs = await Promise.all(
    [layout.jobs, layout.schedules].map((parent) => readJobs(reader, parent)),
  );
  const records = jobs.flat().flatMap(({ record }) => (record.removed ? [] : [record]));
  return [...new Map(records.map((record) => [record.name, record])).values()];
}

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

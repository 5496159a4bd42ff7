import { type Group, type GroupReader, readGroup } from '../group/group';
import type { Layout } from '../group/layout';
import { readAllJobs } from '../jobs/admin/read-jobs';
import type { JobRecord } from '../jobs/record/records';

/** All that a group has stored. Whatever is shown of it is a pure function of this. */
export interface Snapshot {
  readonly group: Group;
  readonly jobs: JobRecord[];
}

export async function readSnapshot(reader: GroupReader, layout: Layout): Promise<Snapshot> {
  const group = await readGroup(reader, layout);
  return { group, jobs: await readAllJobs(reader, layout) };
}

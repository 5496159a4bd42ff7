import { type Group, type GroupReader, readGroup } from '../group/group';
import type { Layout } from '../group/layout';
import { readJobs } from '../jobs/admin/read-jobs';
import type { JobRecord } from '../jobs/record/records';

/** All that a group has stored. Whatever is shown of it is a pure function of this. */
export interface Snapshot {
  readonly group: Group;
  readonly jobs: JobRecord[];
}

export async function readSnapshot(reader: GroupReader, layout: Layout): Promise<Snapshot> {
  const group = await readGroup(reader, layout);
  const jobs = await readJobs(reader, layout.jobs);
  return { group, jobs: jobs.map(({ record }) => record) };
}

import type { GroupReader } from '../../group/group';
import type { Layout } from '../../group/layout';
import { readRecords } from '../../zookeeper/read-records';
import { JobRecord } from '../record/records';

/** Declared jobs and stored schedules. A schedule hides what is left of a declared job of its name. */
export async function readAllJobs(reader: GroupReader, layout: Layout): Promise<JobRecord[]> {
  const jobs = await Promise.all(
    [layout.jobs, layout.schedules].map((parent) => readRecords(reader, parent, JobRecord)),
  );
  const records = jobs.flat().flatMap(({ record }) => (record.removed ? [] : [record]));
  return [...new Map(records.map((record) => [record.name, record])).values()];
}

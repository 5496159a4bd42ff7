/** What `status` shows of a group, by its flags. */
import type { GroupAccess } from '../group/access';
import type { JobListOptions } from '../jobs/job.types';
import type { GroupStatus } from '../status/group-status';
import type { JobReport } from '../status/job-report';
import { withParts } from '../status/shard-report';
import { summaryOf } from '../status/troubles';

const LISTED = 20;

export interface ShownStatus extends GroupStatus {
  readonly summary: string[];
  /** More jobs match than are listed. */
  readonly hasMore?: true;
}

/** Undefined for the declared jobs alone. */
export function listingOf({
  handler,
  prefix,
  state,
  all,
}: JobListOptions & { all: boolean }): JobListOptions | undefined {
  if (!all && (handler ?? prefix ?? state) === undefined) return undefined;
  return { handler, prefix, state, limit: all ? undefined : LISTED + 1 };
}

export async function shownOf(
  access: GroupAccess,
  { listed, ...status }: GroupStatus & { readonly listed?: JobReport[] },
  { handler, limit = Infinity }: JobListOptions = {},
): Promise<ShownStatus> {
  const hasMore = listed?.length === limit || undefined;
  const jobs = hasMore ? listed!.slice(0, -1) : [...(listed ?? status.jobs)];
  const complete = async (job: JobReport, index: number): Promise<unknown> =>
    (jobs[index] = await withParts(access, job));
  await Promise.all(jobs.flatMap((job, index) => (job.shards ? complete(job, index) : [])));
  const handlers = status.handlers.filter(({ name }) => name === (handler ?? name));
  return { summary: summaryOf(status), ...status, jobs, handlers, hasMore };
}

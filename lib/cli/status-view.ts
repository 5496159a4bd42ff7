/** What `status` shows of a group, by its flags. */
import type { GroupAccess } from '../group/access';
import type { JobListOptions } from '../jobs/job.types';
import type { GroupStatus } from '../status/group-status';
import { describeJobs, type JobReport, toJobReport } from '../status/job-status';
import { describeShards } from '../status/shard-report';
import { notesOn, summaryOf } from '../status/troubles';
import type { Verdict } from '../status/verdict';

const LISTED = 20;

export interface ShownStatus extends Omit<GroupStatus, 'jobs'> {
  /** What is in trouble. */
  readonly summary: string[];
  readonly notes: string[];
  /** `parts` describes the state of the shards while a sharded tick runs. */
  readonly jobs: (JobReport & { parts?: string[] })[];
  /** More jobs match than are listed. */
  readonly hasMore?: true;
}

/**
 * Turns the flags into the options of a listing. Undefined if there is no filter and no `all`, in
 * which case only the declared jobs are shown.
 */
export function listingOf({
  handler,
  prefix,
  state,
  all,
}: JobListOptions & { all: boolean }): JobListOptions | undefined {
  if (!all && (handler ?? prefix ?? state) === undefined) return undefined;
  return { handler, prefix, state, limit: all ? undefined : LISTED + 1 };
}

export async function shownStatusOf(
  access: GroupAccess,
  { listed, ...status }: GroupStatus & { readonly listed?: Verdict[] },
  { handler, limit = Infinity }: JobListOptions = {},
): Promise<ShownStatus> {
  const hasMore = listed?.length === limit || undefined;
  const verdicts = hasMore ? listed!.slice(0, -1) : (listed ?? status.jobs);
  const jobs: ShownStatus['jobs'] = await describeJobs(access, verdicts, toJobReport);
  const addParts = async (job: Verdict, index: number): Promise<unknown> =>
    (jobs[index]!.parts = await describeShards(access, job));
  await Promise.all(
    verdicts.flatMap((job, index) => (job.record.run?.split ? addParts(job, index) : [])),
  );
  const handlers = status.handlers.filter(({ name }) => name === (handler ?? name));
  const [summary, notes] = [summaryOf(status), notesOn(status)].map((sentences) =>
    sentences.map(({ text }) => text),
  );
  return { summary: summary!, notes: notes!, ...status, jobs, handlers, hasMore };
}

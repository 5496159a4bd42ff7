/** How the parts of a sharded tick stand while it runs. */
import type { GroupAccess } from '../group/access';
import { JobRecord, ShardRecord } from '../jobs/record/records';
import { hasEnded, shardsText } from '../jobs/record/shard-summary';
import { quoted } from '../support/text';
import { nodeName } from '../zookeeper/node-name';
import { decode } from '../zookeeper/record';
import type { JobReport } from './job-report';

/** The same report, unless a sharded tick of the job is under way. */
export async function withParts(
  { client, layout }: GroupAccess,
  job: JobReport,
): Promise<JobReport> {
  if (!job.running || !job.shards) return job;
  const path = `${job.handler === undefined ? layout.jobs : layout.schedules}/${nodeName(job.name)}`;
  const { deal, parts } = decode(JobRecord, (await client.get(path))?.data).record?.claim ?? {};
  if (!deal) return job;
  const read = async (_: unknown, index: number): Promise<string> =>
    parts?.done.includes(index)
      ? 'succeeded before'
      : stateOf(
          decode(ShardRecord, (await client.get(`${path}/${index}`))?.data).record,
          deal.serial,
        );
  const states = await Promise.all(Array.from({ length: deal.shards }, read));
  const sentences = [...new Set(states)].map((state) => {
    const indices = states.flatMap((each, index) => (each === state ? index : []));
    return `${shardsText(indices)}: ${state}`;
  });
  return { ...job, parts: sentences };
}

function stateOf(part: ShardRecord | undefined, serial: number): string {
  const { claim, pending, history: [last] = [] } = part ?? {};
  if (claim) return `${claim.stuck ? 'stuck' : 'running'} on ${quoted(claim.replica)}`;
  const hasTried = hasEnded(part, serial) || (part?.serial === serial && pending!.attempt > 1);
  if (!hasTried || !last) return 'waiting';
  const place = last.replica === undefined ? '' : ` on ${quoted(last.replica)}`;
  const reason = last.error === undefined ? '' : ` (${last.error})`;
  return `${last.outcome}${place}${reason}${pending ? ', to be tried again' : ''}`;
}

/** How the parts of a sharded tick stand while it runs. */
import type { GroupAccess } from '../group/access';
import { hasEnded, type JobRecord } from '../jobs/state/record';
import { shardsText } from '../jobs/state/shard-summary';
import { JOB_CODEC } from '../jobs/store/codec';
import { quoted } from '../support/text';
import { readShardOf } from '../work/footprint';
import { nodeName } from '../zookeeper/node-name';
import { decode } from '../zookeeper/record';
import type { JobReport } from './job-report';

/** The same report, unless a sharded tick of the job is under way. */
export async function withParts(access: GroupAccess, job: JobReport): Promise<JobReport> {
  const { client, layout } = access;
  if (!job.running || !job.shards) return job;
  const path = `${job.handler === undefined ? layout.jobs : layout.schedules}/${nodeName(job.name)}`;
  const { split, attempt } = decode(JOB_CODEC, (await client.get(path))?.data).record?.run ?? {};
  if (!split) return job;
  const read = async (_: unknown, index: number): Promise<string> =>
    attempt!.parts?.done.includes(index)
      ? 'succeeded before'
      : stateOf(await readShardOf(access, path, index), split.serial);
  const states = await Promise.all(Array.from({ length: split.shards }, read));
  const sentences = [...new Set(states)].map((state) => {
    const indices = states.flatMap((each, index) => (each === state ? index : []));
    return `${shardsText(indices)}: ${state}`;
  });
  return { ...job, parts: sentences };
}

function stateOf(shard: JobRecord, serial: number): string {
  const {
    run,
    owed: [further],
    history: [last],
  } = shard;
  if (run) return `${run.isStuck ? 'stuck' : 'running'} on ${quoted(run.replica)}`;
  const hasTried = hasEnded(shard, serial) || (shard.splitSerial === serial && further!.number > 1);
  if (!hasTried || !last) return 'waiting';
  const place = last.replica === undefined ? '' : ` on ${quoted(last.replica)}`;
  const reason = last.error === undefined ? '' : ` (${last.error})`;
  return `${last.outcome}${place}${reason}${further ? ', to be tried again' : ''}`;
}

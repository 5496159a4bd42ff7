/** Describes the state of each shard while a sharded tick runs. */
import type { GroupAccess } from '../group/access';
import { hasEnded, type JobRecord } from '../jobs/state/record';
import { shardsText } from '../jobs/state/shard-summary';
import { range } from '../support/lists';
import { quoted } from '../support/text';
import { readShardOf } from '../work/footprint';
import { pathIn } from '../zookeeper/node-name';
import type { Verdict } from './verdict';

/** Undefined unless a sharded tick of the job is under way. */
export async function describeShards(
  access: GroupAccess,
  { name, handler, record: { run } }: Verdict,
): Promise<string[] | undefined> {
  if (!run?.split) return undefined;
  const { split, attempt } = run;
  const { layout } = access;
  const path = pathIn(handler === undefined ? layout.jobs : layout.schedules, name);
  const read = async (index: number): Promise<string> =>
    attempt.parts?.done.includes(index)
      ? 'succeeded before'
      : stateOf(await readShardOf(access, path, index), split.serial);
  const states = await Promise.all(range(split.shards).map(read));
  return [...new Set(states)].map((state) => {
    const indices = states.flatMap((each, index) => (each === state ? index : []));
    return `${shardsText(indices)}: ${state}`;
  });
}

function stateOf(shard: JobRecord, serial: number): string {
  const { run } = shard;
  const [further] = shard.owed;
  const [last] = shard.history;
  if (run) return `${run.isStuck ? 'stuck' : 'running'} on ${quoted(run.replica)}`;
  const hasTried = hasEnded(shard, serial) || (shard.splitSerial === serial && further!.number > 1);
  if (!hasTried || !last) return 'waiting';
  const place = last.replica === undefined ? '' : ` on ${quoted(last.replica)}`;
  const reason = last.error === undefined ? '' : ` (${last.error})`;
  return `${last.outcome}${place}${reason}${further ? ', to be tried again' : ''}`;
}

import { GroupFullError } from '../../group/budget';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import type { Attempt, JobRecord } from '../state/record';
import { step } from '../state/step';
import { chargedBytesOf } from '../store/job-node';
import type { RunNode } from './run-node';
import type { Runnable } from './runnable';

/** Claims a tick for the job's shards, which `Shards` then runs. */
export async function splitTick(
  { claims, memberId, time }: JobContext,
  node: RunNode,
  job: Runnable,
  base: Reading<JobRecord>,
  record: JobRecord,
  attempt: Attempt,
  session: string,
): Promise<void> {
  const nowMs = time.nowMs(job.name);
  const split = { serial: base.stat.mzxid, shards: attempt.parts?.shards ?? job.shards! };
  const claim = { id: claims.newId(), session, replica: memberId, startedAt: nowMs, split };
  const writtenAtMs = base.stat.mtimeMs;
  const started = step(record, { type: 'start', attempt, claim, writtenAtMs }, nowMs);

  const shardNodes = base.stat.childCount - Number(record.definition.dataNode !== undefined);
  const otherBytes =
    Math.max(split.shards - shardNodes, 0) * (node.path.length + chargedBytesOf(undefined, 0));
  // The other replicas watch a declared job's record, but not a stored schedule's. So the split of
  // a stored schedule is announced with a command.
  const edited = job.handlerState && job.name;
  try {
    await node.commit(base, started, {
      edited,
      otherBytes,
      payer: otherBytes > 0 ? 'work' : undefined,
    });
  } catch (error) {
    if (!(error instanceof GroupFullError)) throw error;
    const refusal = 'the group is too full for the records of its shards';
    const ending = { outcome: 'missed', reason: 'final', error: refusal } as const;
    await node.commit(base, step(started, { type: 'end', ending, policy: job }, nowMs));
  }
}

/** Aborts a job's run, and drops the work that waits. */
import { type GroupAccess, retryBriefly } from '../group/access';
import {
  type Attempt,
  attemptsOf,
  BLANK_SHARD,
  type JobRecord,
  ON_TIME_MS,
  openShardsOf,
} from '../jobs/state/record';
import { step } from '../jobs/state/step';
import { SHARD_CODEC } from '../jobs/store/codec';
import { JobNode } from '../jobs/store/job-node';
import type { Content } from '../zookeeper/record';
import type { RecordCheck, Steering } from './job-admin';
import type { Located } from './look-up';

/**
 * `dropped` means that no run was cancelled, only work that waited. `stuck` means that the run was
 * aborted long ago and has not returned, so only force would end it.
 */
export type Cancelled = 'aborted' | 'forced' | 'dropped' | 'stuck' | 'nothing';

/**
 * With `check`, only the run that the check has seen is cancelled. A later run is left alone, even
 * if it is a retry of the same tick.
 */
export function cancelJob(
  { access, admin }: Steering,
  name: string,
  force = false,
  check?: RecordCheck,
): Promise<Cancelled> {
  const calledAtMs = admin.nowMs(name);
  const mode = force ? 'force' : 'abort';
  let found: Located | undefined;
  let checked: JobRecord | undefined;
  let result: Cancelled = 'nothing';
  return retryBriefly(access, async (signal) => {
    // Read once, so that a repeat after a lost connection does not cancel a later run.
    const job = (found ??= await admin.require(name));
    let cancelled = job.record;
    await admin.edit(name, job, signal, (record, serverMs) => {
      // A caller whose clock is ahead must not cancel ticks that are yet to come.
      const dueMs = Math.min(calledAtMs, serverMs + ON_TIME_MS);
      const { run } = record;
      // The check runs only once, since this call's own write may have changed the record, and the
      // write's reply may have been lost.
      if (!checked) check?.(record);
      checked ??= record;
      const isMeant =
        run && (check ? run.id === checked.run?.id : wasOwed(run.attempt, job.record, dueMs));
      cancelled = step(record, { type: 'cancel', dueMs, run: isMeant ? mode : 'keep' }, serverMs);
      if (isMeant) result = force ? 'forced' : run.isStuck ? 'stuck' : 'aborted';
      else if (cancelled !== record && result === 'nothing') result = 'dropped';
      return cancelled;
    });
    if (cancelled.run?.split && cancelled.run.isCancelled) {
      await cancelShards(access, job.path, cancelled, mode, signal);
    }
    return result;
  });
}

/**
 * Cancels the shards of a split tick. A shard that has not taken up the split yet is assigned its
 * attempt first, so that there is an attempt to cancel.
 */
async function cancelShards(
  access: GroupAccess,
  path: string,
  job: JobRecord,
  run: 'abort' | 'force',
  signal: AbortSignal,
): Promise<void> {
  const change = ({ kind, record = BLANK_SHARD }: Content<JobRecord>): JobRecord | undefined => {
    if (kind === 'newer' || record.splitSerial > job.run!.split!.serial) return undefined;
    const assigned = step(record, { type: 'assign', job }, 0);
    const cancelled = step(assigned, { type: 'cancel', dueMs: 0, run }, 0);
    return cancelled === record ? undefined : cancelled;
  };
  const nodes = openShardsOf(job.run!).map(
    (index) => new JobNode(access, `${path}/${index}`, SHARD_CODEC),
  );
  await Promise.all(nodes.map((node) => node.update(change, signal, { edited: job.name })));
}

/**
 * Whether the attempt was running or waiting at the time of the call, when the record was `then`.
 * The attempt may have started since.
 */
function wasOwed({ tick, trigger }: Attempt, then: JobRecord, dueMs: number): boolean {
  return (
    (trigger === undefined && tick <= dueMs) || attemptsOf(then).some((each) => each.tick === tick)
  );
}

/**
 * How a shard takes up its part of a tick that its job has split.
 *
 * Invariant: a shard takes up a split only by raising its `splitSerial` to the split's serial. So a
 * shard takes up each split once, however stale its view of the job is.
 */
import { HANDLER_REPLACED } from './clock';
import { CHANGED, NO_PROGRESS } from './entry';
import { drop, isRetryOfTick, keepProgress, progressOf } from './outcomes';
import { type Draft, firstAttemptAt, hasLostHandler, type JobRecord, NONE } from './record';

export interface AssignEvent {
  readonly type: 'assign';
  /** The job's record, whose run is split. */
  readonly job: JobRecord;
}

export function onAssign(draft: Draft, { job }: AssignEvent): void {
  const { attempt, split, isOrphaned } = job.run!;
  const { tick, trigger } = attempt;
  if (draft.splitSerial < split!.serial) {
    const progress = attempt.parts && progressOf(draft, tick);
    const checkpoint = typeof progress === 'object' ? progress.checkpoint : undefined;
    const assigned = { ...firstAttemptAt(tick), trigger, checkpoint };
    draft.splitSerial = split!.serial;
    draft.owed = [assigned];
    if (progress === 'lost') drop(draft, assigned, { outcome: 'missed', error: NO_PROGRESS });
  }
  const [owed] = draft.owed;
  if (!owed || draft.splitSerial !== split!.serial) return;
  if (isOrphaned) draft.owed = NONE;
  else if (hasLostHandler(job, attempt)) drop(draft, owed, HANDLER_REPLACED);
  else if (job.definition.shards === undefined) {
    // A handler that knows nothing of shards would do the whole job for each of them.
    drop(draft, owed, { outcome: 'missed', error: CHANGED });
  } else if (job.pausedAt !== undefined && isRetryOfTick(owed)) {
    // The retry is dropped without an entry. A shard's newest entry counts as its outcome, and that
    // outcome has to stay the failure.
    draft.owed = NONE;
    keepProgress(draft, owed);
  }
}

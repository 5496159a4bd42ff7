/**
 * What a schedule from a backup makes of a record. No I/O.
 *
 * Invariant: progress only moves forward. A tick that the record or the backup has started, or has
 * passed over, is not owed afterwards.
 */
import type { Reading } from '../../zookeeper/record-node';
import { Draft } from '../record/draft';
import { MAX_SPENT } from '../record/edits';
import { MAX_RANGES } from '../record/plan';
import type { JobRecord, RunRecord, ShardRecord } from '../record/records';
import { joinSpans } from '../record/spans';
import type { DataFields } from './data';
import type { ScheduleRequest } from './define-schedule';
import { recordFor } from './replace';

/** No member has it, so a run that was under way counts as interrupted. */
const NO_SESSION = 'exported';
/** Serials are zxids, which start again in another ensemble. This is below all of them. */
const OPEN_SERIAL = 1;

export type Shards = [index: number, record: ShardRecord][];

export interface Restored {
  readonly record: JobRecord;
  readonly shards?: Shards;
  /** If not, the group may have run the backup's retries and triggers, and forgotten them since. */
  readonly isNewHere: boolean;
}

/** The records without what ties them to their ensemble. */
export function portable(job: JobRecord, shards: Shards): Pick<Restored, 'record' | 'shards'> {
  const loose = <T extends RunRecord>(record: T): T =>
    record.claim ? { ...record, claim: { ...record.claim, session: NO_SESSION } } : record;
  const record = { ...loose(job), data: undefined, dataNode: undefined };
  const deal = job.claim?.deal;
  if (deal) record.claim!.deal = { ...deal, serial: OPEN_SERIAL };
  const parts = shards.map(([index, shard]): Shards[number] => {
    const serial = shard.serial >= (deal?.serial ?? Infinity) ? OPEN_SERIAL : 0;
    const isOpen = shard.serial === deal?.serial;
    return [
      index,
      { ...(isOpen ? loose(shard) : { ...shard, claim: undefined, pending: undefined }), serial },
    ];
  });
  return { record, shards: parts.length > 0 ? parts : undefined };
}

/** As `recordFor`, also for a schedule from a backup. Only a new znode gets `shards`. */
export function recordWith(
  request: ScheduleRequest,
  data: DataFields,
  base: Reading<JobRecord> | undefined,
  nowMs: number,
): Pick<Restored, 'record' | 'shards'> | undefined {
  const { restored } = request;
  if (restored && !base && (restored.isNewHere || restored.record.removed)) {
    return { record: { ...restored.record, ...data }, shards: restored.shards };
  }
  if (restored?.record.removed) return undefined;
  const defined = recordFor(request, data, base, nowMs);
  const record = (restored && caughtUpWith(defined ?? base!.record!, restored, nowMs)) ?? defined;
  return record && { record };
}

/** Undefined if the record is as far already. A pause that only the group has stays. */
function caughtUpWith(
  record: JobRecord,
  { record: saved, isNewHere }: Restored,
  nowMs: number,
): JobRecord | undefined {
  const draft = new Draft(record);
  const isAhead = saved.through > record.through;
  if (isAhead) {
    draft.set({
      through: saved.through,
      started: joinSpans([...record.started, ...saved.started], MAX_RANGES),
    });
  }
  const spent = new Set([...(record.spent ?? []), ...(saved.spent ?? [])]);
  const kept = [...spent].toSorted((a, b) => a - b).slice(-MAX_SPENT);
  if (kept.some((time) => !record.spent?.includes(time))) draft.set({ spent: kept });
  if (saved.paused && !record.paused) {
    draft.set({ paused: true, pausedAt: record.pausedAt ?? nowMs });
  }
  // It was stored anew here, as at a boot, and has done nothing yet.
  if (record.history.length === 0 && saved.history.length > 0 && !record.claim) {
    draft.set({ history: saved.history, past: saved.past });
    if (isNewHere) {
      draft.set({
        pending: record.pending ?? saved.pending,
        unfinished: saved.unfinished,
        forgotten: saved.forgotten,
      });
    }
  }
  return draft.changed ? draft.record : undefined;
}

/** What an operator's requests do to a record. Each gives undefined if there is nothing to do. No I/O. */
import { encode } from '../../zookeeper/record';
import { tryParse } from '../time/schedule';
import { Draft, recordUnrun } from './draft';
import {
  type Attempt,
  entryOf,
  type JobRecord,
  oneOffTimeOf,
  type RunMark,
  type RunRecord,
  type ShardRecord,
  waitingTriggersOf,
} from './records';
import { covers } from './spans';
import { dropTrigger, endTick, isUnderWay } from './triggers';

export const CANCELLED = 'it was cancelled';
/** The name of a child that never exists. */
const ERASED_DATA = 'data-erased';
export const MAX_SPENT = 16;

const NO_PAST = { history: [], past: undefined, unfinished: undefined, forgotten: undefined };

/** What a call of `cancel` means, however often it is repeated. */
export interface Cancellation {
  /** The record as the call first found it. */
  readonly found: JobRecord;
  /** The ticks up to here were due then. */
  readonly dueMs: number;
  readonly force: boolean;
}

/** A tick that is split is ended by its parts. */
export function cancelled(record: JobRecord, meant: Cancellation): JobRecord | undefined {
  const draft = new Draft(record);
  for (const trigger of waitingTriggersOf(record)) {
    dropTrigger(draft, trigger, 'cancelled', CANCELLED);
  }
  const schedule = tryParse(record.schedule);
  if (schedule) recordUnrun(draft, schedule, meant.dueMs, 'cancelled', CANCELLED);
  if (!record.claim || isMeant(record.claim, meant)) {
    cancelRun(draft, meant.force && !record.claim?.deal);
  }
  return draft.changed ? draft.record : undefined;
}

/** What waited when the call was made may have started since. */
export function isMeant({ tick, trigger }: Attempt, { found, dueMs }: Cancellation): boolean {
  if (trigger !== undefined && isUnderWay(found, trigger)) return true;
  return tick === (found.claim ?? found.pending)?.tick || (trigger === undefined && tick <= dueMs);
}

export function cancelledPart(
  record: ShardRecord = { serial: 0, history: [] },
  serial: number,
  { tick, trigger }: Attempt,
  force: boolean,
): ShardRecord | undefined {
  const draft = new Draft(record);
  if (record.serial < serial) draft.set({ serial, pending: { tick, attempt: 1, trigger } });
  if (record.serial <= serial) cancelRun(draft, force);
  return draft.changed ? draft.record : undefined;
}

/**
 * What is left keeps the name's next life from overlapping a run, or from repeating a tick. It has
 * no data, checkpoint or history. Undefined if the record is like that already.
 */
export function removed(record: JobRecord): JobRecord | undefined {
  const { claim, dataNode } = record;
  const next = {
    ...record,
    ...NO_PAST,
    pending: undefined,
    triggers: undefined,
    requests: undefined,
    since: undefined,
    data: undefined,
    // A runner that has yet to fetch the data must find it missing, and not take it for none.
    dataNode: claim && dataNode && ERASED_DATA,
    claim: claim && orphaned(claim),
    spent: spentOf(record),
    removed: true,
  };
  return encode(next) === encode(record) ? undefined : next;
}

/** For the shard of a schedule that is removed. It does not take up the split `serial` any more. */
export function removedPart(record: ShardRecord | undefined, serial = 0): ShardRecord | undefined {
  if (!record && serial === 0) return undefined;
  const claim = record?.claim && orphaned(record.claim);
  const last = Math.max(record?.serial ?? 0, serial);
  return { ...record, ...NO_PAST, claim, pending: undefined, serial: last };
}

function orphaned(claim: RunMark): RunMark {
  return { ...claim, data: undefined, checkpoint: undefined, pinned: undefined, orphaned: true };
}

/** The times at which the schedule has run as a one-off, its present one included. */
export function spentOf(record: JobRecord): number[] | undefined {
  const { spent = [], started, pending, removed: isRemoved } = record;
  const time = oneOffTimeOf(record);
  if (isRemoved || time === undefined || spent.includes(time)) return record.spent;
  const isHandedBack = pending?.tick === time && pending.attempt === 1;
  if (!covers(started, time) || isHandedBack) return record.spent;
  return [...spent, time].toSorted((a, b) => a - b).slice(-MAX_SPENT);
}

function cancelRun<T extends RunRecord>(draft: Draft<T>, force: boolean): void {
  const { claim, pending } = draft.record;
  if (pending) draft.dropPending('cancelled', CANCELLED);
  if (claim && force) {
    draft.add(entryOf(claim, { outcome: 'cancelled', error: `${CANCELLED} by force` }));
    draft.set({ claim: undefined } as Partial<T>);
    endTick(draft, claim, false);
  } else if (claim && !claim.cancelled) {
    draft.set({ claim: { ...claim, cancelled: true } } as Partial<T>);
  }
}

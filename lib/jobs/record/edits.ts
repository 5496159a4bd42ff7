/** What an operator's requests do to a record. Each gives undefined if there is nothing to do. No I/O. */
import { quoted } from '../../support/text';
import { Draft } from './draft';
import { historyOf } from './history';
import {
  type Attempt,
  entryOf,
  type JobRecord,
  type RunRecord,
  type ShardRecord,
  type Trigger,
  waitingOf,
} from './records';

export const CANCELLED = 'it was cancelled';
const MAX_WAITING_TRIGGERS = 16;

/** Whether the trigger waits, runs or will be retried. */
export function isUnderWay(record: JobRecord, id: string): boolean {
  const { claim, pending } = record;
  return (
    claim?.trigger === id ||
    pending?.trigger === id ||
    waitingOf(record).some((each) => each.id === id)
  );
}

export function withTrigger(record: JobRecord, trigger: Trigger): JobRecord | undefined {
  // It may be there already, from a write whose reply was lost.
  if (
    isUnderWay(record, trigger.id) ||
    historyOf(record).some((entry) => entry.trigger === trigger.id)
  ) {
    return undefined;
  }
  const { length } = waitingOf(record);
  if (length >= MAX_WAITING_TRIGGERS) {
    throw new Error(`Job ${quoted(record.name)} has ${length} triggers waiting already.`);
  }
  const field = trigger.data === undefined && trigger.tick === undefined ? 'triggers' : 'requests';
  return { ...record, [field]: [...(record[field] ?? []), trigger] };
}

/** `claimId` is the claim that the operator meant. A tick that is split is ended by its parts. */
export function cancelled(
  record: JobRecord,
  claimId: string | undefined,
  force: boolean,
): JobRecord | undefined {
  const draft = new Draft(record);
  for (const { id, at, tick = at, attempt } of waitingOf(record)) {
    draft.add({ tick, attempt, trigger: id, outcome: 'cancelled', error: CANCELLED });
    draft.set({ triggers: undefined, requests: undefined });
  }
  if (record.claim?.id === claimId || !record.claim) cancelRun(draft, force && !record.claim?.deal);
  return draft.changed ? draft.record : undefined;
}

export function cancelledPart(
  record: ShardRecord = { serial: 0, history: [] },
  serial: number,
  attempt: Attempt,
  force: boolean,
): ShardRecord | undefined {
  const draft = new Draft(record);
  if (record.serial < serial) draft.set({ serial, pending: { ...attempt } });
  if (record.serial <= serial) cancelRun(draft, force);
  return draft.changed ? draft.record : undefined;
}

/** What is left keeps the name's next life from overlapping a run, or from repeating a tick. */
export function removed(record: JobRecord): JobRecord | undefined {
  if (record.removed) return undefined;
  const claim = record.claim && { ...record.claim, orphaned: true };
  const waiting = { pending: undefined, triggers: undefined, requests: undefined };
  return { ...record, ...waiting, claim, history: [], past: undefined, removed: true };
}

/** For the shard of a schedule that is removed. */
export function withoutHistory(record: ShardRecord | undefined): ShardRecord | undefined {
  return record && { ...record, history: [], past: undefined };
}

function cancelRun<T extends RunRecord>(draft: Draft<T>, force: boolean): void {
  const { claim, pending } = draft.record;
  if (pending) draft.drop(pending, 'cancelled', CANCELLED);
  if (claim && force) {
    draft.add(entryOf(claim, { outcome: 'cancelled', error: `${CANCELLED} by force` }));
    draft.set({ claim: undefined } as Partial<T>);
  } else if (claim && !claim.cancelled) {
    draft.set({ claim: { ...claim, cancelled: true } } as Partial<T>);
  }
}

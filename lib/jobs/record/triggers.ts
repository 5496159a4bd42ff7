/** The triggers that wait in a job's record. No I/O. */
import { InvalidRequestError, LimitError } from '../../support/call-errors';
import { quoted } from '../../support/text';
import { Draft, type Unrun } from './draft';
import { historyOf } from './history';
import { progressOf, withProgress } from './progress';
import {
  type Attempt,
  attemptFor,
  type JobRecord,
  type Progress,
  type RunRecord,
  type Trigger,
  waitingTriggersOf,
} from './records';
import { tryParse } from '../time/schedule';

const MAX_WAITING_TRIGGERS = 16;
/** Of past ticks that bring nothing along, and so take little room. */
const MAX_WAITING_RERUNS = 128;
const SAME_DATA = 'same data';
const OWN_DATA = 'own data';

export interface TriggerRequest {
  /** The tick to run again. */
  readonly tick?: number;
  /** JSON. */
  readonly data?: string;
  readonly fresh?: boolean;
}

/** Whether a run is under way, or waits for its retry or its owner. A pause holds a tick back. */
export function isUnfinished(record: JobRecord): boolean {
  return outranksPause(record) || (record.pending !== undefined && !record.paused);
}

/** Whether it has work that no pause holds back: a run that has begun, or a trigger. */
export function outranksPause(record: JobRecord): boolean {
  return (record.claim ?? record.pending?.trigger ?? waitingTriggersOf(record)[0]) !== undefined;
}

/** Whether the trigger waits, runs or will be retried. */
export function isUnderWay(record: JobRecord, id: string): boolean {
  const { claim, pending } = record;
  return (
    claim?.trigger === id ||
    pending?.trigger === id ||
    waitingTriggersOf(record).some((each) => each.id === id)
  );
}

/** Whether a write of this trigger has landed, perhaps one whose reply was lost. */
export function hasTrigger(record: JobRecord, id: string): boolean {
  return isUnderWay(record, id) || historyOf(record).some(({ trigger }) => trigger === id);
}

/** The id of a trigger that waits already for what is asked. */
export function twinOf(
  record: JobRecord,
  { tick, data, fresh }: TriggerRequest,
): string | undefined {
  if (tick === undefined) return undefined;
  const isTwin = (attempt: Attempt): boolean => {
    const startsOver = attempt.attempt === 1 && (attempt.checkpoint ?? attempt.parts) === undefined;
    const fits = fresh
      ? startsOver && attempt.data === data
      : data === undefined || attempt.data === data;
    return attempt.tick === tick && attempt.trigger !== undefined && fits;
  };
  const waiting = waitingTriggersOf(record).map(attemptFor);
  return [...(record.pending ? [record.pending] : []), ...waiting].find(isTwin)?.trigger;
}

export function hasLapsed(record: JobRecord, id: string): boolean {
  return historyOf(record).some(({ trigger, outcome }) => trigger === id && outcome === 'missed');
}

/** A trigger that is asked for again waits for an owner as long as a new one would. */
export function renewed(record: JobRecord, id: string, serverMs: number): JobRecord | undefined {
  const trigger = waitingTriggersOf(record).find((each) => each.id === id);
  if (!trigger || trigger.attempt) return undefined;
  const draft = new Draft(record);
  takeOut(draft, id);
  return withTrigger(draft.record, { ...trigger, tick: attemptFor(trigger).tick, at: serverMs });
}

/** Throws if the tick can neither be carried on with, nor is meant to start over. */
export function newTrigger(
  record: JobRecord,
  id: string,
  serverMs: number,
  { tick, data, fresh }: TriggerRequest,
): Trigger {
  if (tick === undefined) return { id, at: unusedTick(record, serverMs), data };
  if (fresh) return { id, at: serverMs, tick, data };
  const live = [record.claim, record.pending].find((attempt) => attempt?.tick === tick);
  const progress = live ?? progressOf(record, tick);
  if (progress === 'lost' || (progress && !fits(progress, record.shards))) {
    throw new InvalidRequestError(
      'scheduledAt',
      `Job ${quoted(record.name)}: how far the tick of ${new Date(tick).toISOString()} came, and with what data, is no longer known. To start it over, pass fresh: true, or --fresh on the command line.`,
    );
  }
  const again = data === undefined ? SAME_DATA : OWN_DATA;
  return carryingOn({ id, at: serverMs, tick, data, again }, progress);
}

export function withTrigger(record: JobRecord, trigger: Trigger): JobRecord {
  const isBare = isBareRerun(trigger);
  const { length } = waitingTriggersOf(record).filter((each) => isBareRerun(each) === isBare);
  if (length >= (isBare ? MAX_WAITING_RERUNS : MAX_WAITING_TRIGGERS)) {
    throw new LimitError(`Job ${quoted(record.name)} has ${length} triggers waiting already.`);
  }
  return { ...record, requests: [...(record.requests ?? []), trigger] };
}

/** A tick that is due anyway serves the trigger that asks for it. */
export function servingTrigger(record: JobRecord, attempt: Attempt): Attempt {
  if (attempt.trigger !== undefined) return attempt;
  const asking = record.requests?.find(
    ({ tick, again }) => tick === attempt.tick && again === SAME_DATA,
  );
  return asking ? { ...attempt, trigger: asking.id } : attempt;
}

export function takeOut(draft: Draft<JobRecord>, id: string): void {
  const without = (list: Trigger[] = []): Trigger[] | undefined => {
    const rest = list.filter((each) => each.id !== id);
    return rest.length > 0 ? rest : undefined;
  };
  draft.set({ triggers: without(draft.record.triggers), requests: without(draft.record.requests) });
}

export function dropTrigger(
  draft: Draft<JobRecord>,
  trigger: Trigger,
  outcome: Unrun,
  reason: string,
): void {
  draft.drop(attemptFor(trigger), outcome, reason);
  takeOut(draft, trigger.id);
}

/** After a tick's last attempt: keeps its progress, and passes that on to those who wait for it. */
export function endTick<T extends RunRecord>(
  draft: Draft<T>,
  last: Progress,
  hasSucceeded: boolean,
): void {
  const progress = hasSucceeded ? { tick: last.tick } : last;
  draft.set(withProgress(draft.record, progress) as Partial<T>);
  // A shard has no triggers.
  const job = draft as Draft<RunRecord> as Draft<JobRecord>;
  for (const asking of job.record.requests ?? []) {
    if (asking.tick !== last.tick || asking.again === undefined) continue;
    const updated = carryingOn(asking, progress);
    job.set({ requests: job.record.requests!.map((each) => (each === asking ? updated : each)) });
    if (hasSucceeded && asking.again === SAME_DATA) {
      dropTrigger(job, updated, 'skipped', 'the tick has succeeded meanwhile');
    }
  }
}

function isBareRerun({ tick, data, checkpoint, parts, pinned }: Trigger): boolean {
  return tick !== undefined && (data ?? checkpoint ?? parts ?? pinned) === undefined;
}

function carryingOn(trigger: Trigger, progress: Progress | undefined): Trigger {
  const data = trigger.again === OWN_DATA ? trigger.data : progress?.data;
  return { ...trigger, data, checkpoint: progress?.checkpoint, parts: progress?.parts };
}

/** A deploy may have given the job shards, or taken them away. */
export function fits({ checkpoint, parts }: Progress, shards: number | undefined): boolean {
  return (shards === undefined ? parts : checkpoint) === undefined;
}

/** A trigger's time is its tick, by which it is run again, so it shares that with no other run. */
function unusedTick(record: JobRecord, serverMs: number): number {
  const attempts = [record.claim, record.pending, ...waitingTriggersOf(record).map(attemptFor)];
  const used = new Set([...attempts, ...historyOf(record)].map((each) => each?.tick));
  const schedule = tryParse(record.schedule);
  let tick = serverMs;
  while (used.has(tick) || schedule?.next(tick - 1) === tick) tick++;
  return tick;
}

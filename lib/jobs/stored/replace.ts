/** What a call of `schedule` makes of a record. No I/O. */
import { Draft, recordUnrun } from '../record/draft';
import { spentOf } from '../record/edits';
import { historyOf, isRun } from '../record/history';
import { adoptSchedule, MAX_RANGES, NOT_IN_TIME, take, tryParse } from '../record/plan';
import { type Attempt, type JobRecord, oneOffTimeOf } from '../record/records';
import { firstRecord } from '../record/registration';
import { joinSpans, type Span } from '../record/spans';
import type { Reading } from '../../zookeeper/record-node';
import type { DataFields } from './data';
import type { ScheduleRequest } from './define-schedule';

/** Undefined if the record is as asked already. */
export function recordFor(
  request: ScheduleRequest,
  data: DataFields,
  base: Reading<JobRecord> | undefined,
  nowMs: number,
): JobRecord | undefined {
  const old = base?.record;
  const fields = { handler: request.handler, ...data };
  const { time } = request.schedule.source;
  let draft: Draft<JobRecord>;
  if (!old || old.removed) {
    // A run from before it was removed keeps its claim, and a tick that has started stays so.
    const started = startedBeside(time, old);
    draft = new Draft(firstRecord({ ...request, placement: 'master' }, nowMs));
    draft.set({ ...fields, claim: old?.claim, started, spent: old?.spent });
  } else {
    draft = new Draft(old);
    const isMoved = time !== old.schedule.time;
    if (isMoved || request.schedule.source.zone !== old.schedule.zone) {
      keepWaitingTick(draft, request, nowMs, base.stat.mtimeMs);
    }
    adoptSchedule(draft, request, nowMs, nowMs);
    if (isMoved) draft.set({ spent: spentOf(old) });
    if (isMoved) draft.set({ started: startedBeside(time, draft.record) });
    if (Object.entries(fields).some(([field, value]) => old[field] !== value)) draft.set(fields);
  }
  const isSpent = typeof time === 'number' && draft.record.spent?.includes(time);
  if (draft.changed && isSpent && time !== (old?.removed ? undefined : old?.schedule.time)) {
    draft.set({ through: time });
  }
  if (typeof time === 'number' && old && hasTakenAsTick(old, time)) {
    draft.set({ through: time, started: joinSpans([...old.started, [time, time]], MAX_RANGES) });
  }
  return draft.changed ? draft.record : undefined;
}

/** Whether a tick that has begun would go on with another handler or other data. */
export function needsPin(old: JobRecord, next: JobRecord): boolean {
  const isSame = (['handler', 'data', 'dataNode'] as const).every((key) => old[key] === next[key]);
  return !isSame && [next.claim, next.pending].some((attempt) => attempt && !attempt.pinned);
}

export function withPin(next: JobRecord, pinned: Attempt['pinned']): JobRecord {
  const { claim, pending } = next;
  return {
    ...next,
    claim: claim && { ...claim, pinned: claim.pinned ?? pinned },
    pending: pending && { ...pending, pinned: pending.pinned ?? pinned },
  };
}

/** A one-off's time is a new tick. The others stay started, in case the schedule recurs again. */
function startedBeside(time: string | number, record: JobRecord | undefined): Span[] {
  const { started = [] } = record ?? {};
  if (typeof time === 'string') return started;
  const before = started.map(([from, to]): Span => [from, Math.min(to, time - 1)]);
  const after = started.map(([from, to]): Span => [Math.max(from, time + 1), to]);
  return [before, after].flatMap((side) =>
    joinSpans(
      side.filter(([from, to]) => from <= to),
      MAX_RANGES / 2,
    ),
  );
}

/** A recurring schedule may become a one-off at a time that it has just run for. */
function hasTakenAsTick(record: JobRecord, time: number): boolean {
  if (oneOffTimeOf(record) !== undefined) return false;
  const runs = historyOf(record).filter(isRun);
  return [record.claim, record.pending, ...runs].some(
    (each) => each?.tick === time && each.trigger === undefined,
  );
}

/** The newest tick that waits outlasts a change of the times. A one-off that waits is replaced. */
function keepWaitingTick(
  draft: Draft<JobRecord>,
  request: ScheduleRequest,
  nowMs: number,
  writtenAtMs: number,
): void {
  const { record } = draft;
  if (record.claim || record.pending || record.paused || oneOffTimeOf(record) !== undefined) return;
  const schedule = tryParse(record.schedule);
  const tick = schedule?.last(Math.max(record.through, record.resumedAt ?? -Infinity), nowMs);
  if (!schedule || tick === undefined || tick === request.schedule.source.time) return;
  recordUnrun(draft, schedule, tick - 1, 'missed', NOT_IN_TIME);
  take(draft, schedule, { tick, attempt: 1 }, writtenAtMs);
  draft.set({ pending: { tick, attempt: 1 } });
}

/** What a call of `schedule` makes of a record. No I/O. */
import { Draft, recordUnrun } from '../record/draft';
import { spentOf } from '../record/edits';
import { historyOf, isRun } from '../record/history';
import { adoptSchedule, MAX_RANGES, NOT_IN_TIME, noteWaiting, take } from '../record/plan';
import { type Attempt, type JobRecord, oneOffTimeOf } from '../record/records';
import { firstRecord } from '../record/registration';
import { covers, joinSpans, type Span } from '../record/spans';
import type { Reading } from '../../zookeeper/record-node';
import { NEWEST_FORMAT } from '../../zookeeper/record';
import { isSameSource, type Schedule, tryParse } from '../time/schedule';
import type { DataFields } from './data';
import type { ScheduleRequest } from './define-schedule';
import { ABOUT_NOW_MS, lastRecurrenceOf } from './expiry';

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
    if (!isSameSource(request.schedule.source, old.schedule)) {
      keepWaitingTick(draft, request, nowMs, base.stat.mtimeMs);
    }
    adoptSchedule(draft, request, nowMs, nowMs);
    if (isMoved) draft.set({ spent: spentOf(old) });
    if (isMoved) draft.set({ started: startedBeside(time, draft.record) });
    if (Object.entries(fields).some(([field, value]) => old[field] !== value)) draft.set(fields);
  }
  const recurredAt = typeof time === 'number' ? lastRecurrenceOf(old) : undefined;
  if (draft.changed && recurredAt !== draft.record.recurredAt) draft.set({ recurredAt });
  const { startAt } = request.schedule.source;
  if (startAt !== (old?.removed ? undefined : old?.schedule.startAt)) {
    oweFirstTick(draft, request.schedule, nowMs);
  }
  const format = request.schedule.isExtended ? NEWEST_FORMAT : 1;
  if (format !== (draft.record.v ?? 1)) draft.set({ v: format });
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
  const begun = [
    next.claim,
    next.pending,
    ...(next.requests ?? []).filter(({ attempt }) => attempt),
  ];
  return !isSame && begun.some((attempt) => attempt && !attempt.pinned);
}

export function withPin(next: JobRecord, pinned: Attempt['pinned']): JobRecord {
  const { claim, pending, requests } = next;
  return {
    ...next,
    claim: claim && { ...claim, pinned: claim.pinned ?? pinned },
    pending: pending && { ...pending, pinned: pending.pinned ?? pinned },
    requests: requests?.map((each) =>
      each.attempt ? { ...each, pinned: each.pinned ?? pinned } : each,
    ),
  };
}

/** A start that has only just passed is meant as now, so the newest tick since is owed. */
function oweFirstTick(draft: Draft<JobRecord>, schedule: Schedule, nowMs: number): void {
  const { startAt = -Infinity } = schedule.source;
  const tick = nowMs - startAt <= ABOUT_NOW_MS ? schedule.last(startAt - 1, nowMs) : undefined;
  if (
    tick === undefined ||
    covers(draft.record.started, tick) ||
    draft.record.pending?.tick === tick
  ) {
    return;
  }
  draft.set({ through: tick - 1, since: undefined });
  noteWaiting(draft, [tick, tick]);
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
  const { time, startAt = -Infinity, endAt = Infinity } = request.schedule.source;
  if (!schedule || tick === undefined || tick === time || tick < startAt || tick > endAt) return;
  recordUnrun(draft, schedule, tick - 1, 'missed', NOT_IN_TIME);
  take(draft, schedule, { tick, attempt: 1 }, writtenAtMs);
  draft.set({ pending: { tick, attempt: 1 } });
}

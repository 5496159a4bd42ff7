/**
 * What a call of `schedule`, or a deploy of a declared job, makes of a record.
 *
 * A tick that has not begun follows the new definition, and one that has begun keeps its data.
 */
import { isSameSource } from '../time/schedule';
import { CHANGED, isRun, NOT_IN_TIME } from './entry';
import {
  addEntry,
  advanceThrough,
  applyPause,
  newestWaitingTick,
  passOver,
  rowOf,
} from './outcomes';
import { historyOf } from './packed-history';
import {
  type Attempt,
  attemptsOf,
  type Definition,
  type Draft,
  isPlainTick,
  type JobRecord,
  oneOffTimeOf,
  ticksOf,
  type Times,
} from './record';
import { keepNewestTick, MAX_STARTED_SPANS, showInterruption } from './runs';
import { covers, joinSpans, withoutTime } from './spans';
import { pastOneOffsOf } from './steering';

export interface DefineEvent {
  readonly type: 'define';
  readonly definition: Definition;
  /** The JSON in the `dataNode` that it replaces. */
  readonly formerData?: string;
  /** For a declared job: a date that is further past is missed. */
  readonly maxAgeMs?: number;
}

/** A replica has had the declared job since then, which may be before the record was made. */
export interface RegisterEvent {
  readonly type: 'register';
  readonly times: Times;
  readonly sinceMs: number;
}

/** A `startAt` that is no further past gives a first run at once. */
export const ABOUT_NOW_MS = 60_000;

export function onDefine(draft: Draft, event: DefineEvent, nowMs: number): void {
  const old: JobRecord = { ...draft };
  const { definition, maxAgeMs } = event;
  const { time, startAt } = definition.times;
  if (!old.isRemoved && isSameDefinition(old.definition, definition)) return;

  keepInput(draft, event);
  const isSameDate = typeof time === 'number' && time === old.definition.times.time;
  if (!old.isRemoved && (isSameDate || isSameSource(old.definition.times, definition.times))) {
    draft.definition = definition;
    return;
  }
  leaveOldTimes(draft, definition.times, nowMs);
  draft.definition = definition;
  draft.isRemoved = false;
  draft.pastOneOffs = pastOneOffsOf(old);
  draft.lastRecurrence = typeof time === 'number' ? lastRecurrenceOf(old) : undefined;
  showInterruption(draft);

  if (typeof time === 'number') oweDate(draft, old, time, nowMs);
  else draft.through = old.isRemoved ? nowMs : Math.max(draft.through, nowMs);
  if (old.isRemoved || startAt !== old.definition.times.startAt) oweTickSinceStart(draft, nowMs);
  draft.firstThrough = old.isRemoved ? draft.through : undefined;
  if (maxAgeMs !== undefined) advanceThrough(draft, nowMs - maxAgeMs - 1, 'missed', NOT_IN_TIME);
}

/** A replica that came later has reached ZooKeeper first. */
export function onRegister(draft: Draft, { times, sinceMs }: RegisterEvent, nowMs: number): void {
  const { firstThrough = Infinity, definition } = draft;
  if (firstThrough > nowMs || !isSameSource(times, definition.times)) return;
  const row = rowOf(ticksOf(draft), sinceMs, firstThrough);
  if (!row) return;
  if (draft.through === firstThrough) draft.through = sinceMs;
  else addEntry(draft, { ...row, outcome: 'missed', error: NOT_IN_TIME });
  draft.firstThrough = sinceMs;
}

export function isSameDefinition(a: Definition, b: Definition): boolean {
  return (
    isSameSource(a.times, b.times) &&
    a.times.zoneIsPinned === b.times.zoneIsPinned &&
    a.placement === b.placement &&
    a.shards === b.shards &&
    hasSameInput(a, b)
  );
}

/** The last tick that has begun while the schedule recurred. */
export function lastRecurrenceOf({
  definition,
  started,
  lastRecurrence,
}: JobRecord): number | undefined {
  return typeof definition.times.time === 'string' ? started.at(-1)?.[1] : lastRecurrence;
}

function hasSameInput(a: Definition, b: Definition): boolean {
  return a.handler === b.handler && a.data === b.data && a.dataNode === b.dataNode;
}

function keepInput(draft: Draft, { definition, formerData }: DefineEvent): void {
  const { handler, data = formerData, dataNode } = draft.definition;
  // Data that was lost is mended by storing the schedule again.
  const isLost = dataNode !== undefined && data === undefined;
  if (draft.isRemoved || isLost || hasSameInput(draft.definition, definition)) return;
  const withInput = (attempt: Attempt): Attempt => ({
    ...attempt,
    input: attempt.input ?? { handler, data },
  });
  const { run } = draft;
  if (run && !run.isOrphaned) draft.run = { ...run, attempt: withInput(run.attempt) };
  draft.owed = draft.owed.map((attempt) => (attempt.number > 1 ? withInput(attempt) : attempt));
}

/** The newest tick that waits outlasts a change of the times. A one-off that has not begun is replaced. */
function leaveOldTimes(
  draft: Draft,
  { startAt = -Infinity, endAt = Infinity }: Times,
  nowMs: number,
): void {
  const oneOff = oneOffTimeOf(draft);
  if (oneOff !== undefined) {
    draft.owed = draft.owed.filter((attempt) => attempt.tick !== oneOff || !isPlainTick(attempt));
    // The old times give no further tick.
    draft.definition = { ...draft.definition, schedule: undefined };
  }
  applyPause(draft, nowMs);
  const tick = newestWaitingTick(draft, nowMs);
  if (startAt <= tick && tick <= endAt) return keepNewestTick(draft, nowMs);
  passOver(draft, tick - 1, 'missed', NOT_IN_TIME);
  passOver(draft, tick, 'missed', CHANGED);
}

/** A date is owed however old it is, unless it has begun before. */
function oweDate(draft: Draft, old: JobRecord, time: number, nowMs: number): void {
  draft.through = Math.min(time - 1, nowMs);
  // For a declared job, `started` says so.
  if (draft.definition.handler === undefined) return;
  const runs = oneOffTimeOf(old) === undefined ? historyOf(old).filter(isRun) : [];
  const hasBegun =
    draft.pastOneOffs.includes(time) ||
    [...attemptsOf(draft), ...runs].some(
      ({ tick, trigger }) => tick === time && trigger === undefined,
    );
  if (hasBegun) {
    draft.through = time;
    draft.started = joinSpans([...draft.started, [time, time]], MAX_STARTED_SPANS);
  } else draft.started = withoutTime(draft.started, time, MAX_STARTED_SPANS);
}

/** A start that has only just passed is meant as now, so the newest tick since then is owed. */
function oweTickSinceStart(draft: Draft, nowMs: number): void {
  const { startAt = -Infinity } = draft.definition.times;
  const tick =
    nowMs - startAt <= ABOUT_NOW_MS ? ticksOf(draft).last(startAt - 1, nowMs) : undefined;
  if (tick !== undefined && !covers(draft.started, tick)) draft.through = tick - 1;
}

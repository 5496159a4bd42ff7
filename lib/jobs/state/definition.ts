/**
 * How a call of `schedule`, or a deploy of a declared job, changes a record.
 *
 * A tick that has not begun follows the new definition. A tick that has begun keeps its data.
 */
import { isSameSource } from '../time/schedule';
import { CHANGED, isRun, NOT_IN_TIME } from './entry';
import { pastOneOffsOf, showInterruption } from './one-offs';
import {
  addEntry,
  advanceThrough,
  applyPause,
  newestWaitingTick,
  passOver,
  tickRangeOf,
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
import { keepNewestTick, MAX_STARTED_SPANS } from './runs';
import { covers, joinSpans, withoutTime } from './spans';

export interface DefineEvent {
  readonly type: 'define';
  readonly definition: Definition;
  /** The JSON in the old definition's `dataNode`, for the ticks that have begun and keep it. */
  readonly formerData?: string;
  /** For a declared job: if the job's date is older than this, its tick is recorded as missed. */
  readonly maxAgeMs?: number;
}

/** A replica has had the declared job since `sinceMs`, which may be before the record was made. */
export interface RegisterEvent {
  readonly type: 'register';
  readonly times: Times;
  readonly sinceMs: number;
}

/** A `startAt` that is at most this long ago counts as now, and gives a first run at once. */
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

/**
 * Makes the record cover the ticks since `sinceMs`, in case it was made by a replica that got the
 * job later but reached ZooKeeper first. Those ticks become owed if `through` has not moved yet,
 * and are otherwise recorded as missed.
 */
export function onRegister(draft: Draft, { times, sinceMs }: RegisterEvent, nowMs: number): void {
  const { firstThrough = Infinity, definition } = draft;
  if (firstThrough > nowMs || !isSameSource(times, definition.times)) return;
  const row = tickRangeOf(ticksOf(draft), sinceMs, firstThrough);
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
  // If the old data's znode is lost, there is nothing to keep. Storing the schedule again then
  // gives the new data to the ticks that have begun, too.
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

/**
 * Deals with the waiting ticks before the times change. The newest tick stays owed if it lies
 * within the new `startAt` and `endAt`. A one-off that has not begun is replaced.
 */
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
  if (startAt <= tick && tick <= endAt) return keepNewestTick(draft, nowMs, nowMs);
  passOver(draft, tick - 1, 'missed', NOT_IN_TIME);
  passOver(draft, tick, 'missed', CHANGED);
}

/** Makes the single tick at `time` owed, however old it is, unless that tick has begun before. */
function oweDate(draft: Draft, old: JobRecord, time: number, nowMs: number): void {
  draft.through = Math.min(time - 1, nowMs);
  // For a declared job, `started` tells whether the tick has begun, and the `clock` step skips it.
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

/** A `startAt` that has only just passed means now, so the newest tick since `startAt` is owed. */
function oweTickSinceStart(draft: Draft, nowMs: number): void {
  const { startAt = -Infinity } = draft.definition.times;
  const tick =
    nowMs - startAt <= ABOUT_NOW_MS ? ticksOf(draft).last(startAt - 1, nowMs) : undefined;
  if (tick !== undefined && !covers(draft.started, tick)) draft.through = tick - 1;
}

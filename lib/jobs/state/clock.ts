/** What the passing of time does to a job, by the policy of its owner. */
import { DAY_MS } from '../../support/clock';
import { BROKEN_CLOCK_MS } from '../limits';
import { NO_PROGRESS, NOT_IN_TIME } from './entry';
import {
  advanceThrough,
  applyPause,
  drop,
  isProgressUsable,
  newestWaitingTick,
  passOver,
  replaceOwed,
} from './outcomes';
import {
  type Draft,
  hasLostHandler,
  type JobRecord,
  ON_TIME_MS,
  oneOffTimeOf,
  type Policy,
  ticksOf,
} from './record';

export interface ClockEvent {
  readonly type: 'clock';
  readonly policy: Policy;
  /** The server's clock at the record's last write. */
  readonly writtenAtMs: number;
}

/**
 * Skips the ticks up to `untilMs`. They are not to run, because the job was stopped on this replica
 * or a stored schedule had the job's name.
 */
export interface SkipEvent {
  readonly type: 'skip';
  readonly untilMs: number;
  readonly reason: string;
}

export const HANDLER_REPLACED = {
  outcome: 'failed',
  origin: 'handler replaced',
  error: 'its handler was replaced after the tick had begun. Retry it to run it under the new one',
} as const;

export function onClock(draft: Draft, { policy, writtenAtMs }: ClockEvent, nowMs: number): void {
  correctWrongClock(draft, nowMs, writtenAtMs);
  applyPause(draft, nowMs);
  for (const attempt of draft.owed) {
    if (hasLostHandler(draft, attempt)) {
      drop(draft, attempt, HANDLER_REPLACED);
    } else if (attempt.rerun && !isProgressUsable(attempt, policy.shards)) {
      drop(draft, attempt, { outcome: 'missed', error: NO_PROGRESS });
    }
  }
  // Ticks that wait behind a further attempt are judged only when their turn comes, since newer
  // ticks may yet fall due.
  if (draft.owed.some(({ number }) => number > 1)) return;
  skipStartedTicks(draft, nowMs);
  missTicks(draft, policy, nowMs);
  skipStartedTicks(draft, nowMs);
}

/** How late the first attempt at a tick may start. */
export function deadlineMs(
  record: JobRecord,
  { missed, missedWithinMs }: Policy,
  tick: number,
): number {
  if (missed === 'skip' && tick !== oneOffTimeOf(record)) return ON_TIME_MS;
  return Math.max(missedWithinMs ?? Infinity, ON_TIME_MS);
}

/**
 * Sets back a `through` or a wait that was written by a clock which was far ahead. Either would
 * stop the job until that time came.
 */
function correctWrongClock(draft: Draft, nowMs: number, writtenAtMs: number): void {
  if (draft.through > Math.max(nowMs, writtenAtMs) + BROKEN_CLOCK_MS) {
    draft.through = Math.min(nowMs, writtenAtMs);
  }
  for (const attempt of draft.owed) {
    const { wait } = attempt;
    if (!wait || wait.notBefore <= nowMs + wait.ms + ON_TIME_MS) continue;
    replaceOwed(draft, attempt, { ...attempt, wait: { ...wait, notBefore: nowMs + wait.ms } });
  }
}

/**
 * Skips the due ticks that `started` covers. Such ticks lie after `through` only if `through` has
 * been set back.
 */
function skipStartedTicks(draft: Draft, nowMs: number): void {
  for (const [fromMs, toMs] of draft.started) {
    if (toMs <= draft.through || ticksOf(draft).next(draft.through) < fromMs) continue;
    const reason = 'it has started already, or a later tick has';
    advanceThrough(draft, Math.min(toMs, nowMs), 'skipped', reason);
  }
}

/** A tick is owed until its deadline, or until a newer tick takes its place. */
function missTicks(draft: Draft, policy: Policy, nowMs: number): void {
  const newest = newestWaitingTick(draft, nowMs);
  const isMissed = (tick: number): boolean => tick < oldestOwed(draft, policy, tick, newest, nowMs);
  const oldest = ticksOf(draft).next(draft.through);
  const untilMs = oldest > nowMs ? -Infinity : oldestOwed(draft, policy, oldest, newest, nowMs) - 1;
  // A one-off and a tick of the former times may have different deadlines.
  passOver(draft, untilMs, 'missed', NOT_IN_TIME, isMissed);
}

/**
 * The earliest time at which a tick is still owed. `tick` only says which rule applies: the rule
 * for a one-off, or the rule for recurring ticks.
 */
function oldestOwed(
  record: JobRecord,
  policy: Policy,
  tick: number,
  newest: number,
  nowMs: number,
): number {
  const inTimeFromMs = nowMs - deadlineMs(record, policy, tick);
  if (tick === oneOffTimeOf(record)) return inTimeFromMs;
  if (policy.missed !== 'all') return Math.max(inTimeFromMs, newest);
  return policy.missedWithinMs === undefined ? Math.min(nowMs - DAY_MS, newest) : inTimeFromMs;
}

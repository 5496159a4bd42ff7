/** What a job does next. Call `next` after a `clock` step, which drops what is no longer owed. */
import { MAX_BACKOFF_MS } from '../../support/backoff';
import { BROKEN_CLOCK_MS } from '../limits';
import { isRun } from './entry';
import { findEntry } from './history';
import { historyOf } from './packed-history';
import { type Attempt, firstAttemptAt, type JobRecord, ticksOf } from './record';

export type Next = { readonly start: Attempt } | { readonly wakeAtMs: number };

const MAX_COOLDOWN_MS = 16 * MAX_BACKOFF_MS;

/**
 * Picks the first of the job's further attempts, ticks and triggers that no pause or cooldown
 * holds. A wait counts as over if it ends at or before `waitedUntilMs`.
 */
export function next(
  record: JobRecord,
  isHandlerPaused: boolean,
  nowMs: number,
  waitedUntilMs = nowMs,
): Next {
  if (record.run) return { wakeAtMs: Infinity };
  const schedule = ticksOf(record);
  const cooldownUntilMs = cooldownEndOf(record, nowMs);
  const isHeld = (attempt: Attempt): boolean =>
    attempt.trigger === undefined &&
    (record.pausedAt !== undefined ||
      isHandlerPaused ||
      (attempt.number === 1 && cooldownUntilMs > waitedUntilMs));
  const first = waitingAttemptsOf(record, nowMs).find((attempt) => !isHeld(attempt));
  const notBefore = first?.wait?.notBefore ?? -Infinity;
  if (first && notBefore <= waitedUntilMs) return { start: first };

  const nextTick = schedule.next(Math.max(record.through, nowMs));
  const readyAtMs = first ? notBefore : cooldownUntilMs > nowMs ? cooldownUntilMs : Infinity;
  return { wakeAtMs: Math.min(nextTick, readyAtMs) };
}

/**
 * The attempts in `owed`, plus the oldest tick after `through` if that tick is due. They are sorted
 * in the order in which they run.
 */
export function waitingAttemptsOf(record: JobRecord, nowMs: number): readonly Attempt[] {
  const { owed } = record;
  const tick = ticksOf(record).next(record.through);
  // A trigger that asks for a tick which is due anyway runs in the place of that tick.
  const isAskedFor = owed.some((each) => each.tick === tick && each.rerun === 'same data');
  const all = tick <= nowMs && !isAskedFor ? [...owed, firstAttemptAt(tick)] : owed;
  return all.length < 2 ? all : all.toSorted((a, b) => rankOf(a) - rankOf(b) || a.dueAt - b.dueAt);
}

/**
 * A tick that has begun goes first. Two ticks can have begun only if a trigger went ahead during a
 * pause, and then the trigger stays ahead.
 */
function rankOf({ number, trigger }: Attempt): number {
  if (number === 1) return 2;
  return trigger === undefined ? 1 : 0;
}

/**
 * A time no later than the record's next work. The time may be long past, and is Infinity if the
 * record has no work left.
 */
export function firstWorkMs(record: JobRecord, nowMs: number): number {
  if (record.run || record.through > nowMs + BROKEN_CLOCK_MS) return nowMs;
  let firstMs = ticksOf(record).next(record.through);
  // An attempt with a wait counts as due now, since a wrong clock may have set that wait.
  for (const { wait, dueAt } of record.owed) {
    firstMs = Math.min(firstMs, wait ? nowMs : dueAt, nowMs);
  }
  return firstMs;
}

/**
 * A job whose runs kill their process must not take down one replica after another. So after two
 * such runs in a row the job has a cooldown, which doubles with each further death.
 */
export function cooldownMsOf(record: JobRecord): number {
  if (!findEntry(record, isRun)?.died) return 0;
  const runs = historyOf(record).filter(isRun);
  const survived = runs.findIndex(({ died }) => !died);
  const deaths = survived < 0 ? runs.length : survived;
  return deaths < 2 ? 0 : Math.min(MAX_BACKOFF_MS * 2 ** (deaths - 2), MAX_COOLDOWN_MS);
}

/**
 * The cooldown counts from the start of the last run. There is no cooldown if that start was
 * written by a clock which was far ahead.
 */
function cooldownEndOf(record: JobRecord, nowMs: number): number {
  const cooldownMs = cooldownMsOf(record);
  const startedAt = cooldownMs > 0 ? findEntry(record, isRun)!.startedAt! : Infinity;
  return startedAt <= nowMs + BROKEN_CLOCK_MS ? startedAt + cooldownMs : -Infinity;
}

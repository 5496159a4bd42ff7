/** What a job does next. It is asked after a `clock` event, which has dropped what is no longer owed. */
import { MAX_BACKOFF_MS } from '../../support/backoff';
import { BROKEN_CLOCK_MS } from '../limits';
import { isRun } from './entry';
import { findEntry } from './history';
import { historyOf } from './packed-history';
import { type Attempt, firstAttemptAt, type JobRecord, ticksOf } from './record';

export type Next = { readonly start: Attempt } | { readonly wakeAtMs: number };

const MAX_COOLDOWN_MS = 16 * MAX_BACKOFF_MS;

/**
 * Of the job's further attempts, ticks and triggers, the first that no pause holds goes next. All
 * waits up to `waitedUntilMs` are over.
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

/** All that is owed, with the oldest tick after `through` if that is due, in the order in which they run. */
export function waitingAttemptsOf(record: JobRecord, nowMs: number): readonly Attempt[] {
  const { owed } = record;
  const tick = ticksOf(record).next(record.through);
  // A trigger that asks for a tick which is due anyway runs in the place of that tick.
  const isAskedFor = owed.some((each) => each.tick === tick && each.rerun === 'same data');
  const all = tick <= nowMs && !isAskedFor ? [...owed, firstAttemptAt(tick)] : owed;
  return all.length < 2 ? all : all.toSorted((a, b) => rankOf(a) - rankOf(b) || a.dueAt - b.dueAt);
}

/** A tick that has begun goes first. If two have, a trigger has gone ahead during a pause, and stays ahead. */
function rankOf({ number, trigger }: Attempt): number {
  if (number === 1) return 2;
  return trigger === undefined ? 1 : 0;
}

/** When the record first has anything to do, or earlier. That may be long past, or never. */
export function firstWorkMs(record: JobRecord, nowMs: number): number {
  if (record.run || record.through > nowMs + BROKEN_CLOCK_MS) return nowMs;
  let firstMs = ticksOf(record).next(record.through);
  // A wait is not looked at, since it may be one that a wrong clock has set.
  for (const { wait, dueAt } of record.owed) {
    firstMs = Math.min(firstMs, wait ? nowMs : dueAt, nowMs);
  }
  return firstMs;
}

/**
 * A job whose runs kill their process must not take one replica after another with it. So after two
 * such runs in a row it has a cooldown, which doubles with each further one.
 */
export function cooldownMsOf(record: JobRecord): number {
  if (!findEntry(record, isRun)?.died) return 0;
  const runs = historyOf(record).filter(isRun);
  const survived = runs.findIndex(({ died }) => !died);
  const deaths = survived < 0 ? runs.length : survived;
  return deaths < 2 ? 0 : Math.min(MAX_BACKOFF_MS * 2 ** (deaths - 2), MAX_COOLDOWN_MS);
}

/** Counted from the last run's start, unless that is from a clock which was far ahead. */
function cooldownEndOf(record: JobRecord, nowMs: number): number {
  const cooldownMs = cooldownMsOf(record);
  const startedAt = cooldownMs > 0 ? findEntry(record, isRun)!.startedAt! : Infinity;
  return startedAt <= nowMs + BROKEN_CLOCK_MS ? startedAt + cooldownMs : -Infinity;
}

/**
 * The helpers that give an attempt or a tick its entry in the history. All parts of `step` share
 * them.
 */
import { storedError } from '../../support/errors';
import type { Schedule } from '../time/schedule';
import type { Entry } from './entry';
import { entryFor, withEntry } from './history';
import { historyOf } from './packed-history';
import {
  type Attempt,
  type Draft,
  isPlainTick,
  type JobRecord,
  NONE,
  oneOffTimeOf,
  type Progress,
  ticksOf,
} from './record';

export type Unrun = 'skipped' | 'missed' | 'cancelled';

const MAX_UNFINISHED = 8;
/**
 * `unfinished` is kept small, since each run rewrites the record. The largest progress that one
 * tick can have still fits.
 */
const MAX_UNFINISHED_BYTES = 20_000;

export function addEntry(draft: Draft, entry: Entry): void {
  const short = entry.error ? { ...entry, error: storedError(entry.error) } : entry;
  draft.unreported = [...draft.unreported, short];
  Object.assign(draft, withEntry(draft, short));
}

export function replaceOwed(draft: Draft, attempt: Attempt, replacement: Attempt): void {
  draft.owed = draft.owed.map((each) => (each === attempt ? replacement : each));
}

export function takeOut(draft: Draft, attempt: Attempt): void {
  const rest = draft.owed.filter((each) => each !== attempt);
  draft.owed = rest.length > 0 ? rest : NONE;
}

/** Records that an attempt will not be made, and keeps how far its tick had come. */
export function drop(
  draft: Draft,
  attempt: Attempt,
  verdict: Pick<Entry, 'outcome' | 'error' | 'origin'>,
): void {
  const { tick, number, trigger } = attempt;
  takeOut(draft, attempt);
  const subject = isPlainTick(attempt)
    ? { tick, lastTick: tick, ticks: 1 }
    : { tick, attempt: number, trigger };
  addEntry(draft, { ...subject, ...verdict });
  // A rerun that has not begun has made no progress of its own, so it does not replace the progress
  // that earlier attempts have left.
  if (number > 1 || !draft.unfinished.some((each) => each.tick === tick)) {
    keepProgress(draft, attempt);
  }
}

/**
 * Gives the outcome to the ticks up to `untilMs` that have not begun, the oldest first. For the
 * ticks in `owed`, `isMeant` decides in place of `untilMs`.
 */
export function passOver(
  draft: Draft,
  untilMs: number,
  outcome: Unrun,
  error: string,
  isMeant = (tick: number): boolean => tick <= untilMs,
): void {
  for (const attempt of draft.owed) {
    if (!isPlainTick(attempt) || !isMeant(attempt.tick)) continue;
    advanceThrough(draft, Math.min(untilMs, attempt.tick - 1), outcome, error);
    drop(draft, attempt, { outcome, error });
  }
  advanceThrough(draft, untilMs, outcome, error);
}

/**
 * Gives the outcome to the ticks in (through, untilMs], and moves `through` to the last of them.
 * Unlike `passOver`, it leaves `owed` alone.
 */
export function advanceThrough(draft: Draft, untilMs: number, outcome: Unrun, error: string): void {
  const row = tickRangeOf(ticksOf(draft), draft.through, untilMs);
  if (!row) return;
  addEntry(draft, { ...row, outcome, error });
  draft.through = row.lastTick;
}

/** The ticks in (afterMs, untilMs], if there are any. */
export function tickRangeOf(
  schedule: Schedule,
  afterMs: number,
  untilMs: number,
): { tick: number; lastTick: number; ticks?: number } | undefined {
  const lastTick = schedule.last(afterMs, untilMs);
  if (lastTick === undefined) return undefined;
  return { tick: schedule.next(afterMs), lastTick, ticks: schedule.count(afterMs, lastTick) };
}

/** The newest tick up to `untilMs` that has not begun, or -Infinity. */
export function newestWaitingTick(record: JobRecord, untilMs: number): number {
  let newest = ticksOf(record).last(record.through, untilMs) ?? -Infinity;
  for (const attempt of record.owed) {
    if (isPlainTick(attempt) && attempt.tick <= untilMs) newest = Math.max(newest, attempt.tick);
  }
  return newest;
}

/**
 * Skips what does not wait for the end of a job's pause: the retries of a tick, and the ticks that
 * have fallen into the pause. A tick that was due before the pause waits, unless a newer tick has
 * fallen into the pause.
 */
export function applyPause(draft: Draft, nowMs: number): void {
  if (draft.pausedAt === undefined) return;
  for (const attempt of draft.owed) {
    if (isRetryOfTick(attempt)) drop(draft, attempt, { outcome: 'skipped', error: 'paused' });
  }
  const hasNewer =
    oneOffTimeOf(draft) === undefined && newestWaitingTick(draft, nowMs) > draft.pausedAt;
  if (hasNewer) passOver(draft, nowMs, 'skipped', 'paused');
}

/**
 * Whether the attempt is the retry of a tick that no trigger has asked for. A postponed attempt is
 * not a retry. Nor is an attempt that a deploy has moved, which can be told by its having no
 * `wait`.
 */
export function isRetryOfTick({ number, trigger, wait }: Attempt): boolean {
  return number > 1 && trigger === undefined && wait?.isPostponed === false;
}

/**
 * Replaces the progress that is kept for a tick, so that a rerun carries on from there.
 *
 * Invariant: a tick that has left progress is in `unfinished`, or no later than `forgotten`.
 */
export function keepProgress(draft: Draft, { tick, data, checkpoint, parts }: Progress): void {
  const hasAny = (data ?? checkpoint ?? parts) !== undefined;
  if (!hasAny && draft.unfinished.length === 0) return;
  const others = draft.unfinished.filter((each) => each.tick !== tick);
  const kept = hasAny ? [{ tick, data, checkpoint, parts }, ...others] : others;
  while (
    kept.length > MAX_UNFINISHED ||
    Buffer.byteLength(JSON.stringify(kept)) > MAX_UNFINISHED_BYTES
  ) {
    draft.forgotten = Math.max(kept.pop()!.tick, draft.forgotten ?? -Infinity);
  }
  draft.unfinished = kept;
}

/**
 * The progress that is kept for the tick. The result is undefined if the tick has left no progress,
 * and 'lost' if the tick may have left progress that is no longer kept.
 */
export function progressOf(record: JobRecord, tick: number): Progress | 'lost' | undefined {
  const kept = record.unfinished.find((each) => each.tick === tick);
  if (kept || tick > (record.forgotten ?? -Infinity)) return kept;
  const last = entryFor(historyOf(record), tick);
  const hasNeverStarted = last?.lastTick !== undefined;
  return hasNeverStarted || last?.outcome === 'succeeded' ? undefined : 'lost';
}

/** Whether the progress is still of use, since a deploy may give a job shards or take them away. */
export function isProgressUsable(
  { checkpoint, parts }: Progress,
  shards: number | undefined,
): boolean {
  return (shards === undefined ? parts : checkpoint) === undefined;
}

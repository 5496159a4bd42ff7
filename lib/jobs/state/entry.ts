import { hash } from 'node:crypto';
import { Memo } from '../../support/memo';
import type { JobHistoryEntry, JobOutcome } from '../job.types';
import type { Span } from './spans';

/** The outcome of one attempt, or of a row of ticks that did not run. */
export interface Entry {
  readonly tick: number;
  readonly outcome: JobOutcome;
  /**
   * Set for a row, even a row of one tick. `ticks` counts the row's ticks, and is undefined if
   * there are too many to count.
   */
  readonly lastTick?: number;
  readonly ticks?: number;
  readonly attempt?: number;
  readonly trigger?: string;
  readonly replica?: string;
  readonly startedAt?: number;
  readonly durationMs?: number;
  /** A text for people. No decision depends on it. */
  readonly error?: string;
  /** For a failure: the class of the error, and where the error was thrown. */
  readonly origin?: string;
  /** For the last failure: the names of the znodes that hold its stack. */
  readonly stack?: string;
  /** For the newest of several failures in a row: the count of those failures. */
  readonly inARow?: number;
  /** A shutdown has ended the attempt, and a further attempt carries on with the tick. */
  readonly moved?: boolean;
  /** The runner has died, or its session has. */
  readonly died?: boolean;
  /** The entry is for a tick that was run again when a later tick already had its outcome. */
  readonly isOldTick?: boolean;
  /**
   * These spans cover the entry's ticks that have since been run again and succeeded. That is noted
   * here because the entries of the successes may leave the history before this entry does.
   */
  readonly madeGood?: readonly Span[];
}

export const NOT_IN_TIME = 'no replica started it in time';
export const CHANGED = 'the schedule has changed';
export const CANCELLED = 'it was cancelled';
export const RUNNER_DIED = 'its runner died or was cut off';
export const NO_PROGRESS = 'how far the tick had come is no longer known';

/** False for ticks that were passed over. */
export function isRun({ startedAt }: Entry): boolean {
  return startedAt !== undefined;
}

/**
 * The span from the start of a run to its end. A cancelled or interrupted run may have hung until
 * someone ended it, so its span is only the moment of its end.
 */
export function spanOfRun({ tick, startedAt = tick, durationMs = 0, outcome }: Entry): Span {
  const endMs = startedAt + durationMs;
  return [outcome === 'cancelled' || outcome === 'interrupted' ? endMs : startedAt, endMs];
}

/** Whether the tick was left undone, and not by anyone's choice. */
export function hasGoneWrong({ outcome }: Entry): boolean {
  return outcome === 'failed' || outcome === 'interrupted' || outcome === 'missed';
}

/** Failures are grouped by what was thrown where, whatever their messages say. */
export function causeOf({ outcome, origin }: Entry): string {
  return origin ?? outcome;
}

const causeIds = new Memo<string, string>(1000);

export function causeIdOf(entry: Entry): string {
  return causeIds.get(causeOf(entry), (cause) => hash('sha256', cause).slice(0, 7));
}

/**
 * The entry as users see it, with no field that is undefined. The fields are copied one by one for
 * speed, since listing a full group converts 200,000 entries.
 */
export function toHistoryEntry(entry: Entry): JobHistoryEntry {
  const { tick, outcome, lastTick, attempt, replica, startedAt, durationMs, error } = entry;
  const ticks = lastTick === undefined ? 1 : entry.ticks;
  const shown: { -readonly [K in keyof JobHistoryEntry]: JobHistoryEntry[K] } = {
    scheduledAt: new Date(tick),
    outcome,
  };
  if (lastTick !== undefined) shown.lastScheduledAt = new Date(lastTick);
  if (ticks !== undefined) shown.ticks = ticks;
  if (attempt !== undefined) shown.attempt = attempt;
  if (replica !== undefined) shown.replica = replica;
  if (startedAt !== undefined) shown.startedAt = new Date(startedAt);
  if (durationMs !== undefined) shown.durationMs = durationMs;
  if (error !== undefined) shown.error = error;
  if (hasGoneWrong(entry)) shown.cause = causeIdOf(entry);
  if (entry.trigger !== undefined) shown.triggered = true;
  return shown;
}

/** Which of a job's ticks `retry` runs again. No I/O. */
import { causeIdOf, hasGoneWrong } from './causes';
import { entryFor, historyOf } from './history';
import { tryParse } from '../time/schedule';
import { attemptFor, type Entry, type JobRecord, waitingTriggersOf } from './records';
import { covers } from './spans';

/** More than may wait in a record, so that what does not fit is refused and not overlooked. */
const MAX_TICKS_OF_A_ROW = 200;

export interface RetryFilter {
  /** Undefined for the newest tick only. */
  readonly sinceMs?: number;
  readonly cause?: string;
}

/** Oldest first. None that runs or waits is among them. */
export function ticksToRetry(record: JobRecord, { sinceMs, cause }: RetryFilter): number[] {
  const {
    claim,
    pending,
    history: [newest],
  } = record;
  // As for nearly all, whose history then need not be unpacked.
  if (sinceMs === undefined && newest?.outcome === 'succeeded' && !newest.behind) return [];
  // A tick that was skipped says nothing of the work, and must not hide the failure before it.
  const entries = historyOf(record).filter(({ outcome }) => outcome !== 'skipped');
  const isWanted = (entry: Entry): boolean =>
    hasGoneWrong(entry) && (cause === undefined || causeIdOf(entry) === cause);
  if (!entries.some(isWanted)) return [];

  const begun = [claim, pending].flatMap((attempt) => attempt?.tick ?? []);
  const ticks =
    sinceMs === undefined
      ? [Math.max(...begun, ...entries.map(({ tick, lastTick = tick }) => lastTick))]
      : entries.filter(isWanted).flatMap((entry) => ticksOf(record, entry, sinceMs));
  return undoneAmong(record, ticks).filter((tick) => {
    const last = entryFor(entries, tick);
    return last !== undefined && isWanted(last);
  });
}

/** Those that do not run or wait, and are not known to have succeeded. Oldest first. */
export function undoneAmong(record: JobRecord, ticks: readonly number[]): number[] {
  const attempts = [record.claim, record.pending, ...waitingTriggersOf(record).map(attemptFor)];
  const busy = new Set(attempts.map((attempt) => attempt?.tick));
  const entries = historyOf(record);
  const results = entries.filter(({ outcome }) => outcome !== 'skipped');
  const isDone = (tick: number): boolean => {
    const last = entryFor(results, tick);
    const marked = last && last.lastTick === undefined ? [last] : entries;
    return last?.outcome === 'succeeded' || marked.some(({ redone = [] }) => covers(redone, tick));
  };
  return [...new Set(ticks)]
    .filter((tick) => !busy.has(tick) && !isDone(tick))
    .toSorted((a, b) => a - b);
}

/** Oldest first. Of a row from before a change of the schedule, only the ends are known. */
export function ticksOf(
  record: JobRecord,
  { tick, lastTick = tick, ticks: count }: Pick<Entry, 'tick' | 'lastTick' | 'ticks'>,
  sinceMs = tick,
): number[] {
  const schedule = lastTick > tick ? tryParse(record.schedule) : undefined;
  const isItsRow =
    schedule?.next(tick - 1) === tick &&
    schedule.next(lastTick - 1) === lastTick &&
    schedule.count(tick - 1, lastTick) === count;
  if (!isItsRow) return [...new Set([tick, lastTick])].filter((each) => each >= sinceMs);
  const ticks: number[] = [];
  for (
    let next = schedule.next(Math.max(tick, sinceMs) - 1);
    next <= lastTick && ticks.length < MAX_TICKS_OF_A_ROW;
    next = schedule.next(next)
  ) {
    ticks.push(next);
  }
  return ticks;
}

/** Which of a job's ticks `retry` runs again. No I/O. */
import { causeIdOf, type Entry, hasGoneWrong } from './entry';
import { entryFor } from './history';
import { historyOf, mayHaveOutcome } from './packed-history';
import { attemptsOf, type JobRecord } from './record';
import { covers } from './spans';

/**
 * This is more reruns than may wait in a record. So a row with too many ticks is refused, and not
 * cut short unnoticed.
 */
const MAX_TICKS_OF_A_ROW = 200;

export interface RetryFilter {
  /** Retry the ticks from this time on. If it is undefined, only the newest tick is retried. */
  readonly sinceMs?: number;
  readonly cause?: string;
}

/** The ticks to run again, oldest first. A tick that runs or waits already is left out. */
export function ticksToRetry(record: JobRecord, { sinceMs, cause }: RetryFilter): number[] {
  const [newest] = record.history;
  // Nearly all jobs return here, so their history need not be unpacked.
  if (sinceMs === undefined && newest?.outcome === 'succeeded' && !newest.isOldTick) return [];
  const entries = unskippedOf(record);
  const isWanted = (entry: Entry): boolean =>
    hasGoneWrong(entry) && (cause === undefined || causeIdOf(entry) === cause);
  if (!entries.some(isWanted)) return [];

  const ticks =
    sinceMs === undefined
      ? newestTickOf(record, entries)
      : entries.filter(isWanted).flatMap((entry) => ticksOfRow(record, entry, sinceMs));
  return undoneAmong(record, ticks).filter((tick) => {
    const last = entryFor(entries, tick);
    return last !== undefined && isWanted(last);
  });
}

/** The ticks whose last attempt has failed or was interrupted, as far as the history goes. */
export function failedTicksOf(record: JobRecord, cause?: string): number[] {
  if (!mayHaveOutcome(record, 'failed') && !mayHaveOutcome(record, 'interrupted')) return [];
  const entries = unskippedOf(record);
  const failed = entries.filter(
    (entry) =>
      (entry.outcome === 'failed' || entry.outcome === 'interrupted') &&
      entryFor(entries, entry.tick) === entry &&
      (cause === undefined || causeIdOf(entry) === cause),
  );
  return undoneAmong(
    record,
    failed.map(({ tick }) => tick),
  );
}

/**
 * Whether the tick's last entry had certainly been written by `timeMs`. An entry does not say when
 * it was written. But the entry was there if the record has not been written since `timeMs`, or if
 * a later run had started by then.
 */
export function wasRecordedBy(
  record: JobRecord,
  writtenAtMs: number,
  tick: number,
  timeMs: number,
): boolean {
  if (writtenAtMs <= timeMs) return true;
  const entries = unskippedOf(record);
  const later = entries.slice(0, entries.indexOf(entryFor(entries, tick)!));
  return [record.run, ...later].some((run) => (run?.startedAt ?? Infinity) <= timeMs);
}

/** A skipped tick says nothing about the work, and must not hide the failure before it. */
function unskippedOf(record: JobRecord): Entry[] {
  return historyOf(record).filter(({ outcome }) => outcome !== 'skipped');
}

/** The tick that the job has dealt with last. The list is empty while a later tick is under way. */
function newestTickOf({ run, owed }: JobRecord, entries: readonly Entry[]): number[] {
  const { tick = Infinity, lastTick = tick } = entries.find(({ isOldTick }) => !isOldTick) ?? {};
  const begun = [...owed.filter(({ number }) => number > 1), ...(run ? [run.attempt] : [])];
  return begun.some((attempt) => attempt.tick > lastTick) ? [] : [lastTick];
}

/** The given ticks that neither run nor wait, and are not known to have succeeded. Oldest first. */
export function undoneAmong(record: JobRecord, ticks: readonly number[]): number[] {
  const busy = new Set(attemptsOf(record).map(({ tick }) => tick));
  const entries = historyOf(record);
  const results = unskippedOf(record);
  const isDone = (tick: number): boolean => {
    const last = entryFor(results, tick);
    const marked = last && last.lastTick === undefined ? [last] : entries;
    return (
      last?.outcome === 'succeeded' || marked.some(({ madeGood = [] }) => covers(madeGood, tick))
    );
  };
  return [...new Set(ticks)]
    .filter((tick) => !busy.has(tick) && !isDone(tick))
    .toSorted((a, b) => a - b);
}

/**
 * The row's ticks from `sinceMs` on, oldest first. If the job's times have changed since the row
 * was recorded, only its first and last tick are known.
 */
export function ticksOfRow(
  record: JobRecord,
  { tick, lastTick = tick, ticks: count }: Pick<Entry, 'tick' | 'lastTick' | 'ticks'>,
  sinceMs = tick,
): number[] {
  const schedule = lastTick > tick ? record.definition.schedule : undefined;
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

/** Adding to a job's history, and asking it questions. */
import { type Entry, isRun, spanOfRun } from './entry';
import { historyOf, type JobHistory, packHistory } from './packed-history';
import type { JobRecord } from './record';
import { joinSpans, type Span } from './spans';

const MAX_MADE_GOOD = 8;

/** The newest entry that `fits` accepts. `past` is unpacked only if `history` has no such entry. */
export function findEntry(record: JobHistory, fits: (entry: Entry) => boolean): Entry | undefined {
  return record.history.find(fits) ?? historyOf(record).find(fits);
}

export function lastRunOf(record: JobRecord): Span | undefined {
  const entry = findEntry(record, isRun);
  return entry ? spanOfRun(entry) : record.erasedRun;
}

/**
 * Whether the entry says how the job is doing now. It does not if the tick was skipped, moved,
 * postponed or cancelled, or if it is an old tick that was run again.
 */
export function countsAsResult({ outcome, moved, isOldTick }: Entry): boolean {
  if (moved || isOldTick) return false;
  return outcome !== 'skipped' && outcome !== 'cancelled' && outcome !== 'postponed';
}

/**
 * Counts the entries since the last success that count as results, including entries that have left
 * the history.
 */
export function failuresInARow(record: JobHistory): number {
  let count = 0;
  const newest = findEntry(record, countsAsResult);
  // A first failure has no `inARow`, nor have the failures in records from earlier releases. Then
  // the older entries have to be counted.
  const isEnough = newest?.outcome === 'succeeded' || newest?.inARow !== undefined;
  for (const entry of isEnough ? [newest] : historyOf(record).filter(countsAsResult)) {
    if (entry.outcome === 'succeeded') break;
    if (entry.inARow !== undefined) return count + entry.inARow;
    count++;
  }
  return count;
}

/**
 * The history with one more entry in front. Among failures in a row, the newest entry carries the
 * count and the stack.
 */
export function withEntry(record: JobHistory, added: Entry): JobHistory {
  const { history, past } = record;
  const entry = isForOldTick(record, added) ? { ...added, isOldTick: true } : added;
  const row = joinedWithNewest(record, entry);
  if (row) return packHistory([row, ...history.slice(1)], past);
  if (entry.outcome === 'succeeded' && entry.trigger !== undefined) {
    return packHistory([entry, ...historyOf(record).map((each) => madeUpFor(each, entry.tick))]);
  }
  if (!countsAsResult(entry) || entry.outcome === 'succeeded') {
    return packHistory([entry, ...history], past);
  }
  const before = failuresInARow(record);
  const older = history.map((each) => ({
    ...each,
    inARow: undefined,
    stack: entry.outcome === 'failed' ? undefined : each.stack,
  }));
  return packHistory([before > 0 ? { ...entry, inARow: before + 1 } : entry, ...older], past);
}

/** Whether the entry is that of the tick, or of a row with the tick in it. */
function standsFor({ tick: first, lastTick = first }: Entry, tick: number): boolean {
  return first <= tick && tick <= lastTick;
}

/**
 * The newest entry for the tick. An entry for the tick alone is preferred to any row, since a row
 * can span a time that is not one of its ticks: the time of a trigger, or a tick from before or
 * after a change of the job's times.
 */
export function entryFor(entries: readonly Entry[], tick: number): Entry | undefined {
  const fitting = entries.filter((entry) => standsFor(entry, tick));
  return fitting.find(({ lastTick }) => lastTick === undefined) ?? fitting[0];
}

function madeUpFor(entry: Entry, tick: number): Entry {
  if (entry.outcome === 'succeeded' || !standsFor(entry, tick)) return entry;
  return {
    ...entry,
    madeGood: joinSpans([...(entry.madeGood ?? []), [tick, tick]], MAX_MADE_GOOD),
  };
}

function isForOldTick(record: JobHistory, { trigger, tick }: Entry): boolean {
  const newest = trigger === undefined ? undefined : findEntry(record, countsAsResult);
  return newest !== undefined && tick < (newest.lastTick ?? newest.tick);
}

/** Ticks that were passed over in a row, for one reason, share an entry. */
function joinedWithNewest(record: JobHistory, after: Entry): Entry | undefined {
  const [before] = record.history;
  if (before?.lastTick === undefined || after.lastTick === undefined) return undefined;
  if (before.outcome !== after.outcome || before.error !== after.error) return undefined;
  if (after.tick <= before.lastTick) return undefined;
  // A tick that has waited behind a run gets its entry after the later ticks that the run skipped.
  const liesBetween = ({ tick, lastTick }: Entry): boolean =>
    lastTick !== undefined && before.lastTick! < tick && tick < after.tick;
  if (findEntry(record, liesBetween)) return undefined;
  const ticks = before.ticks && after.ticks && before.ticks + after.ticks;
  return { ...before, lastTick: after.lastTick, ticks };
}

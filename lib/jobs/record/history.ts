/**
 * Each run rewrites its record twice, so only the newest entries stand in `history`. The older ones
 * are packed into `past`, as rows of numbers in which each text is an index.
 */
import type { Entry, RunRecord } from './records';
import { joinSpans } from './spans';

export const HISTORY_LENGTH = 20;
const MAX_REDONE = 8;

const COLUMNS = new Set([
  'tick',
  'outcome',
  'attempt',
  'replica',
  'startedAt',
  'durationMs',
  'error',
]);

/** Of a row, as `packedRowOf` has them. */
const OUTCOME = 1;
const TEXT_COLUMNS = [OUTCOME, 3, 6, 7];

type Row = (number | null)[];
type Stored = Pick<RunRecord, 'history' | 'past'>;

/** Newest first. */
export function historyOf({ history, past }: Stored): Entry[] {
  if (!past) return history;
  try {
    return [...history, ...unpack(past)];
  } catch {
    // Something else wrote it. The rest of the record is still good.
    return history;
  }
}

/** False for ticks that were passed over. */
export function isRun({ startedAt }: Entry): boolean {
  return startedAt !== undefined;
}

/** The newest entry that fits. It unpacks the older ones only if it has to. */
export function findEntry(record: Stored, fits: (entry: Entry) => boolean): Entry | undefined {
  return record.history.find(fits) ?? historyOf(record).find(fits);
}

/** The others say nothing of how the job is now: it was paused, busy, moved, postponed or cancelled, or the tick is an old one. */
export function countsAsResult({ outcome, moved, behind }: Entry): boolean {
  if (moved || behind) return false;
  return outcome !== 'skipped' && outcome !== 'cancelled' && outcome !== 'postponed';
}

/** The entries since the last success that count as results, also those that are no longer kept. */
export function failuresInARow(record: Stored): number {
  let count = 0;
  const newest = findEntry(record, countsAsResult);
  // A first failure has no count, nor have those in old records. Then the rest has to be looked at.
  const isEnough = newest?.outcome === 'succeeded' || newest?.inARow !== undefined;
  for (const entry of isEnough ? [newest] : historyOf(record).filter(countsAsResult)) {
    if (entry.outcome === 'succeeded') break;
    if (entry.inARow !== undefined) return count + entry.inARow;
    count++;
  }
  return count;
}

/** With one more in front. Of the failures in a row, the newest has their count, and their stack. */
export function withEntry(stored: Stored, added: Entry): Stored {
  const { history, past } = stored;
  const entry = isBehind(stored, added) ? { ...added, behind: true } : added;
  const row = history[0] && joined(history[0], entry);
  if (row) return storedHistory([row, ...history.slice(1)], past);
  if (entry.outcome === 'succeeded' && entry.trigger !== undefined) {
    return storedHistory([entry, ...historyOf(stored).map((each) => madeUpFor(each, entry.tick))]);
  }
  if (!countsAsResult(entry) || entry.outcome === 'succeeded') {
    return storedHistory([entry, ...history], past);
  }
  const before = failuresInARow(stored);
  const older = history.map((each) => ({
    ...each,
    inARow: undefined,
    stack: entry.outcome === 'failed' ? undefined : each.stack,
  }));
  return storedHistory([before > 0 ? { ...entry, inARow: before + 1 } : entry, ...older], past);
}

/** Whether the tick is its own, or one of its row. */
function standsFor({ tick: first, lastTick = first }: Entry, tick: number): boolean {
  return first <= tick && tick <= lastTick;
}

/** The newest for the tick. Its own go before any row, whose ends may span a tick of other times or a trigger. */
export function entryFor(entries: readonly Entry[], tick: number): Entry | undefined {
  const fitting = entries.filter((entry) => standsFor(entry, tick));
  return fitting.find(({ lastTick }) => lastTick === undefined) ?? fitting[0];
}

function madeUpFor(entry: Entry, tick: number): Entry {
  if (entry.outcome === 'succeeded' || !standsFor(entry, tick)) return entry;
  return { ...entry, redone: joinSpans([...(entry.redone ?? []), [tick, tick]], MAX_REDONE) };
}

function isBehind(stored: Stored, { trigger, tick }: Entry): boolean {
  const newest = trigger === undefined ? undefined : findEntry(stored, countsAsResult);
  return newest !== undefined && tick < (newest.lastTick ?? newest.tick);
}

/** Ticks that were passed over in a row, for one reason, share an entry. */
function joined(before: Entry, after: Entry): Entry | undefined {
  if (before.lastTick === undefined || after.lastTick === undefined) return undefined;
  if (before.outcome !== after.outcome || before.error !== after.error) return undefined;
  if (after.tick <= before.lastTick) return undefined;
  const ticks = before.ticks && after.ticks && before.ticks + after.ticks;
  return { ...before, lastTick: after.lastTick, ticks };
}

/**
 * `entries` go before those in `past`, which are not unpacked. The newest entry of each outcome stays,
 * so that successes never push out the last failure.
 */
export function storedHistory(entries: Entry[], past?: Stored['past']): Stored {
  const outcomes = new Set<string | undefined>();
  let count = 0;
  const isKept = (outcome: string | undefined): boolean => {
    const isNewest = !outcomes.has(outcome);
    outcomes.add(outcome);
    return count++ < HISTORY_LENGTH || isNewest;
  };
  const kept = entries.filter(({ outcome }) => isKept(outcome));
  const plainCount = Math.max(kept.findIndex(isRun), 0) + 1;
  const texts = [...(past?.texts ?? [])];
  const rows = kept.slice(plainCount).map((entry) => packedRowOf(entry, texts));
  for (const row of rowsOf(past)) if (isKept(texts[row[OUTCOME]!])) rows.push(row);
  return {
    history: kept.slice(0, plainCount),
    past: rows.length > 0 ? pack(rows, texts) : undefined,
  };
}

/** It adds to `texts`. */
function packedRowOf(entry: Entry, texts: string[]): Row {
  const indexOf = (text: string | undefined): number | null =>
    text === undefined ? null : texts.push(text) - 1;
  const { tick, outcome, attempt, replica, startedAt, durationMs, error } = entry;
  const row = [
    tick,
    indexOf(outcome),
    attempt ?? null,
    indexOf(replica),
    startedAt === undefined ? null : startedAt - tick,
    durationMs ?? null,
    indexOf(error),
    indexOf(otherFieldsOf(entry)),
  ];
  while (row.at(-1) === null) row.pop();
  return row;
}

/** Each tick becomes its distance from the one before, and each text that is in use stands once. */
function pack(rows: Row[], allTexts: string[]): Stored['past'] {
  const texts: string[] = [];
  const indexes: number[] = [];
  const indexOf = (text: string): number =>
    texts.includes(text) ? texts.indexOf(text) : texts.push(text) - 1;
  let laterTick = 0;
  for (const row of rows) {
    const tick = row[0]!;
    row[0] = laterTick - tick;
    laterTick = tick;
    for (const column of TEXT_COLUMNS) {
      const old = row[column];
      if (typeof old === 'number') row[column] = indexes[old] ??= indexOf(allTexts[old] ?? '');
    }
  }
  return { texts, rows: JSON.stringify(rows) };
}

/** With their ticks. None if something else wrote them, since the rest of the record is still good. */
function rowsOf(past: Stored['past']): Row[] {
  try {
    const rows = past ? (JSON.parse(past.rows) as Row[]) : [];
    let tick = 0;
    for (const row of rows) {
      row[0] = tick -= row[0]!;
      if (!Number.isFinite(tick) || past!.texts[row[OUTCOME]!] === undefined) return [];
    }
    return Array.isArray(rows) ? rows : [];
  } catch {
    return [];
  }
}

function otherFieldsOf(entry: Entry): string | undefined {
  let others: object | undefined;
  for (const field in entry) {
    if (!COLUMNS.has(field) && entry[field] !== undefined) {
      others = { ...others, [field]: entry[field] };
    }
  }
  return others && JSON.stringify(others);
}

function unpack(past: NonNullable<Stored['past']>): Entry[] {
  const { texts } = past;
  const textAt = (index?: number | null): string | undefined =>
    typeof index === 'number' ? texts[index] : undefined;
  return rowsOf(past).map((row) => {
    const [tick, outcome, attempt, replica, lateMs, durationMs, error, others] = row;
    const entry: Entry = {
      tick: tick!,
      outcome: texts[outcome!] as Entry['outcome'],
      attempt: attempt ?? undefined,
      replica: textAt(replica),
      startedAt: typeof lateMs === 'number' ? tick! + lateMs : undefined,
      durationMs: durationMs ?? undefined,
      error: textAt(error),
    };
    return typeof others === 'number'
      ? { ...entry, ...(JSON.parse(texts[others]!) as object) }
      : entry;
  });
}

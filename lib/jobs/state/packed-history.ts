/**
 * Each run rewrites its record twice, so only the newest entries stand in `history`. The older ones
 * are packed into `past`, as rows of numbers in which each text is an index.
 */
import { type Entry, isRun } from './entry';
import type { Span } from './spans';

export interface JobHistory {
  /** Newest first. */
  readonly history: readonly Entry[];
  readonly past: { readonly texts: readonly string[]; readonly rows: string } | undefined;
}

export const HISTORY_LENGTH = 20;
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

/** Two fields of an entry are stored under other names. */
type StoredEntry = Entry & { readonly behind?: boolean; readonly redone?: readonly Span[] };

export function toStoredEntry(entry: Entry): StoredEntry {
  if ((entry.isOldTick ?? entry.madeGood) === undefined) return entry;
  const { isOldTick, madeGood, ...rest } = entry;
  return { ...rest, behind: isOldTick, redone: madeGood };
}

export function fromStoredEntry(stored: StoredEntry): Entry {
  if ((stored.behind ?? stored.redone) === undefined) return stored;
  const { behind, redone, ...rest } = stored;
  return { ...rest, isOldTick: behind, madeGood: redone };
}

/** Newest first. */
export function historyOf({ history, past }: JobHistory): readonly Entry[] {
  if (!past) return history;
  try {
    return [...history, ...unpack(past)];
  } catch {
    // Something else wrote it. The rest of the record is still good.
    return history;
  }
}

/**
 * `entries` go before those in `past`, which are not unpacked. The newest entry of each outcome stays,
 * so that successes never push out the last failure.
 */
export function packHistory(entries: readonly Entry[], past?: JobHistory['past']): JobHistory {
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
    indexOf(otherFieldsOf(toStoredEntry(entry))),
  ];
  while (row.at(-1) === null) row.pop();
  return row;
}

/** Each tick becomes its distance from the one before, and each text that is in use stands once. */
function pack(rows: Row[], allTexts: string[]): JobHistory['past'] {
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
function rowsOf(past: JobHistory['past']): Row[] {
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
    const value = entry[field as keyof Entry];
    if (!COLUMNS.has(field) && value !== undefined) others = { ...others, [field]: value };
  }
  return others && JSON.stringify(others);
}

function unpack(past: NonNullable<JobHistory['past']>): Entry[] {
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
      ? fromStoredEntry({ ...entry, ...(JSON.parse(texts[others]!) as object) })
      : entry;
  });
}

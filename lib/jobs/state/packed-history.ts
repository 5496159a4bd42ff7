/**
 * Each run rewrites its record twice, so only the newest entries are kept as objects in `history`.
 * The older entries are packed into `past` as rows of numbers, in which a text is replaced by its
 * index in `texts`.
 */
import { type Entry, isRun } from './entry';
import type { Span } from './spans';

export interface JobHistory {
  /** Newest first. */
  readonly history: readonly Entry[];
  readonly past: Past | undefined;
}

/**
 * `rows` is JSON, with the newest row first. A row's first cell is the tick of the row above less
 * the row's own tick. For the top row, the tick above counts as 0.
 */
export interface Past {
  readonly texts: readonly string[];
  readonly rows: string;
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

/** Indices of cells in a row, in the order in which `packEntry` writes the cells. */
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

const CELL = String.raw`(?:-?\d+(?:\.\d+)?|null)`;
const ROW = String.raw`\[${CELL}(?:,${CELL})+\]`;
const ROWS = new RegExp(String.raw`^\[${ROW}(?:,${ROW})*\]$`);

/**
 * Undefined if the rows are malformed, as when another program wrote them. The rest of the record
 * is still good.
 */
export function fromStoredPast(stored: Past | undefined): Past | undefined {
  return stored && ROWS.test(stored.rows) ? stored : undefined;
}

/**
 * `past` as JSON. The text is put together by hand, since `rows` needs no escapes and
 * `JSON.stringify` would look at each of its characters.
 */
export function pastText({ texts, rows }: Past): string {
  return `{"texts":${JSON.stringify(texts)},"rows":"${rows}"}`;
}

/** False for most records, whose history then need not be unpacked. */
export function mayHaveOutcome({ history, past }: JobHistory, outcome: Entry['outcome']): boolean {
  return history.some((entry) => entry.outcome === outcome) || !!past?.texts.includes(outcome);
}

/**
 * Caches the `past` that was unpacked last, since one step or one verdict asks for the same history
 * several times.
 */
let unpacked: { readonly past: Past; readonly entries: readonly Entry[] } | undefined;

/** Newest first. */
export function historyOf({ history, past }: JobHistory): readonly Entry[] {
  if (!past) return history;
  try {
    if (unpacked?.past !== past) unpacked = { past, entries: unpack(past) };
    return [...history, ...unpacked.entries];
  } catch {
    // Another program wrote `past`. The rest of the record is still good.
    return history;
  }
}

/**
 * Packs `entries`, which are newer than the entries in `past`, and trims the history. The newest
 * entry of each outcome stays, so that successes never push out the last failure.
 */
export function packHistory(entries: readonly Entry[], past?: Past): JobHistory {
  const shifted = past && shift(entries, past);
  if (shifted) return { history: [entries[0]!], past: shifted };

  const outcomes = new Set<string>();
  const kept = historyOf({ history: entries, past }).filter(({ outcome }, index) => {
    const isNewest = !outcomes.has(outcome);
    outcomes.add(outcome);
    return index < HISTORY_LENGTH || isNewest;
  });
  const plainCount = Math.max(kept.findIndex(isRun), 0) + 1;
  const older = kept.slice(plainCount);
  const texts: string[] = [];
  const rows = older.map((entry, index) => packEntry(entry, older[index - 1]?.tick ?? 0, texts));
  return {
    history: kept.slice(0, plainCount),
    past: rows.length > 0 ? { texts, rows: JSON.stringify(rows) } : undefined,
  };
}

/**
 * The fast path for the usual case, in which a run follows a run: one row is put in front, and the
 * oldest row is taken off. The rows between are not parsed, here or in `pastText`, which takes a
 * tenth off the time of a short run.
 *
 * It gives undefined, for a full repack, if the oldest row may be the last to use one of its texts.
 * It also does so if a still older row, which was kept as the newest of its outcome, has the
 * outcome of the new run.
 */
function shift(entries: readonly Entry[], past: Past): Past | undefined {
  const [newest, former] = entries;
  if (entries.length !== 2 || !isRun(newest!)) return undefined;
  const texts = [...past.texts];
  const added = packEntry(former!, 0, texts);
  const rows = past.rows.slice(2, -2).split('],[');
  const cellsOf = (row: string): Row => JSON.parse(`[${row}]`) as Row;
  const withGap = (row: string, moreMs: number): string =>
    `${Number.parseFloat(row) + moreMs}${row.slice(row.indexOf(','))}`;

  const oldestAt = HISTORY_LENGTH - entries.length;
  if (rows.length > oldestAt) {
    const [neighbour, oldest, ...beyond] = rows.slice(oldestAt - 1).map(cellsOf);
    const isStillUsed = (column: number): boolean =>
      [neighbour![column], added[column], null].includes(oldest![column] ?? null);
    const isReplaced = (row: Row): boolean => texts[row[OUTCOME]!] === newest!.outcome;
    if (!TEXT_COLUMNS.every(isStillUsed) || beyond.some(isReplaced)) return undefined;
    rows.splice(oldestAt, 1);
    if (beyond.length > 0) rows[oldestAt] = withGap(rows[oldestAt]!, oldest![0]!);
  }
  rows[0] = withGap(rows[0]!, former!.tick);
  return { texts, rows: `[${JSON.stringify(added)},[${rows.join('],[')}]]` };
}

/** Packs one entry, and appends to `texts` each of the entry's texts that is not there yet. */
function packEntry(entry: Entry, laterTick: number, texts: string[]): Row {
  const indexOf = (text: string | undefined): number | null => {
    if (text === undefined) return null;
    return texts.includes(text) ? texts.indexOf(text) : texts.push(text) - 1;
  };
  const { tick, outcome, attempt, replica, startedAt, durationMs, error } = entry;
  const row = [
    laterTick - tick,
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

function otherFieldsOf(entry: Entry): string | undefined {
  let others: object | undefined;
  for (const field in entry) {
    const value = entry[field as keyof Entry];
    if (!COLUMNS.has(field) && value !== undefined) others = { ...others, [field]: value };
  }
  return others && JSON.stringify(others);
}

function unpack({ texts, rows }: Past): Entry[] {
  const textAt = (index?: number | null): string | undefined =>
    typeof index === 'number' ? texts[index] : undefined;
  let tick = 0;
  return (JSON.parse(rows) as Row[]).map((row) => {
    const [gapMs, outcome, attempt, replica, lateMs, durationMs, error, others] = row;
    tick -= gapMs!;
    if (!Number.isFinite(tick) || textAt(outcome) === undefined) throw new TypeError('No row.');
    const entry: Entry = {
      tick,
      outcome: textAt(outcome) as Entry['outcome'],
      attempt: attempt ?? undefined,
      replica: textAt(replica),
      startedAt: typeof lateMs === 'number' ? tick + lateMs : undefined,
      durationMs: durationMs ?? undefined,
      error: textAt(error),
    };
    return typeof others === 'number'
      ? fromStoredEntry({ ...entry, ...(JSON.parse(texts[others]!) as object) })
      : entry;
  });
}

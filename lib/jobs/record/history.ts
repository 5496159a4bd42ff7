/**
 * Each run rewrites its record twice, so only the newest entries stand in `history`. The older ones
 * are packed into `past`, as rows of numbers in which each text is an index.
 */
import type { Entry, RunRecord } from './records';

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

/** The others say nothing either way: the job was paused, busy, moved, or stopped by an operator. */
export function countsAsResult({ outcome, moved }: Entry): boolean {
  return !moved && outcome !== 'skipped' && outcome !== 'cancelled';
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

/** `entries` with one more in front. Of the failures in a row, only the newest has their count, and only the last failure its stack. */
export function withEntry(entries: Entry[], entry: Entry): Entry[] {
  const row = entries[0] && joined(entries[0], entry);
  if (row) return [row, ...entries.slice(1)];
  if (entry.outcome === 'failed')
    entries = entries.map((each) => (each.stack ? { ...each, stack: undefined } : each));
  const isFailure = countsAsResult(entry) && entry.outcome !== 'succeeded';
  const before = isFailure ? failuresInARow({ history: entries }) : 0;
  if (before === 0) return [entry, ...entries];
  const older = entries.map((each) => (each.inARow ? { ...each, inARow: undefined } : each));
  return [{ ...entry, inARow: before + 1 }, ...older];
}

/** Ticks that were passed over in a row, for one reason, share an entry. */
function joined(before: Entry, after: Entry): Entry | undefined {
  if (before.lastTick === undefined || after.lastTick === undefined) return undefined;
  if (before.outcome !== after.outcome || before.error !== after.error) return undefined;
  if (after.tick <= before.lastTick) return undefined;
  const ticks = before.ticks && after.ticks && before.ticks + after.ticks;
  return { ...before, lastTick: after.lastTick, ticks };
}

/** The newest entry of each outcome stays, so that successes never push out the last failure. */
export function storedHistory(entries: Entry[]): Stored {
  const kept = entries.filter(
    (entry, index) =>
      index < HISTORY_LENGTH || entries.find(({ outcome }) => outcome === entry.outcome) === entry,
  );
  const lastRun = kept.findIndex(isRun);
  const plainCount = Math.max(lastRun, 0) + 1;
  const past = kept.length > plainCount ? pack(kept.slice(plainCount)) : undefined;
  return { history: kept.slice(0, plainCount), past };
}

function pack(entries: Entry[]): Stored['past'] {
  const texts: string[] = [];
  const indexOf = (text: string | undefined): number | null => {
    if (text === undefined) return null;
    return texts.includes(text) ? texts.indexOf(text) : texts.push(text) - 1;
  };
  const rows = entries.map((entry, index): Row => {
    const { tick, outcome, attempt, replica, startedAt, durationMs, error } = entry;
    const row = [
      (index > 0 ? entries[index - 1]!.tick : 0) - tick,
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
  });
  return { texts, rows: JSON.stringify(rows) };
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

function unpack({ texts, rows }: NonNullable<Stored['past']>): Entry[] {
  const textAt = (index?: number | null): string | undefined =>
    typeof index === 'number' ? texts[index] : undefined;
  let tick = 0;
  return (JSON.parse(rows) as Row[]).map((row) => {
    const [earlierMs, outcome, attempt, replica, lateMs, durationMs, error, others] = row;
    tick -= earlierMs!;
    if (!Number.isFinite(tick) || texts[outcome!] === undefined) throw new Error('Not a row.');
    const entry: Entry = {
      tick,
      outcome: texts[outcome!] as Entry['outcome'],
      attempt: attempt ?? undefined,
      replica: textAt(replica),
      startedAt: typeof lateMs === 'number' ? tick + lateMs : undefined,
      durationMs: durationMs ?? undefined,
      error: textAt(error),
    };
    return typeof others === 'number'
      ? { ...entry, ...(JSON.parse(texts[others]!) as object) }
      : entry;
  });
}

import { storedError } from '../../support/errors';
import { withEntry } from './history';
import { withProgress } from './progress';
import { type Attempt, type Entry, type JobRecord, type RunRecord } from './records';
import type { Schedule } from '../time/schedule';

export type Unrun = 'skipped' | 'missed' | 'cancelled';

/** The next version of a record, and the entries that it adds, to be reported once it is stored. */
export class Draft<T extends RunRecord> {
  readonly added: Entry[] = [];
  changed = false;

  constructor(public record: T) {}

  set(fields: Partial<T>): void {
    // The record that it began with is shared, so it is copied once.
    this.record = Object.assign(
      this.changed ? this.record : Object.assign({}, this.record),
      fields,
    );
    this.changed = true;
  }

  add(entry: Entry): void {
    const short = entry.error ? { ...entry, error: storedError(entry.error) } : entry;
    this.added.push(short);
    this.set(withEntry(this.record, short) as Partial<T>);
  }

  /** Records an attempt that was due and will not be made. */
  drop(attempt: Attempt, outcome: Unrun, reason: string): void {
    const { tick, trigger } = attempt;
    const isFirst = attempt.attempt === 1;
    // A tick that never started is one more of a row.
    const fields =
      isFirst && trigger === undefined
        ? { tick, lastTick: tick, ticks: 1 }
        : { tick, attempt: attempt.attempt, trigger };
    this.add({ ...fields, outcome, error: reason });
    if (isFirst && this.record.unfinished?.some((each) => each.tick === tick)) return;
    this.set(withProgress(this.record, attempt) as Partial<T>);
  }

  dropPending(outcome: Unrun, reason: string): void {
    this.drop(this.record.pending!, outcome, reason);
    this.set({ pending: undefined } as Partial<T>);
  }
}

/** Accounts for the ticks up to `untilMs` without running them. */
export function recordUnrun(
  draft: Draft<JobRecord>,
  schedule: Schedule,
  untilMs: number,
  outcome: Unrun,
  reason: string,
): void {
  const row = rowOf(schedule, draft.record.through, untilMs);
  if (!row) return;
  draft.add({ ...row, outcome, error: reason });
  draft.set({ through: row.lastTick });
}

/** The ticks in (afterMs, untilMs], if there are any. */
export function rowOf(
  schedule: Schedule,
  afterMs: number,
  untilMs: number,
): { tick: number; lastTick: number; ticks?: number } | undefined {
  const lastTick = schedule.last(afterMs, untilMs);
  if (lastTick === undefined) return undefined;
  return { tick: schedule.next(afterMs), lastTick, ticks: schedule.count(afterMs, lastTick) };
}

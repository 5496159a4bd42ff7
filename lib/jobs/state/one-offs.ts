/**
 * What a record remembers of the one-offs that have begun under its name, so that none runs twice.
 */
import { addEntry } from './outcomes';
import { type Draft, isPlainTick, type JobRecord, oneOffTimeOf } from './record';
import { covers } from './spans';

export const MAX_PAST_ONE_OFFS = 16;

/** Whether the schedule is a one-off for that very time. */
export function isStoredFor(record: JobRecord, time: number): boolean {
  return !record.isRemoved && oneOffTimeOf(record) === time;
}

/** The times at which the schedule has begun as a one-off, its present time included. */
export function pastOneOffsOf(record: JobRecord): readonly number[] {
  const { pastOneOffs, started, owed, isRemoved } = record;
  const time = oneOffTimeOf(record);
  if (isRemoved || time === undefined || pastOneOffs.includes(time)) return pastOneOffs;
  const isHandedBack = owed.some((attempt) => attempt.tick === time && isPlainTick(attempt));
  return covers(started, time) && !isHandedBack
    ? newestOneOffs([...pastOneOffs, time])
    : pastOneOffs;
}

export function newestOneOffs(times: readonly number[]): number[] {
  return [...new Set(times)].toSorted((a, b) => a - b).slice(-MAX_PAST_ONE_OFFS);
}

/**
 * A one-off that was interrupted and then removed does not run when it is stored again. This puts
 * the interruption back into the history, so that users see why.
 */
export function showInterruption(draft: Draft): void {
  const tick = draft.interruptedOneOffs.find((time) => isStoredFor(draft, time));
  if (tick === undefined) return;
  draft.interruptedOneOffs = draft.interruptedOneOffs.filter((time) => time !== tick);
  addEntry(draft, {
    tick,
    attempt: 1,
    outcome: 'interrupted',
    error: 'it was interrupted before it was removed',
  });
}

/**
 * When the znode of a stored schedule that has nothing left to do may be deleted.
 *
 * Invariant: the record of a finished one-off stays until its tick is a day past, or until
 * `clearedThrough` on the `schedules` znode has reached that tick. So storing the one-off again
 * never runs it again.
 */
import { DAY_MS } from '../../support/clock';
import type { Reading } from '../../zookeeper/record-node';
import { ABOUT_NOW_MS, lastRecurrenceOf } from './definition';
import { isStoredFor, MAX_PAST_ONE_OFFS } from './one-offs';
import { type JobRecord, oneOffTimeOf } from './record';

const MINUTE_MS = 60_000;
/**
 * How long the znode of a removed schedule stays. Versions start again in a new znode, so the old
 * znode has to stay until no late write to it can be on its way.
 */
const REMOVED_FOR_MS = 10 * MINUTE_MS;

/**
 * A one-off is not cleared away to make room until this long after its tick. So `clearedThrough`
 * stays in the past, and a one-off for "now" is never refused as too old.
 */
export const REMEMBERED_FOR_MS = 10 * MINUTE_MS;

/** Whether the schedule has no work left. A znode that has no record yet counts as finished. */
export function isFinished(record: JobRecord | undefined): boolean {
  if (!record) return true;
  if (record.run || record.owed.length > 0) return false;
  const { schedule } = record.definition;
  return record.isRemoved || (hasLastTick(record) && schedule?.next(record.through) === Infinity);
}

/** The schedule's handler. Undefined if the schedule has finished, and so has given up its name. */
export function activeHandlerOf(record: JobRecord | undefined): string | undefined {
  return isFinished(record) ? undefined : record?.definition.handler;
}

/** The latest time of a one-off that the record keeps from running again. */
export function lastTimeOf(record: JobRecord | undefined): number {
  const own = record && !record.isRemoved ? oneOffTimeOf(record) : undefined;
  return Math.max(own ?? -Infinity, record?.pastOneOffs.at(-1) ?? -Infinity);
}

/**
 * Whether a removed schedule has ticks that could run twice if the schedule were stored anew
 * without this record.
 */
export function hasTicksToKeep(record: JobRecord, nowMs: number): boolean {
  return record.pastOneOffs.length > 0 || repeatableUntilMs(record) > nowMs;
}

/**
 * When the schedule's znode is to be deleted, on the server's clock. Until then a one-off's history
 * can be read.
 */
export function expiresAtMs(record: JobRecord | undefined, writtenAtMs: number): number {
  if (!isFinished(record)) return Infinity;
  const hasSucceeded = record?.history[0]?.outcome === 'succeeded';
  const keptMs = !record || record.isRemoved ? REMOVED_FOR_MS : (hasSucceeded ? 1 : 7) * DAY_MS;
  return Math.max(writtenAtMs + keptMs, lastTimeOf(record) + DAY_MS + 1, repeatableUntilMs(record));
}

/** Whether a one-off at this time may have run under the name, with no record left to say so. */
export function mayHaveRun(
  time: number,
  record: JobRecord | undefined,
  group: { readonly serverMs: number; readonly clearedThrough: number },
): boolean {
  if (record && isStoredFor(record, time)) return false;
  const { pastOneOffs = [] } = record ?? {};
  if (pastOneOffs.includes(time)) return false;
  if (pastOneOffs.length >= MAX_PAST_ONE_OFFS && time < pastOneOffs[0]!) return true;
  // This holds even if there is a record, since the name may have been cleared away and stored
  // anew.
  return time < group.serverMs - DAY_MS || time <= group.clearedThrough;
}

/**
 * The earliest time at which the znode may be deleted to make room, provided that the schedule has
 * finished by then.
 */
export function clearableAtMs({ kind, record, stat }: Reading<JobRecord>): number {
  // Whoever has created the empty znode may be about to write a record into it.
  if (kind === 'empty') return expiresAtMs(undefined, stat.mtimeMs);
  if (!record || !(record.isRemoved || hasLastTick(record))) return Infinity;
  return Math.max(lastTimeOf(record) + REMEMBERED_FOR_MS, repeatableUntilMs(record));
}

function hasLastTick(record: JobRecord): boolean {
  return (oneOffTimeOf(record) ?? record.definition.times.endAt) !== undefined;
}

/**
 * The time until which storing the schedule anew with a `startAt` could make one of its past ticks
 * owed again.
 */
function repeatableUntilMs(record: JobRecord | undefined): number {
  if (!record) return -Infinity;
  const endAt = record.isRemoved ? undefined : record.definition.times.endAt;
  return Math.max(endAt ?? -Infinity, lastRecurrenceOf(record) ?? -Infinity) + 2 * ABOUT_NOW_MS;
}

/**
 * The end of a stored schedule that has nothing left to do.
 *
 * Invariant: a one-off that has finished is known by its record until it is a day past, or until
 * the mark on `schedules` has passed it. So storing it again never runs it again.
 */
import { DAY_MS } from '../../support/clock';
import type { Reading } from '../../zookeeper/record-node';
import { ABOUT_NOW_MS, lastRecurrenceOf } from './definition';
import { type JobRecord, oneOffTimeOf } from './record';
import { MAX_PAST_ONE_OFFS } from './steering';

const MINUTE_MS = 60_000;
/** Versions start again in a new znode, so an old one stays until no late write can be on its way. */
const REMOVED_FOR_MS = 10 * MINUTE_MS;

/** A one-off makes no room within this time of its tick, so that "now" is never too old to be stored. */
export const REMEMBERED_FOR_MS = 10 * MINUTE_MS;

/** False while it has work. A znode with no record yet has none. */
export function isFinished(record: JobRecord | undefined): boolean {
  if (!record) return true;
  if (record.run || record.owed.length > 0) return false;
  const { schedule } = record.definition;
  return record.isRemoved || (hasEnd(record) && schedule?.next(record.through) === Infinity);
}

/** Undefined for one that has finished, and so has no claim on its name. */
export function activeHandlerOf(record: JobRecord | undefined): string | undefined {
  return isFinished(record) ? undefined : record?.definition.handler;
}

/** The latest time of a one-off that the record keeps from running again. */
export function lastTimeOf(record: JobRecord | undefined): number {
  const own = record && !record.isRemoved ? oneOffTimeOf(record) : undefined;
  return Math.max(own ?? -Infinity, record?.pastOneOffs.at(-1) ?? -Infinity);
}

/** Whether a removed schedule has ticks that storing it anew could repeat. */
export function hasTicksToKeep(record: JobRecord, nowMs: number): boolean {
  return record.pastOneOffs.length > 0 || repeatableUntilMs(record) > nowMs;
}

/** On the server's clock. Until then a one-off's history can be read. */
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
  if (record && !record.isRemoved && oneOffTimeOf(record) === time) return false;
  const { pastOneOffs = [] } = record ?? {};
  if (pastOneOffs.includes(time)) return false;
  if (pastOneOffs.length >= MAX_PAST_ONE_OFFS && time < pastOneOffs[0]!) return true;
  // Also if the name is known, since it may have been cleared away and stored anew.
  return time < group.serverMs - DAY_MS || time <= group.clearedThrough;
}

/** The earliest time at which the znode can make room, if it has finished by then. */
export function clearableAtMs({ kind, record, stat }: Reading<JobRecord>): number {
  // Its maker may be about to write it.
  if (kind === 'empty') return expiresAtMs(undefined, stat.mtimeMs);
  if (!record || !(record.isRemoved || hasEnd(record))) return Infinity;
  return Math.max(lastTimeOf(record) + REMEMBERED_FOR_MS, repeatableUntilMs(record));
}

function hasEnd(record: JobRecord): boolean {
  return (oneOffTimeOf(record) ?? record.definition.times.endAt) !== undefined;
}

/** Until then, storing the schedule anew with a `startAt` could owe one of its ticks again. */
function repeatableUntilMs(record: JobRecord | undefined): number {
  if (!record) return -Infinity;
  const endAt = record.isRemoved ? undefined : record.definition.times.endAt;
  return Math.max(endAt ?? -Infinity, lastRecurrenceOf(record) ?? -Infinity) + 2 * ABOUT_NOW_MS;
}

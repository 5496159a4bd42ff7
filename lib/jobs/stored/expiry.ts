/**
 * The end of a stored schedule that has nothing left to do.
 *
 * Invariant: a one-off that has finished is known by its record until it is a day past, or until
 * the mark on `schedules` has passed it. So storing it again never runs it again.
 */
import * as v from 'valibot';
import { DAY_MS } from '../../support/clock';
import type { Stat } from '../../zookeeper/protocol';
import type { Reading } from '../../zookeeper/record-node';
import { MAX_SPENT } from '../record/edits';
import { type JobRecord, oneOffTimeOf, waitingTriggersOf } from '../record/records';
import { tryParse } from '../time/schedule';

const MINUTE_MS = 60_000;
/** Versions start again in a new znode, so an old one stays until no late write can be on its way. */
const REMOVED_FOR_MS = 10 * MINUTE_MS;

/** A one-off makes no room within this time of its tick, so that "now" is never too old to be stored. */
export const REMEMBERED_FOR_MS = 10 * MINUTE_MS;
/** A `startAt` that is no further past gives a first run at once. */
export const ABOUT_NOW_MS = MINUTE_MS;

/** What the parent of all schedules holds. */
export const SchedulesRecord = v.looseObject({
  /** The latest time of a one-off that had to make room. */
  clearedThrough: v.optional(v.number()),
  /** Where the last backups that were imported came from. */
  origins: v.optional(v.array(v.string())),
});

/** False while it has work. A znode with no record yet has none. */
export function isFinished(record: JobRecord | undefined): boolean {
  if (!record || record.removed) return !record?.claim;
  const { through, claim, pending } = record;
  const isPast =
    record.schedule.endAt === undefined
      ? through >= (oneOffTimeOf(record) ?? Infinity)
      : tryParse(record.schedule)?.next(through) === Infinity;
  return isPast && !claim && !pending && waitingTriggersOf(record).length === 0;
}

/** Undefined for one that has finished, and so has no claim on its name. */
export function activeHandlerOf(record: JobRecord | undefined): string | undefined {
  return isFinished(record) ? undefined : record?.handler;
}

/** The latest time that a finished schedule keeps from running again. */
export function lastTimeOf(record: JobRecord | undefined): number {
  const own = record && !record.removed ? oneOffTimeOf(record) : undefined;
  return Math.max(own ?? -Infinity, record?.spent?.at(-1) ?? -Infinity);
}

/** The last tick that it has started while it recurred. */
export function lastRecurrenceOf(record: JobRecord | undefined): number | undefined {
  return typeof record?.schedule.time === 'string'
    ? record.started.at(-1)?.[1]
    : record?.recurredAt;
}

/** From then on, storing it anew with a `startAt` would owe none of its ticks. */
function endOf(record: JobRecord | undefined): number {
  const endAt = record?.removed ? undefined : record?.schedule.endAt;
  return Math.max(endAt ?? -Infinity, lastRecurrenceOf(record) ?? -Infinity) + 2 * ABOUT_NOW_MS;
}

/** Whether a removed schedule has ticks that storing it anew could repeat. */
export function hasTicksToKeep(record: JobRecord, nowMs: number): boolean {
  return record.spent !== undefined || endOf(record) > nowMs;
}

/** On the server's clock. Until then a one-off's history can be read. */
export function expiresAtMs(record: JobRecord | undefined, { mtimeMs }: Stat): number {
  if (!isFinished(record)) return Infinity;
  const hasSucceeded = record?.history[0]?.outcome === 'succeeded';
  const keptMs = !record || record.removed ? REMOVED_FOR_MS : (hasSucceeded ? 1 : 7) * DAY_MS;
  return Math.max(mtimeMs + keptMs, lastTimeOf(record) + DAY_MS + 1, endOf(record));
}

/** Whether a one-off at this time may have run under the name, with no record left to say so. */
export function mayHaveRun(
  time: number,
  record: JobRecord | undefined,
  group: { readonly serverMs: number; readonly clearedThrough: number },
): boolean {
  if (record && !record.removed && record.schedule.time === time) return false;
  const { spent = [] } = record ?? {};
  if (spent.includes(time)) return false;
  if (spent.length >= MAX_SPENT && time < spent[0]!) return true;
  // Also if the name is known, since it may have been cleared away and stored anew.
  return time < group.serverMs - DAY_MS || time <= group.clearedThrough;
}

/** The earliest time at which the znode can make room, if it has finished by then. */
export function clearableAtMs({ kind, record, stat }: Reading<JobRecord>): number {
  // Its maker may be about to write it.
  if (kind === 'empty') return expiresAtMs(undefined, stat);
  const mayEnd =
    record && (record.removed ?? oneOffTimeOf(record) ?? record.schedule.endAt) !== undefined;
  return mayEnd ? Math.max(lastTimeOf(record) + REMEMBERED_FOR_MS, endOf(record)) : Infinity;
}

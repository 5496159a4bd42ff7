/** Turns the times that users write into a `Schedule`, or refuses them with the cause. */
import { isDate } from 'node:util/types';
import { DateTime, FixedOffsetZone, Info, SystemZone } from 'luxon';
import { InvalidRequestError } from '../../support/call-errors';
import { messageOf } from '../../support/errors';
import { printable } from '../../support/text';
import { milliseconds, parseOptions, show, unquoted } from '../../support/validation';
import { MAX_WAIT_MS } from '../limits';
import { MIN_INTERVAL_MS, Schedule } from './schedule';

export const MAX_CRON_LENGTH = 1000;
export const EVERY_MS = milliseconds(MIN_INTERVAL_MS, MAX_WAIT_MS);

/** An item of a cron expression that is an `H`, alone or with a range, a step or a position. */
const RANDOM_VALUE = /(^|[ ,])h(?![a-z])/i;

/** An interval, which `scheduleOf` accepts in place of a cron expression. */
export class Interval {
  constructor(readonly everyMs: unknown) {}
}

export interface ParsedSchedule {
  readonly schedule: Schedule;
  /** False if no zone was given, so that the schedule has this host's zone. */
  readonly zoneIsPinned: boolean;
}

/** A date that never comes, such as 30 February, is a mistake unless the job is off anyway. */
export function assertTicks(
  subject: string,
  { schedule, enabled }: { schedule: Schedule; enabled: boolean },
  field = 'cronTime',
): void {
  const { time } = schedule.source;
  if (!enabled || typeof time === 'number' || schedule.next(Date.now()) < Infinity) return;
  throw new InvalidRequestError(
    field,
    `${subject}: the schedule ${show(time)} is not valid (that date never comes).`,
  );
}

export function scheduleOf(
  subject: string,
  cronTime: unknown,
  { timeZone, utcOffset }: { timeZone?: string; utcOffset?: number },
  field = 'cronTime',
): ParsedSchedule {
  if (timeZone !== undefined && utcOffset !== undefined) {
    throw new InvalidRequestError(
      'utcOffset',
      `${subject}: give "timeZone" or "utcOffset", not both.`,
    );
  }
  if (cronTime instanceof Interval) {
    const { everyMs } = parseOptions(subject, { everyMs: EVERY_MS }, { everyMs: cronTime.everyMs });
    if (everyMs === undefined) {
      throw new InvalidRequestError('everyMs', `${subject}: "everyMs" is missing.`);
    }
    return {
      schedule: Schedule.of({ time: `every ${everyMs} ms`, zone: 'UTC' }),
      zoneIsPinned: true,
    };
  }
  const pinned = utcOffset === undefined ? timeZone : FixedOffsetZone.instance(utcOffset).name;
  try {
    const isInstant = isDate(cronTime) || DateTime.isDateTime(cronTime);
    const time =
      typeof cronTime === 'string'
        ? unquoted(cronTime)
            .split(/\s+/)
            .join(' ')
            .replace(/^every \d+ ms$/i, (all) => all.toLowerCase())
        : Number(isInstant ? cronTime : NaN);
    if (Number.isNaN(time)) throw new Error('give a cron expression or a Date');
    if (String(time).length > MAX_CRON_LENGTH) {
      throw new Error(`the limit is ${MAX_CRON_LENGTH} characters`);
    }
    const zone = pinned ?? (typeof time === 'number' ? 'UTC' : hostZone());
    if (typeof time === 'string') refuseForeignSyntax(time);
    const schedule = Schedule.of({ time, zone });
    if (schedule.everyMs! > MAX_WAIT_MS) throw new Error('an interval has 366 days at most');
    return { schedule, zoneIsPinned: pinned !== undefined || typeof time === 'number' };
  } catch (error) {
    const isZoneKnown = pinned === undefined || Info.normalizeZone(pinned).isValid;
    const cause = printable(messageOf(error).split('\n')[0] ?? '');
    throw new InvalidRequestError(
      isZoneKnown ? field : 'timeZone',
      `${subject}: the schedule ${show(cronTime)} is not valid (${cause}).`,
      { cause: error },
    );
  }
}

/**
 * Refuses syntax that other schedulers accept, and that would mean something else here. Schedules
 * that are already stored do not go through this check.
 */
function refuseForeignSyntax(expression: string): void {
  const [day = '', , weekday = ''] = expression.split(' ').slice(-3);
  if (RANDOM_VALUE.test(expression)) throw new Error('H, for a random value, is not supported');
  if (/[\dl]w/i.test(day)) throw new Error('W, for the nearest weekday, is not supported');
  if (day === '?' && /(?<![#/\d])\d/.test(weekday)) {
    throw new Error(
      "the schedulers that write ? disagree on a weekday's number, so write its name, as in MON-FRI",
    );
  }
}

let lastHostZone: { readonly tz: string | undefined; readonly name: string } | undefined;

/**
 * The host's time zone. It is cached, since asking the system takes as long as all the rest of
 * defining a job.
 */
export function hostZone(): string {
  const tz = process.env.TZ;
  if (!lastHostZone || lastHostZone.tz !== tz) {
    // A TZ that names no zone leaves Node on UTC.
    const name = SystemZone.instance.name as string | undefined;
    lastHostZone = { tz, name: name && name !== 'Etc/Unknown' ? name : 'UTC' };
  }
  return lastHostZone.name;
}

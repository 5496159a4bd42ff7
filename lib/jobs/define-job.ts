import { isDate } from 'node:util/types';
import { DateTime, FixedOffsetZone, SystemZone } from 'luxon';
import * as v from 'valibot';
import { keyOf } from '../group/placement';
import { MAX_TIMER_MS } from '../support/clock';
import { messageOf } from '../support/errors';
import { printable } from '../support/text';
import {
  choice,
  flag,
  integer,
  milliseconds,
  parseOptions,
  show,
  text,
  typed,
  unquoted,
} from '../support/validation';
import { type Job, MAX_NAME_LENGTH, MAX_SHARDS } from './job';
import type { JobHandler } from './job.types';
import { Schedule } from './time/schedule';

const FIELDS = {
  name: v.pipe(
    text(MAX_NAME_LENGTH),
    v.check((name) => name !== '', 'empty.'),
  ),
  missed: choice('latest', 'all', 'skip'),
  missedWithinMs: milliseconds(0, 366 * 86_400_000),
  retries: integer(0, 1000),
  timeoutMs: milliseconds(1, MAX_TIMER_MS),
  placement: choice('master', 'spread'),
  shards: integer(1, MAX_SHARDS),
  timeZone: typed(text(100)),
  utcOffset: integer(-1440, 1440),
  disabled: flag,
  initialDelay: milliseconds(0, MAX_TIMER_MS),
  unrefTimeout: flag,
  // Accepted because `@Cron` does. Runs never overlap, and `missed` says what becomes of late ticks.
  waitForCompletion: flag,
  threshold: v.unknown(),
};

/** Checks a job's options. `subject` names it in errors. */
export function defineJob(
  subject: string,
  cronTime: unknown,
  options: { name?: string },
  handler: JobHandler,
): Job {
  const given = parseOptions(subject, FIELDS, options);
  if (given.name === undefined) throw new Error(`${subject}: "name" is missing.`);
  if (typeof handler !== 'function') throw new Error(`${subject}: the handler is not a function.`);
  const job: Job = {
    name: given.name,
    key: keyOf(given.name, given.placement ?? 'master'),
    ...scheduleOf(subject, cronTime, given),
    missed: given.missed ?? 'latest',
    missedWithinMs: given.missedWithinMs ?? 300_000,
    retries: given.retries ?? 0,
    timeoutMs: given.timeoutMs,
    placement: given.placement ?? 'master',
    shards: given.shards,
    enabled: !given.disabled,
    initialDelay: given.initialDelay,
    unrefTimeout: given.unrefTimeout,
    handler,
  };
  assertTicks(subject, job);
  return job;
}

/** A date that never comes, such as 30 February, is a mistake unless the job is off anyway. */
export function assertTicks(subject: string, { schedule, enabled }: Job): void {
  const { time } = schedule.source;
  if (!enabled || typeof time === 'number' || schedule.next(Date.now()) < Infinity) return;
  throw new Error(`${subject}: the schedule ${show(time)} is not valid (that date never comes).`);
}

export function scheduleOf(
  subject: string,
  cronTime: unknown,
  { timeZone, utcOffset }: { timeZone?: string; utcOffset?: number },
): Pick<Job, 'schedule' | 'zoneIsPinned'> {
  if (timeZone !== undefined && utcOffset !== undefined) {
    throw new Error(`${subject}: give "timeZone" or "utcOffset", not both.`);
  }
  const pinned = utcOffset === undefined ? timeZone : FixedOffsetZone.instance(utcOffset).name;
  try {
    const isInstant = isDate(cronTime) || DateTime.isDateTime(cronTime);
    const time =
      typeof cronTime === 'string'
        ? unquoted(cronTime).toLowerCase().split(/\s+/).join(' ')
        : Number(isInstant ? cronTime : NaN);
    if (Number.isNaN(time)) throw new Error('give a cron expression or a Date');
    const zone = pinned ?? (typeof time === 'number' ? 'UTC' : hostZone());
    const schedule = Schedule.of({ time, zone });
    return { schedule, zoneIsPinned: pinned !== undefined || typeof time === 'number' };
  } catch (error) {
    const cause = printable(messageOf(error).split('\n')[0] ?? '');
    throw new Error(`${subject}: the schedule ${show(cronTime)} is not valid (${cause}).`, {
      cause: error,
    });
  }
}

let lastHostZone: { readonly tz: string | undefined; readonly name: string } | undefined;

/** Asking takes as long as all the rest of defining a job. */
export function hostZone(): string {
  const tz = process.env.TZ;
  if (!lastHostZone || lastHostZone.tz !== tz) {
    // A TZ that names no zone leaves Node on UTC.
    const name = SystemZone.instance.name as string | undefined;
    lastHostZone = { tz, name: name && name !== 'Etc/Unknown' ? name : 'UTC' };
  }
  return lastHostZone.name;
}

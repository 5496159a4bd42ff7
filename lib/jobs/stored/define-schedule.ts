import { isDate } from 'node:util/types';
import * as v from 'valibot';
import { smallJson } from '../../support/json';
import { NAME, parseOptions, show, text, typed } from '../../support/validation';
import { assertTicks, EVERY_MS, Interval, MAX_CRON_LENGTH, scheduleOf } from '../define-job';
import type { Job } from '../job';

/** A call of `JobsService.schedule`, checked. */
export interface ScheduleRequest extends Pick<Job, 'name' | 'schedule' | 'zoneIsPinned'> {
  readonly handler: string;
  /** JSON. */
  readonly data?: string;
}

export const DATE = v.optional(
  v.custom<Date>(
    (value) => isDate(value) && Math.abs(value.getTime()) <= 8e15,
    'not a valid Date.',
  ),
);

const FIELDS = {
  handler: NAME,
  cron: typed(text(MAX_CRON_LENGTH)),
  everyMs: EVERY_MS,
  at: DATE,
  timeZone: typed(text(100)),
  data: v.unknown(),
};

export function defineSchedule(name: string, options: unknown): ScheduleRequest {
  const subject = `Schedule ${show(name)}`;
  parseOptions(subject, { name: NAME }, { name: name ?? '' });
  const { handler, cron, everyMs, at, timeZone, data } = parseOptions(subject, FIELDS, options);
  if (handler === undefined) throw new Error(`${subject}: "handler" is missing.`);
  const times = Object.entries({ cron, everyMs: everyMs && new Interval(everyMs), at }).filter(
    ([, time]) => time,
  );
  if (times.length !== 1) {
    const given = times.map(([field]) => `"${field}"`).join(' and ') || 'none';
    throw new Error(`${subject}: give one of "cron", "everyMs" and "at". It has ${given}.`);
  }
  const timing = scheduleOf(subject, times[0]![1], { timeZone });
  assertTicks(subject, { ...timing, enabled: true });
  return {
    name,
    handler,
    ...timing,
    data: data === undefined ? undefined : smallJson(`${subject}: "data"`, data),
  };
}

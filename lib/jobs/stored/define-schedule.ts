import { isDate } from 'node:util/types';
import { DateTime } from 'luxon';
import * as v from 'valibot';
import { InvalidRequestError } from '../../support/call-errors';
import { smallJson } from '../../support/json';
import { checkName, NAME, parseOptions, show, text, typed } from '../../support/validation';
import type { Backup } from '../state/importing';
import type { JobRecord } from '../state/record';
import {
  assertTicks,
  EVERY_MS,
  Interval,
  MAX_CRON_LENGTH,
  type ParsedSchedule,
  scheduleOf,
} from '../time/parse-schedule';
import { Schedule } from '../time/schedule';

/** The validated arguments of a call of `JobsService.schedule`, or a schedule from a backup. */
export interface ScheduleRequest extends ParsedSchedule {
  readonly name: string;
  readonly handler: string;
  /** JSON. */
  readonly data?: string;
  /**
   * Set for a schedule from a backup. Its `shards` are written only if the schedule's znode is new.
   */
  readonly restored?: Backup & {
    readonly shards?: readonly (readonly [index: number, shard: JobRecord])[];
  };
}

/**
 * Turns ISO text into a Date, and gives any other text back unchanged. The text must have an
 * offset, or else it would mean a different time on each host.
 */
function readDate(given: string): unknown {
  const time = DateTime.fromISO(given.replace(' ', 'T'), { zone: 'system', setZone: true });
  const isWhole = time.isValid && time.zone.type !== 'system' && /^[+-]?\d{4,6}-/.test(given);
  return isWhole ? time.toJSDate() : given;
}

export const DATE = typed(
  v.optional(
    v.custom<Date>(
      (value) => isDate(value) && Math.abs(value.getTime()) <= 8e15,
      "not a valid Date, nor ISO text with an offset such as '2027-01-31T09:00:00+01:00'.",
    ),
  ),
  readDate,
);

const FIELDS = {
  handler: NAME,
  cron: typed(text(MAX_CRON_LENGTH)),
  everyMs: EVERY_MS,
  at: DATE,
  startAt: DATE,
  endAt: DATE,
  timeZone: typed(text(100)),
  data: v.unknown(),
};

export function defineSchedule(name: string, options: unknown): ScheduleRequest {
  checkName('Schedule', name);
  const subject = `Schedule ${show(name)}`;
  const refuse = (field: string, problem: string): never => {
    throw new InvalidRequestError(field, `${subject}: ${problem}`);
  };
  const given = parseOptions(subject, FIELDS, options);
  const { handler, cron, everyMs, at, timeZone, data } = given;
  if (handler === undefined) return refuse('handler', '"handler" is missing.');
  const times = Object.entries({ cron, everyMs: everyMs && new Interval(everyMs), at }).filter(
    ([, time]) => time,
  );
  const [field, time] = times.at(-1) ?? ['cron'];
  if (times.length !== 1) {
    const given = times.map(([each]) => `"${each}"`).join(' and ') || 'none';
    refuse(field, `give one of "cron", "everyMs" and "at". It has ${given}.`);
  }
  if (everyMs && timeZone !== undefined) {
    refuse(
      'timeZone',
      '"everyMs" counts real time, and takes no "timeZone". For a local hour, use "cron".',
    );
  }
  const [startAt, endAt] = [given.startAt?.getTime(), given.endAt?.getTime()];
  if (at && (startAt ?? endAt) !== undefined) {
    refuse(
      given.startAt ? 'startAt' : 'endAt',
      '"at" is a single tick, and takes no "startAt" or "endAt".',
    );
  }
  if (startAt! > endAt!) refuse('endAt', '"endAt" is before "startAt".');
  const { schedule, zoneIsPinned } = scheduleOf(subject, time, { timeZone }, field);
  assertTicks(subject, { schedule, enabled: true }, field);
  return {
    name,
    handler,
    schedule: Schedule.of({ ...schedule.source, startAt, endAt }),
    zoneIsPinned,
    data: data === undefined ? undefined : smallJson(`${subject}: "data"`, data),
  };
}

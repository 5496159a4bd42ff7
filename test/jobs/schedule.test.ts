import { CronTime } from 'cron';
import { CronExpressionParser } from 'cron-parser';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Schedule } from '#lib/jobs/time/schedule';
import { anyExpression, change, expression, nearby } from './expressions';

const HOUR_MS = 3_600_000;
const options = { seed: 1, numRuns: 300 };
const ms = (text) => Date.parse(text);

function ticks(time, zone, fromMs, untilMs) {
  const schedule = Schedule.of({ time, zone });
  const found = [];
  for (let tick = schedule.next(fromMs); tick <= untilMs; tick = schedule.next(tick))
    found.push(tick);
  return found;
}

test('the ticks are the same from wherever one starts, around any change of the clocks', () => {
  fc.assert(
    fc.property(expression, change, nearby, nearby, (time, [zone, atMs], a, b) => {
      const [fromMs, untilMs] = [atMs + Math.min(a, b), atMs + Math.max(a, b)];
      const expected = ticks(time, zone, atMs - 6 * HOUR_MS, untilMs).filter(
        (tick) => tick > fromMs,
      );
      const schedule = Schedule.of({ time, zone });
      expect(ticks(time, zone, fromMs, untilMs)).toEqual(expected);
      expect(schedule.last(fromMs, untilMs)).toBe(expected.at(-1));
      expect(schedule.count(fromMs, untilMs)).toBe(expected.length);
    }),
    options,
  );
});

test('away from a change of the clocks, the ticks are those of cron itself', () => {
  const anyDay = fc.constantFrom('* * *', '1 * *', '* * mon', '15 * 5');
  const zones = fc.constantFrom('UTC', 'Asia/Kathmandu', 'America/New_York', 'UTC+5:30');
  const summer = fc.integer({ min: ms('2026-05-01'), max: ms('2026-09-01') });
  fc.assert(
    fc.property(expression, anyDay, zones, summer, (daily, days, zone, fromMs) => {
      const time = daily.replace(/\* \* \*$/, days);
      const theirs = new CronTime(time, zone).getNextDateFrom(new Date(fromMs), zone);
      expect(Schedule.of({ time, zone }).next(fromMs)).toBe(theirs.toMillis());
    }),
    options,
  );
});

test('any fields give the ticks of cron itself, also those that lack only their last value', () => {
  const from = fc.oneof(
    fc.integer({ min: ms('2024-01-01'), max: ms('2026-01-01') }),
    fc.constant(ms('2025-05-31T23:59:58Z')),
  );
  fc.assert(
    fc.property(anyExpression, from, (text, fromMs) => {
      let theirs = Infinity;
      try {
        theirs = new CronTime(text, 'UTC').getNextDateFrom(new Date(fromMs), 'UTC').toMillis();
      } catch (error) {
        expect(error.message).toMatch('No execution date');
      }
      expect(Schedule.of({ time: text, zone: 'UTC' }).next(fromMs)).toBe(theirs);
    }),
    { ...options, numRuns: Number(process.env.FUZZ_RUNS ?? 1000) },
  );
});

test.for([
  ['30 2 * * *', '2026-03-08T05:00Z', ['07:00']],
  ['30 1 * * *', '2026-11-01T04:00Z', ['05:30']],
  ['30 1,2 * * *', '2026-11-01T04:00Z', ['05:30', '07:30']],
  ['30 * * * *', '2026-11-01T04:00Z', ['04:30', '05:30', '06:30', '07:30']],
  ['30 * * * *', '2026-03-08T05:00Z', ['05:30', '06:30', '07:30', '08:30']],
] as const)(
  '"%s" in New York, in the four hours from %s, ticks at %j UTC',
  ([time, from, expected]) => {
    const found = ticks(time, 'America/New_York', ms(from), ms(from) + 4 * HOUR_MS);
    expect(found.map((tick) => new Date(tick).toISOString().slice(11, 16))).toEqual(expected);
  },
);

test.for([
  ['2027-03-28T00:00Z', ['00:30', '01:00', '01:30']],
  ['2027-10-31T00:00Z', ['00:30']],
] as const)(
  'every hour but the last is fixed hours: in Berlin from %s, %j UTC',
  ([from, expected]) => {
    const found = ticks('30 0-22 * * *', 'Europe/Berlin', ms(from), ms(from) + 2 * HOUR_MS);
    expect(found.map((tick) => new Date(tick).toISOString().slice(11, 16))).toEqual(expected);
  },
);

test('a long gap is not walked', () => {
  const schedule = Schedule.of({ time: '* * 3 * * *', zone: 'UTC' });
  expect(schedule.last(ms('2000-01-01'), ms('2026-06-01T12:00Z'))).toBe(ms('2026-06-01T03:59:59Z'));
  expect(schedule.count(ms('2000-01-01'), ms('2026-06-01'))).toBeUndefined();
});

const days = (time, zone, from, until) =>
  ticks(time, zone, ms(from), ms(until)).map((tick) => new Date(tick).toISOString().slice(0, 16));

test.for([
  ['0 9 l 2 *', ['2027-02-28', '2028-02-29', '2029-02-28']],
  ['0 9 * 2 tuel', ['2027-02-23', '2028-02-29', '2029-02-27']],
  ['0 9 ? 2 2#5', ['2028-02-29']],
  [
    '0 9 * 2 7#1,0l',
    ['2027-02-07', '2027-02-28', '2028-02-06', '2028-02-27', '2029-02-04', '2029-02-25'],
  ],
  [
    '0 9 15,l 2 ?',
    ['2027-02-15', '2027-02-28', '2028-02-15', '2028-02-29', '2029-02-15', '2029-02-28'],
  ],
] as const)('"%s" is right around a leap year', ([time, expected]) => {
  expect(days(time, 'UTC', '2027-01-01', '2030-01-01')).toEqual(
    expected.map((day) => `${day}T09:00`),
  );
});

test('a fifth weekday of February is found across a century that has no leap year', () => {
  expect(days('0 0 * 2 mon#5', 'UTC', '2060-01-01', '2120-01-01')).toEqual([
    '2072-02-29T00:00',
    '2112-02-29T00:00',
  ]);
});

test.for([
  // The last Sundays of March and October are the nights on which Berlin changes its clocks.
  ['30 2 * 3,10 0l', 'Europe/Berlin', ['2027-03-28T01:00', '2027-10-31T00:30']],
  ['30 2 l 10 *', 'Europe/Berlin', ['2027-10-31T00:30']],
  ['30 2 * 3 sun#2', 'America/New_York', ['2027-03-14T07:00']],
  ['30 1 * 11 sun#1', 'America/New_York', ['2027-11-07T05:30']],
] as const)(
  '"%s" in %s ticks once on the night when the clocks change',
  ([time, zone, expected]) => {
    expect(days(time, zone, '2027-01-01', '2028-01-01')).toEqual(expected);
  },
);

test('L and # give the ticks of cron-parser', () => {
  const weekday = fc.integer({ min: 0, max: 7 });
  const tail = fc.oneof(
    fc.constantFrom('L * *', '1,L * *', 'L * 3'),
    weekday.map((day) => `* * ${day}L`),
    fc.tuple(weekday, fc.integer({ min: 1, max: 5 })).map(([day, nth]) => `* * ${day}#${nth}`),
  );
  fc.assert(
    fc.property(
      tail,
      fc.integer({ min: ms('2023-01-01'), max: ms('2033-01-01') }),
      (text, fromMs) => {
        const theirs = CronExpressionParser.parse(`0 9 ${text}`, {
          tz: 'UTC',
          currentDate: fromMs,
        });
        expect(Schedule.of({ time: `0 9 ${text.toLowerCase()}`, zone: 'UTC' }).next(fromMs)).toBe(
          theirs.next().getTime(),
        );
      },
    ),
    options,
  );
});

test.for([
  '0 0 * * l',
  '0 0 5l * *',
  '0 0 * * 1-5l',
  '0 0 * * mon#6',
  '0 0 * * mon#0',
  '0 0 * * 1#',
  '0 0 1#2 * *',
  '0 0 l-3 * *',
  '0 0 lw * *',
  '0 l * * *',
  '0 0 * * 8l',
  '0 0 l, * *',
])('"%s" is refused', (time) => {
  expect(() => Schedule.of({ time, zone: 'UTC' })).toThrow();
});

test('an H that is stored already is the same weekday each time that it is read', () => {
  // The spellings differ, so that each is parsed by itself.
  const ticks = ['h#2', 'H#2', 'h#02', 'H#02', 'h#002', 'H#002'].map((weekday) =>
    Schedule.of({ time: `0 9 * * ${weekday}`, zone: 'UTC' }).next(Date.UTC(2027, 0)),
  );
  expect(new Set(ticks).size).toBe(1);
});

test('dates bound the ticks, both inclusive, and an interval counts from its start', () => {
  const time = fc.constantFrom('*/7 * * * * *', 'every 1000 ms', 'every 7001 ms');
  const offset = fc.oneof(
    fc.nat(60_000),
    fc.nat(60).map((seconds) => seconds * 1000),
  );
  fc.assert(
    fc.property(time, offset, offset, (text, from, length) => {
      const [startAt, endAt] = [ms('2027-01-01') + from, ms('2027-01-01') + from + length];
      const schedule = Schedule.of({ time: text, zone: 'UTC', startAt, endAt });
      const everyMs = Number(/\d+ ms/.exec(text)?.[0].slice(0, -3));
      const expected = everyMs
        ? Array.from(
            { length: Math.floor(length / everyMs) + 1 },
            (_, index) => startAt + index * everyMs,
          )
        : ticks(text, 'UTC', startAt - 1, endAt);
      const found = [];
      for (let tick = schedule.next(0); tick < Infinity; tick = schedule.next(tick))
        found.push(tick);
      expect(found).toEqual(expected);
      expect(schedule.last(0, endAt + 1e9)).toBe(expected.at(-1));
    }),
    options,
  );
});

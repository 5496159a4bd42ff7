import { CronTime } from 'cron';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Schedule } from '#lib/jobs/time/schedule';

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

const expression = fc
  .tuple(
    fc.constantFrom('0', '30', '*/20', '59'),
    fc.constantFrom('*', '0', '1', '2', '1,2,3', '23', '*/2'),
  )
  .map((fields) => `${fields.join(' ')} * * *`);

/** A change of the clocks: by an hour, by half of one, at midnight, and by two hours. */
const change = fc.constantFrom(
  ['America/New_York', ms('2026-03-08T07:00Z')],
  ['America/New_York', ms('2026-11-01T06:00Z')],
  ['Australia/Lord_Howe', ms('2026-04-04T15:00Z')],
  ['Australia/Lord_Howe', ms('2026-10-03T15:30Z')],
  ['America/Santiago', ms('2026-04-05T03:00Z')],
  ['America/Santiago', ms('2026-09-06T04:00Z')],
  ['Antarctica/Troll', ms('2026-10-25T01:00Z')],
);
const nearby = fc.integer({ min: -4 * HOUR_MS, max: 4 * HOUR_MS });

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
  const field = (min, max, ...names) => {
    const value = fc.integer({ min, max });
    const range = fc.tuple(value, value).map((ends) => ends.toSorted((a, b) => a - b).join('-'));
    const stepped = fc
      .tuple(fc.oneof(range, fc.constant('*')), fc.integer({ min: 1, max: 9 }))
      .map((parts) => parts.join('/'));
    const item = fc.oneof(
      value.map(String),
      range,
      stepped,
      fc.constantFrom(`${min}-${max - 1}`, `${min}-${max}`, ...names),
    );
    return fc.oneof(
      fc.constant('*'),
      fc.array(item, { minLength: 1, maxLength: 2 }).map((items) => items.join()),
    );
  };
  const fields = fc.tuple(
    field(0, 59),
    field(0, 59),
    field(0, 23),
    field(1, 31),
    field(1, 12, 'feb', 'jan-nov'),
    field(0, 7, 'sun-fri'),
  );
  const time = fc.oneof(
    {
      weight: 20,
      arbitrary: fc.tuple(fields, fc.nat(1)).map(([all, from]) => all.slice(from).join(' ')),
    },
    {
      weight: 1,
      arbitrary: fc.constantFrom(
        '@yearly',
        '@weekdays',
        '@weekends',
        '@secondly',
        '0 0 30 2 *',
        '0 0 29 2 *',
      ),
    },
  );
  const from = fc.oneof(
    fc.integer({ min: ms('2024-01-01'), max: ms('2026-01-01') }),
    fc.constant(ms('2025-05-31T23:59:58Z')),
  );
  fc.assert(
    fc.property(time, from, (text, fromMs) => {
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

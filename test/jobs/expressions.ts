/** Cron expressions and moments, for property tests. */
import fc from 'fast-check';

const HOUR_MS = 3_600_000;
const ms = (text) => Date.parse(text);

export const expression = fc
  .tuple(
    fc.constantFrom('0', '30', '*/20', '59'),
    fc.constantFrom('*', '0', '1', '2', '1,2,3', '23', '*/2'),
  )
  .map((fields) => `${fields.join(' ')} * * *`);

/** A change of the clocks: by an hour, by half of one, at midnight, and by two hours. */
export const change = fc.constantFrom(
  ['America/New_York', ms('2026-03-08T07:00Z')],
  ['America/New_York', ms('2026-11-01T06:00Z')],
  ['Australia/Lord_Howe', ms('2026-04-04T15:00Z')],
  ['Australia/Lord_Howe', ms('2026-10-03T15:30Z')],
  ['America/Santiago', ms('2026-04-05T03:00Z')],
  ['America/Santiago', ms('2026-09-06T04:00Z')],
  ['Antarctica/Troll', ms('2026-10-25T01:00Z')],
);
export const nearby = fc.integer({ min: -4 * HOUR_MS, max: 4 * HOUR_MS });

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
export const anyExpression = fc.oneof(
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

/** What a history of calls is made from. fast-check generates it, and shrinks one that fails. */
import fc from 'fast-check';
import { between, COMMON_FAULTS } from '../scenario';

export const DAY_MS = 86_400_000;
export const MAX_SCHEDULES = 5;
/** That of the handler `strict`. The handler `patient` has none. */
export const MISSED_WITHIN_MS = 2000;
/** In place of the ten minutes for which a one-off makes no room. */
export const REMEMBERED_FOR_MS = 2000;
export const RETRIES = 1;
export const POSTPONED_MS = 2500;
/** Deploys make it a task, a declared job or neither. It may be a stored schedule's too. */
export const SHIFTY = 'shifty';
export const NAMES = [
  'a',
  'b',
  'c',
  'd',
  'e',
  ...[1, 2].map((code) => String.fromCharCode(code).repeat(200)),
];

const weighted = (...choices: [number, any][]) =>
  fc.oneof(...choices.map(([weight, arbitrary]) => ({ weight, arbitrary })));
const name = weighted(
  [4, fc.constantFrom('a', 'b')],
  [5, fc.constantFrom(...NAMES)],
  [1, fc.constant(SHIFTY)],
);
const step = (op, fields = {}) => fc.record({ op: fc.constant(op), ...fields });

const timing = weighted(
  [6, fc.record({ inMs: fc.constantFrom(0, 0, 0, 1500, -500, -20_000, -2 * DAY_MS, DAY_MS) })],
  // Once a day, from the next multiple of four seconds, so that many share their tick.
  [3, fc.constant({ isDaily: true })],
  [1, fc.constant({ everyMs: 2000 })],
  [
    2,
    fc.record({
      everyMs: fc.constant(3000),
      startInMs: fc.constantFrom(0, 1700, -100_000),
      endInMs: fc.constantFrom(1700, 8000, 8000, undefined),
    }),
  ],
);
const schedule = {
  timing,
  handler: fc.constantFrom('strict', 'strict', 'patient'),
  isLarge: fc.boolean(),
};

const lock = {
  holdMs: fc.constantFrom(0, 0, 20, 300, 900),
  waitMs: fc.constantFrom(undefined, undefined, undefined, 0, 100, 300, 800),
  abortMs: fc.constantFrom(undefined, undefined, undefined, 0, 5, 200, 600),
  times: fc.constantFrom(1, 1, 1, 3),
};

const call = weighted(
  [8, step('schedule', { name, ...schedule })],
  [2, step('schedule many', schedule)],
  [3, step('repeat', { choice: fc.nat() })],
  [1, step('repeat all')],
  [2, step('unschedule', { name })],
  [2, step('trigger', { name })],
  [
    4,
    step('rerun', {
      choice: fc.nat(),
      isFresh: fc.constantFrom(false, false, false, true),
      times: between(1, 2),
    }),
  ],
  [2, step('cancel', { name })],
  [
    3,
    step('pause', {
      name: weighted([3, name], [1, fc.constant(SHIFTY)]),
      forMs: fc.constantFrom(300, 3000, 6000),
    }),
  ],
  [1, step('history', { name })],
  [1, step('list')],
  [1, step('prune')],
  [1, step('export')],
  [1, step('import')],
  [2, step('lock', { ...lock, holdMs: between(0, 1500) })],
);

const kind = fc.constantFrom('none', 'none', 'task', 'job');
const fault = fc.oneof(...COMMON_FAULTS).map((each) => ({ ...each, op: 'fault' }));
const crash = step('crash', { what: fc.constantFrom('app', 'host'), downMs: between(0, 4000) });
const lostReply = step('fault', {
  kind: fc.constant('mishap'),
  mishap: fc.constantFrom('lose-request', 'lose-reply', 'late'),
  path: fc.constant('locks/'),
  durationMs: between(1, 3000),
});
const mishap = fc.oneof(fault, crash, lostReply);
const upheaval = weighted(
  [6, fault],
  [1, step('fault', { kind: fc.constant('follower'), durationMs: between(1, 5000) })],
  [2, crash],
  [4, step('deploy', { kind, isRolling: fc.boolean(), downMs: between(0, 4000) })],
  [2, step('night', { downMs: fc.constantFrom(600_000, 1.1 * DAY_MS, 8 * DAY_MS) })],
  [1, step('lock many')],
  [2, step('move', { downMs: between(0, 1000) })],
);

const steps = (afterMs, ...choices: [number, any][]) =>
  fc.array(fc.record({ afterMs, on: between(0, 2), step: weighted(...choices) }), {
    minLength: 1,
    maxLength: 40,
    size: 'max',
  });
const anyGap = weighted([3, between(0, 15)], [3, between(15, 600)], [2, between(600, 3000)]);
const constant = (fields) =>
  fc.record(
    Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, fc.constant(value)])),
  );
const NOW = { timing: { inMs: 0 }, handler: 'patient', isLarge: true };

/** A mix of everything seldom piles up any one thing, so some histories have a theme. */
const themes = weighted(
  [6, steps(anyGap, [8, call], [1, upheaval])],
  // A backlog, and what may befall it.
  [
    2,
    steps(
      between(600, 3000),
      [2, step('schedule many', { ...schedule, handler: fc.constant('strict') })],
      [2, upheaval],
      [2, call],
    ).map((list) => list.slice(0, 10)),
  ],
  // An operator at work on a handler.
  [
    2,
    steps(
      anyGap,
      [3, step('hold', { handler: schedule.handler, forMs: fc.constantFrom(20, 3000, 9000) })],
      [3, step('retry', { handler: schedule.handler, isAll: fc.boolean(), times: between(1, 2) })],
      [3, step('schedule many', schedule)],
      [6, call],
      [2, upheaval],
    ).map((list) => list.slice(0, 20)),
  ],
  // One-offs that come and go in a full group.
  [
    1,
    steps(between(1500, 3000), [6, constant({ op: 'schedule new', ...NOW })], [1, call]).map(
      (list) => list.slice(0, 15),
    ),
  ],
  // A line at one lock, whose callers give up at any place.
  [
    2,
    steps(
      weighted([3, between(0, 15)], [2, between(15, 250)]),
      [9, step('lock', lock)],
      [1, mishap],
    ),
  ],
  // Calls that race with a start.
  [
    1,
    steps(
      between(0, 700),
      [4, constant({ op: 'schedule', name: 'a', ...NOW })],
      [4, step('unschedule', { name: fc.constant('a') })],
      [
        2,
        step('fault', {
          kind: fc.constant('slow'),
          durationMs: between(500, 3000),
          requestMs: fc.constant(0),
          replyMs: between(50, 220),
          thenCutMs: fc.constant(0),
        }),
      ],
      [1, call],
    ),
  ],
);

export const scripts = fc.record({
  noise: fc.nat(),
  kind,
  workers: between(1, 2),
  options: fc.record({
    missed: fc.constantFrom('latest', 'latest', 'all', 'skip'),
    placement: fc.constantFrom('master', 'master', 'spread'),
    shards: fc.constantFrom(undefined, undefined, undefined, 2),
    concurrency: between(1, 2),
  }),
  workMs: fc.constantFrom(30, 600, 2400),
  failsOneIn: fc.constantFrom(0, 2, 1.3),
  postponesOneIn: fc.constantFrom(0, 0, 3),
  steps: themes,
});

/** The corners of the state machine that are hard to reach from outside. */
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { portableJob } from '#lib/jobs/state/importing';
import { next } from '#lib/jobs/state/next';
import { historyOf } from '#lib/jobs/state/packed-history';
import { blankRecord } from '#lib/jobs/state/record';
import { step } from '#lib/jobs/state/step';
import { Schedule } from '#lib/jobs/time/schedule';

const START_MS = Date.UTC(2026, 0, 1);
const minute = (count) => START_MS + count * 60_000;
const LATEST = { missed: 'latest', retries: 0 } as const;

function defined(source = {}, nowMs = START_MS) {
  const times = { time: '* * * * *', zone: 'UTC', zoneIsPinned: true, ...source };
  const definition = { times, schedule: Schedule.of(times), placement: 'master' };
  return step(blankRecord('job'), { type: 'define', definition }, nowMs);
}

/** Gives the record with the run that is due, if there is one. */
function started(before, policy, nowMs) {
  const record = step(before, { type: 'clock', policy, writtenAtMs: nowMs }, nowMs);
  const { start: attempt }: any = next(record, false, nowMs);
  const claim = { id: '', session: '', replica: '', startedAt: nowMs };
  return attempt
    ? step(record, { type: 'start', attempt, claim, writtenAtMs: nowMs }, nowMs)
    : record;
}

/** Oldest first, in minutes. */
const rows = (record) =>
  historyOf(record)
    .map(({ tick, lastTick = tick, outcome }) => [
      outcome,
      (tick - START_MS) / 60_000,
      (lastTick - START_MS) / 60_000,
    ])
    .toReversed();

test('nothing is due, and nothing is written, before the next tick', () => {
  const record = defined();
  expect(started(record, LATEST, minute(1) - 1)).toBe(record);
});

test('a tick that was handed back and has passed its deadline joins the row before it', () => {
  const policy = { missed: 'all', retries: 0, missedWithinMs: 300_000 };
  const handedBack = step(
    started(defined(), policy, minute(11)),
    { type: 'hand back' },
    minute(11),
  );
  const record = started(handedBack, policy, minute(11) + 1);
  expect([record.run.attempt.tick, rows(record)]).toEqual([minute(7), [['missed', 1, 6]]]);
});

test.for([
  ['an expression', { time: '* * * * *' }, minute(1)],
  ['an interval with a start', { time: 'every 60000 ms', startAt: START_MS + 7 }, minute(1) + 7],
  ['a one-off', { time: minute(1) + 7 }, minute(1) + 7],
] as const)('no trigger gets the time of a tick of %s', ([, source, tick]) => {
  const ticksOf = (ids, atMs) =>
    ids
      .reduce((record, id) => step(record, { type: 'ask', id }, atMs), defined(source))
      .owed.map((attempt) => attempt.tick - tick);
  expect(ticksOf(['a'], tick)).toEqual([1]);
  // Nor one that gives way to another trigger.
  expect(ticksOf(['a', 'b'], tick - 1)).toEqual([-1, 1]);
});

test('a replica that declared a job before its record was made has those ticks run, or recorded', () => {
  const record = defined({}, minute(2.5));
  const event = { type: 'register', times: record.definition.times, sinceMs: minute(0.5) } as const;
  expect(step(record, event, minute(3)).through).toBe(minute(0.5));
  expect(rows(step(started(record, LATEST, minute(3)), event, minute(3)))).toEqual([
    ['missed', 1, 2],
  ]);
});

test('a tick that a clock far ahead has kept waiting behind a run does not stop the ticks before it', () => {
  const ended = (record, nowMs) =>
    step(record, { type: 'end', ending: { outcome: 'succeeded' }, policy: LATEST }, nowMs);
  const first = ended(started(defined(), LATEST, minute(1)), minute(1));
  const asked = step(first, { type: 'ask', id: 'now' }, minute(1.5));
  // The runner's clock is a day ahead, and one of that day's ticks falls into the trigger's run.
  const wrong = ended(started(asked, LATEST, minute(1440.9)), minute(1441.1));
  let record = step(wrong, { type: 'clock', policy: LATEST, writtenAtMs: minute(2) }, minute(2));
  const ticks = [];
  for (const nowMs of [minute(2), minute(3), minute(4)]) {
    record = started(record, LATEST, nowMs);
    ticks.push(record.run?.attempt.tick);
    if (record.run) record = ended(record, nowMs);
  }
  expect(ticks).toEqual([minute(1440), minute(3), minute(4)]);
});

test('a row of missed ticks does not reach over a tick that was skipped', () => {
  const asked = step(defined(), { type: 'ask', id: 'now' }, minute(0.5));
  const end = { type: 'end', ending: { outcome: 'succeeded' }, policy: LATEST } as const;
  const ended = step(started(asked, LATEST, minute(1.5)), end, minute(2.5));
  expect(rows(started(ended, LATEST, minute(4)))).toEqual([
    ['succeeded', 0.5, 0.5],
    ['skipped', 2, 2],
    ['missed', 1, 1],
    ['missed', 3, 3],
  ]);
});

test('under any clock, no tick starts twice, and each is started or recorded', () => {
  const schedules = fc.constantFrom('* * * * *', '*/7 * * * *', '0 */3 * * *', '15 30 5 * * *');
  const zones = fc.constantFrom('UTC', 'Asia/Kathmandu', 'America/New_York');
  const policies = fc.constantFrom('latest', 'all', 'skip');
  const leaps = fc.array(fc.integer({ min: -120, max: 240 }), { maxLength: 15 });
  fc.assert(
    fc.property(schedules, zones, policies, leaps, (time, zone, missed, minutes) => {
      const policy: any = { missed, retries: 0 };
      const ticks = [];
      let record = defined({ time, zone });
      let nowMs = START_MS;
      for (const leap of minutes) {
        nowMs += leap * 60_000;
        while ((record = started(record, policy, nowMs)).run) {
          ticks.push(record.run.attempt.tick);
          record = step(record, { type: 'end', ending: { outcome: 'succeeded' }, policy }, nowMs);
        }
      }
      expect(ticks).toEqual([...new Set(ticks)]);
      const isRecorded = (tick) =>
        record.unreported.some((row) => row.tick <= tick && tick <= row.lastTick);
      const { schedule } = record.definition;
      for (let tick = schedule.next(START_MS); tick <= nowMs; tick = schedule.next(tick)) {
        expect(ticks.includes(tick) || isRecorded(tick)).toBe(true);
      }
    }),
    { seed: 1, numRuns: 60 },
  );
});

test.for([
  { type: 'end', ending: { outcome: 'failed' } },
  { type: 'end', ending: { outcome: 'postponed', delayMs: 500 } },
  { type: 'end', ending: { outcome: 'interrupted', reason: 'shutdown' } },
  { type: 'hand back' },
])('a tick that is asked for during its run is owed once after %j', (event: any) => {
  const policy = { missed: 'latest', retries: 1 } as const;
  const nowMs = minute(1);
  const asked = step(
    started(defined(), policy, nowMs),
    { type: 'ask', id: 'again', tick: nowMs },
    nowMs,
  );
  const { owed } = step(asked, { ...event, policy }, nowMs);
  expect(owed).toMatchObject([{ tick: nowMs, trigger: 'again', number: event.ending ? 2 : 1 }]);
});

test('a rerun that waits carries on from the last checkpoint, although the next attempt is dropped', () => {
  const policy = { missed: 'latest', retries: 1 } as const;
  const nowMs = minute(1);
  const events: any[] = [
    { type: 'ask', id: 'again', tick: nowMs, data: '"other"' },
    { type: 'checkpoint', checkpoint: '7' },
    { type: 'end', ending: { outcome: 'failed' }, policy },
    { type: 'pause' },
  ];
  const { owed } = events.reduce(
    (record, event) => step(record, event, nowMs),
    started(defined(), policy, nowMs),
  );
  expect(owed).toMatchObject([{ trigger: 'again', number: 1, checkpoint: '7' }]);
});

function importedOver(stored, saved, nowMs) {
  const backup = { record: portableJob(saved), isNewHere: true, missesOverdue: false };
  return step(
    stored,
    { type: 'import', definition: saved.definition, backup, isMissing: false },
    nowMs,
  );
}

test('an import restores the trigger of a schedule that has never run, and was stored anew', () => {
  const saved = step(defined(), { type: 'ask', id: 'a' }, START_MS + 1);
  expect(importedOver(defined(), saved, START_MS + 2).owed).toEqual(saved.owed);
});

test('an import records the run that was under way as interrupted, once', () => {
  const saved = started(defined(), LATEST, minute(1));
  const imported = importedOver(defined(), saved, minute(1));
  expect(rows(imported)).toEqual([['interrupted', 1, 1]]);
  expect(importedOver(imported, saved, minute(1))).toBe(imported);
});

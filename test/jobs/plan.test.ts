/** What a job does next, from its record and the time. */
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { defineJob } from '#lib/jobs/define-job';
import { Draft } from '#lib/jobs/record/draft';
import { historyOf } from '#lib/jobs/record/history';
import { adopt, dropStaleTriggers, plan, skipOverrun, take } from '#lib/jobs/record/plan';
import { newJobRecord } from '#lib/jobs/record/records';
import { register } from '#lib/jobs/record/registration';
import { newTrigger, withTrigger } from '#lib/jobs/record/triggers';

const START_MS = Date.UTC(2026, 0, 1);
const minute = (count) => START_MS + count * 60_000;

const jobOf = (options = {}, time: any = '* * * * *') =>
  defineJob('job', time, { name: 'job', timeZone: 'UTC', ...options } as any, () => {});
const draftOf = (job, fields = {}) => new Draft({ ...newJobRecord(job, START_MS), ...fields });
function planAt(draft, job, nowMs, backlog?) {
  const attempt = plan(draft, job, job.schedule, { nowMs, writtenAtMs: nowMs, backlog });
  if (attempt) take(draft, job.schedule, attempt, nowMs);
  return attempt;
}

/** Oldest first, in minutes. */
const rows = ({ record }) =>
  historyOf(record)
    .map(({ tick, lastTick = tick, outcome }) => [
      outcome,
      (tick - START_MS) / 60_000,
      (lastTick - START_MS) / 60_000,
    ])
    .toReversed();

test('nothing is due, and nothing is written, before the next tick', () => {
  const draft = draftOf(jobOf());
  expect([planAt(draft, jobOf(), minute(1) - 1), draft.changed]).toEqual([undefined, false]);
});

test.for([
  ['latest', 10, [['missed', 1, 9]]],
  ['all', 6, [['missed', 1, 5]]],
  ['skip', undefined, [['missed', 1, 10]]],
] as const)(
  'after ten and a half minutes, missed: %s starts minute %s',
  ([missed, due, history]) => {
    const job = jobOf({ missed });
    const draft = draftOf(job);
    expect(planAt(draft, job, minute(10.5))?.tick).toBe(due && minute(due));
    expect(rows(draft)).toEqual(history);
  },
);

test('a tick that was handed back and has gone stale joins the row before it', () => {
  const job = jobOf({ missed: 'all' });
  const draft = draftOf(job);
  draft.set({ pending: planAt(draft, job, minute(11)) });
  expect(planAt(draft, job, minute(11) + 1)?.tick).toBe(minute(7));
  expect(rows(draft)).toEqual([['missed', 1, 6]]);
});

test('a retry goes before new ticks, unless the job is paused', () => {
  const pending = { tick: START_MS, attempt: 2 };
  expect(planAt(draftOf(jobOf(), { pending }), jobOf(), minute(60))).toEqual(pending);
  const paused = draftOf(jobOf(), { pending, paused: true });
  expect(planAt(paused, jobOf(), minute(2))).toBeUndefined();
  expect(rows(paused)).toEqual([
    ['skipped', 1, 2],
    ['skipped', 0, 0],
  ]);
});

test('a trigger runs while paused, and is missed after five minutes with no owner', () => {
  const fields = { paused: true, triggers: [{ id: 'a', at: minute(1) }] };
  expect(planAt(draftOf(jobOf(), fields), jobOf(), minute(2))).toMatchObject({ trigger: 'a' });
  const draft = draftOf(jobOf(), fields);
  dropStaleTriggers(draft, minute(6));
  expect(rows(draft)).toEqual([]);
  dropStaleTriggers(draft, minute(6) + 1);
  expect([rows(draft), draft.record.triggers]).toEqual([[['missed', 1, 1]], undefined]);
});

test.for([
  ['an expression', { time: '* * * * *' }, minute(1)],
  ['an interval with a start', { time: 'every 60000 ms', startAt: START_MS + 7 }, minute(1) + 7],
  ['a one-off', { time: minute(1) + 7 }, minute(1) + 7],
] as const)('no trigger gets the time of a tick of %s', ([, source, tick]) => {
  let record = newJobRecord(jobOf(), START_MS);
  record = { ...record, schedule: { ...record.schedule, ...source } };
  expect(newTrigger(record, 'a', tick, {}).at).toBe(tick + 1);
  // Nor one that gives way to another trigger.
  for (const id of ['a', 'b']) record = withTrigger(record, newTrigger(record, id, tick - 1, {}));
  expect(record.requests.map(({ at }) => at - tick)).toEqual([-1, 1]);
});

test.for([
  ['latest', [['skipped', 1, 3]]],
  ['all', []],
] as const)('the ticks of an overrun under missed: %s become %j', ([missed, history]) => {
  const job = jobOf({ missed });
  const draft = draftOf(job);
  skipOverrun(draft, job, job.schedule, START_MS, 200_000);
  expect(rows(draft)).toEqual(history);
});

test('a new schedule has no backlog, and what the old one owed is recorded', () => {
  const draft = draftOf(jobOf({}, '*/4 * * * *'));
  const job = jobOf({ missed: 'all' });
  adopt(draft, job, minute(9.5), minute(9.5));
  expect([planAt(draft, job, minute(9.5)), rows(draft)]).toEqual([undefined, [['missed', 4, 8]]]);
});

test('a replica that declared a job before its record was made has those ticks run, or recorded', () => {
  const job = jobOf();
  const { record } = register(undefined, job, minute(2.5), minute(3));
  expect(register(record, job, minute(0.5), minute(3)).record.through).toBe(minute(0.5));
  const moved = register({ ...record, through: minute(3) }, job, minute(0.5), minute(3));
  expect(rows(moved)).toEqual([['missed', 1, 2]]);
});

test('under any clock, no tick starts twice, and each is started or recorded', () => {
  const schedules = fc.constantFrom('* * * * *', '*/7 * * * *', '0 */3 * * *', '15 30 5 * * *');
  const zones = fc.constantFrom('UTC', 'Asia/Kathmandu', 'America/New_York');
  const policies = fc.constantFrom('latest', 'all', 'skip');
  const leaps = fc.array(fc.integer({ min: -120, max: 240 }), { maxLength: 15 });
  fc.assert(
    fc.property(schedules, zones, policies, leaps, (time, timeZone, missed, minutes) => {
      const job = jobOf({ missed, timeZone }, time);
      const draft = draftOf(job);
      const started = [];
      let nowMs = START_MS;
      for (const leap of minutes) {
        nowMs += leap * 60_000;
        for (let due; (due = planAt(draft, job, nowMs));) started.push(due.tick);
      }
      expect(started).toEqual([...new Set(started)]);
      const isRecorded = (tick) =>
        draft.added.some((row) => row.tick <= tick && tick <= row.lastTick);
      const { schedule } = job;
      for (let tick = schedule.next(START_MS); tick <= nowMs; tick = schedule.next(tick)) {
        expect(started.includes(tick) || isRecorded(tick)).toBe(true);
      }
    }),
    { seed: 1, numRuns: 60 },
  );
});

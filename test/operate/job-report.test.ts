import { describe, expect, test } from 'vitest';
import { addEntry } from '#lib/jobs/state/outcomes';
import { historyOf } from '#lib/jobs/state/packed-history';
import { blankRecord } from '#lib/jobs/state/record';
import { Schedule } from '#lib/jobs/time/schedule';
import { toJobReport } from '#lib/status/job-status';
import { judge, NO_HANDLER } from '#lib/status/verdict';

const nowMs = 1_000_000;
const ran = (...outcomes) => ({
  history: outcomes.map((outcome, index) => {
    const at = nowMs - 1000 * (index + 1);
    return { outcome, tick: at, startedAt: at, durationMs: 5, error: `error ${index}` };
  }),
});
/** Its only tick has been due for so long. */
const dueFor = (ms) => {
  const times = { time: nowMs - ms, zone: 'UTC' };
  return { definition: { times, schedule: Schedule.of(times) } };
};
const report = ({ running, ...fields }: any, isRunnable = true, isAlive = true) => {
  const run = running && { replica: 'r0', startedAt: 0, attempt: { tick: 0 } };
  const record = { ...blankRecord('job'), ...dueFor(-1000), run, ...fields, isRemoved: false };
  const owners: any = { of: () => ({ isRunnable }), hasMemberFor: () => isAlive };
  return toJobReport(judge({ record, writtenAtMs: 0 }, NO_HANDLER, owners, nowMs), undefined);
};

describe('the state of a job', () => {
  test.for<any>([
    ['ok before its first run', {}],
    ['ok after a success that followed a failure', ran('succeeded', 'failed')],
    ['ok while a tick waits for a failover', dueFor(60_000)],
    ['running under a claim', { running: {} }],
    ['running while it makes up for missed ticks', { ...ran('missed', 'succeeded'), running: {} }],
    ['failing after an interrupted run', ran('interrupted', 'succeeded')],
    ['failing after a missed tick', ran('missed', 'succeeded')],
    ['failing still after a skipped tick', ran('skipped', 'failed')],
    ['failing still during its retry', { ...ran('failed'), running: {} }],
    ['overdue behind a run that hangs', { ...dueFor(60_001), running: {} }],
    [
      'waiting after it was postponed',
      {
        ...ran('postponed', 'succeeded'),
        owed: [{ wait: { isPostponed: true, notBefore: nowMs + 1 } }],
      },
    ],
    [
      'ok once the retry of its failed tick is cancelled',
      { history: [{ outcome: 'cancelled', tick: nowMs - 1000 }, ...ran('failed').history] },
    ],
    ['failing still after another tick is cancelled', ran('cancelled', 'failed')],
    [
      'overdue with a trigger behind a run that hangs',
      { running: {}, owed: [{ number: 1, trigger: 'a', dueAt: 1 }] },
    ],
    ['ok while it works off a backlog', { ...ran('succeeded'), ...dueFor(900_000) }],
    [
      'finished with no tick left',
      {
        ...ran('succeeded'),
        definition: { ...dueFor(9).definition, handler: 'h' },
        through: nowMs,
      },
    ],
    [
      'failing, and not finished, if its only tick has failed',
      { ...ran('failed'), definition: { ...dueFor(9).definition, handler: 'h' }, through: nowMs },
    ],
    ['paused whatever its history', { ...ran('failed'), pausedAt: 0 }],
    [
      'overdue, not unowned, while it has no owner for want of a master',
      { ...dueFor(90_000), owner: undefined },
    ],
  ])('is %s', ([sentence, job]) => {
    expect(report(job).state).toBe(sentence.split(/[ ,]/)[0]);
  });

  test('is unowned when no member has it', () => {
    expect(report({ ...dueFor(90_000), owner: undefined }, false).state).toBe('unowned');
  });

  test('is unowned, and not running, when its only runner has died', () => {
    expect(report({ running: {} }, false, false)).toMatchObject({
      state: 'unowned',
      problem: 'unowned',
    });
  });
});

test('failures are counted back to the last success, whose end is given', () => {
  expect(report(ran('skipped', 'failed', 'missed', 'succeeded', 'failed'))).toMatchObject({
    failures: 2,
    lastFailure: { error: 'error 1' },
    lastSuccessAt: new Date(nowMs - 4000 + 5),
  });
});

test('failures in a row are counted past the length of the history, also beside 0.1.0', () => {
  const draft = { ...blankRecord('job'), ...ran('succeeded', 'failed') };
  for (let count = 1; count <= 87; count++) {
    addEntry(draft, { tick: count, outcome: count % 5 ? 'failed' : 'interrupted', error: 'no' });
    if (count % 3 === 0) addEntry(draft, { tick: count, outcome: 'skipped' });
    expect(report(draft).failures).toBe(count);
  }
  expect(historyOf(draft).length).toBeLessThan(25);

  // That release adds its entries in front, with no count.
  const withOld = (...outcomes) => ({
    ...draft,
    history: [...ran(...outcomes).history, ...draft.history],
  });
  expect(report(withOld('failed', 'failed')).failures).toBe(89);
  expect(report(withOld('failed', 'succeeded')).failures).toBe(1);
  addEntry(draft, { tick: 88, outcome: 'succeeded' });
  addEntry(draft, { tick: 89, outcome: 'failed' });
  expect(report(draft).failures).toBe(1);
});

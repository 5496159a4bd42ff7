import { describe, expect, test } from 'vitest';
import { reportOn } from '#lib/status/job-report';

const nowMs = 1_000_000;
const ran = (...outcomes) => ({
  history: outcomes.map((outcome, index) => {
    const at = new Date(nowMs - 1000 * (index + 1));
    return { outcome, scheduledAt: at, startedAt: at, durationMs: 5, error: `error ${index}` };
  }),
});
const dueFor = (ms) => ({ dueSince: new Date(nowMs - ms) });
const report = (job, hasMaster = true) =>
  reportOn({ name: 'job', owner: 'r0', paused: false, history: [], ...job }, { nowMs, hasMaster });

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
    ['paused whatever its history', { ...ran('failed'), paused: true }],
    ['unowned when no member has it', { ...dueFor(90_000), owner: undefined }],
  ])('is %s', ([sentence, job]) => {
    expect(report(job).state).toBe(sentence.split(' ')[0]);
  });

  test('is overdue, not unowned, when the whole app is down', () => {
    expect(report({ ...dueFor(90_000), owner: undefined }, false).state).toBe('overdue');
  });
});

test('failures are counted back to the last success, whose end is given', () => {
  expect(report(ran('skipped', 'failed', 'missed', 'succeeded', 'failed'))).toMatchObject({
    failures: 2,
    lastFailure: { error: 'error 1' },
    lastSuccessAt: new Date(nowMs - 4000 + 5),
  });
});

/** `retry`, and the causes by which it picks. */
import { describe, expect } from 'vitest';
import { ticksToRetry } from '#lib/jobs/state/reruns';
import { jobFromJson } from '#lib/jobs/store/codec';
import { originOf } from '#lib/support/errors';
import { suffer } from '../simulation/faults';
import { range } from '../simulation/search';
import { HOUR_MS, MINUTE_MS, NEVER_DUE, test } from '../support/virtual';

const HOURLY = { cron: '0 1 * * * *', timeZone: 'UTC' };
const minutesOf = (runs) => runs.map(({ scheduledAt }) => (scheduledAt % HOUR_MS) / MINUTE_MS);

/** A handler that does what `behave` says. */
async function reports(virtual, names, { timing = HOURLY as any, ...options } = {} as any) {
  const state = { runs: [] as any[], behave: (_run, _app): any => {} };
  const run = (given, app) => (state.runs.push(given), state.behave(given, app));
  const config = { handlers: { report: { ...options, run } } };
  const app = await virtual.add(config);
  for (const name of names) await app.call('schedule', name, { handler: 'report', ...timing });
  return Object.assign(state, { app, config });
}
const fail = ({ job }) => {
  throw new TypeError(`no ledger for ${job}`);
};

describe('retry', () => {
  test('runs the ticks of one cause once, under their own times, within the concurrency', async ({
    virtual,
  }) => {
    const names = range(30).map((index) => `r${index}`);
    const state = await reports(virtual, names, { concurrency: 3 });
    const { app, runs } = state;
    state.behave = (run) => {
      if (run.job.endsWith('7')) throw new RangeError(run.job);
      if (run.job.length === 2) fail(run);
    };
    await virtual.pass(2 * MINUTE_MS);
    const [{ causes, states }] = (await app.status()).handlers;
    expect(states).toEqual({ failing: 12, ok: 18 });
    expect(causes).toMatchObject([
      {
        count: 9,
        origin: expect.stringMatching(/^TypeError at \S*fail \(retry\.test\.ts:\d+:\d+\)$/),
      },
      { count: 3, origin: expect.stringMatching(/^RangeError at /) },
    ]);
    expect((await app.call('get', 'r1')).lastRun.cause).toBe(causes[0].id);

    runs.length = 0;
    let [running, most] = [0, 0];
    state.behave = async () => {
      most = Math.max(most, ++running);
      await app.sleep(10 * MINUTE_MS);
      running--;
    };
    const target = { handler: 'report', cause: ` ${causes[0].id.toUpperCase()} ` };
    const counts = await virtual.finish(Promise.all([1, 2].map(() => app.jobs.retry(target))));
    await virtual.pass(40 * MINUTE_MS);
    expect([counts[0] + counts[1], await app.call('retry', target), most]).toEqual([9, 0, 3]);
    expect(runs.map<string>(({ job }) => job).toSorted()).toEqual(
      names.filter((name) => /^r[^7]$/.test(name)),
    );
    expect(new Set(minutesOf(runs))).toEqual(new Set([1]));
    expect((await app.status()).handlers[0].states).toEqual({ failing: 3, ok: 27 });
  });

  test('takes a name or a prefix, also of declared jobs, and carries on from the checkpoint', async ({
    virtual,
  }) => {
    const state = await reports(virtual, ['a:1', 'a:2', 'b:1']);
    const { app, runs } = state;
    state.behave = async (run) => (await run.checkpoint(run.job), fail(run));
    app.jobs.add('a:declared', HOURLY.cron, (run) => (runs.push(run), state.behave(run, app)), {
      timeZone: 'UTC',
    });
    await virtual.pass(2 * MINUTE_MS);
    state.behave = () => {};
    runs.length = 0;
    expect([await app.call('retry', 'a:2'), await app.call('retry', { prefix: 'a:' })]).toEqual([
      1, 2,
    ]);
    await virtual.pass(1000);
    expect(runs.map<string>(({ lastCheckpoint }) => lastCheckpoint).toSorted()).toEqual([
      'a:1',
      'a:2',
      'a:declared',
    ]);
  });

  test('leaves alone a tick that a later one has followed, one that was cancelled, and one that will be tried again', async ({
    virtual,
  }) => {
    const state = await reports(virtual, ['later', 'cancelled', 'waiting'], {
      retries: 1,
      backoff: { firstMs: 30 * MINUTE_MS, maxMs: HOUR_MS },
    });
    const { app } = state;
    state.behave = fail;
    await virtual.pass(HOUR_MS);
    state.behave = (run) => run.job === 'later' || fail(run);
    await virtual.pass(2 * MINUTE_MS);
    await app.call('cancel', 'cancelled');
    expect(await app.call('retry', { handler: 'report' })).toBe(0);
    expect(await app.call('retry', 'later', { since: new Date(0) })).toBe(1);
  });

  test('finds the failure behind the ticks that a pause has skipped', async ({ virtual }) => {
    const state = await reports(virtual, ['a']);
    state.behave = fail;
    await virtual.pass(2 * MINUTE_MS);
    await state.app.call('pause', 'a');
    await virtual.pass(2 * HOUR_MS);
    expect((await state.app.call('history', 'a'))[0].outcome).toBe('skipped');
    expect(await state.app.call('retry', 'a')).toBe(1);
  });

  test('with since, runs each missed tick of a row in order, and none again when the history has moved on', async ({
    virtual,
  }) => {
    const timing = { cron: '0 * * * * *', timeZone: 'UTC' };
    const { app: first, runs, config } = await reports(virtual, ['a'], { timing, missed: 'skip' });
    await virtual.finish(first.close());
    await virtual.pass(50.5 * MINUTE_MS);
    const app = await virtual.add(config);
    await virtual.pass(1000);
    const since = new Date(virtual.nowMs - 45 * MINUTE_MS).toISOString();
    expect(await app.call('retry', 'a', { since })).toBe(45);
    await virtual.pass(10_000);
    expect(minutesOf(runs)).toEqual(range(45).map((index) => index + 6));
    await virtual.pass(HOUR_MS);
    expect(await app.call('retry', 'a', { since })).toBe(0);
    expect(await app.call('retry', 'a', { since: new Date(0) })).toBe(5);
  });

  test('refuses a job with more ticks than can wait, and goes on with the others', async ({
    virtual,
  }) => {
    const { app: first, config } = await reports(virtual, ['rare'], { missed: 'skip' });
    await first.call('schedule', 'frequent', { handler: 'report', everyMs: 1000 });
    await virtual.finish(first.close());
    await virtual.pass(10 * MINUTE_MS);
    const app = await virtual.add(config);
    await virtual.pass(1000);
    const since = new Date(0);
    await expect(app.call('retry', 'frequent', { since })).rejects.toThrow('128 triggers waiting');
    expect(await app.call('retry', { handler: 'report', since })).toBe(1);
  });

  test.for(['lose-reply', 'lose-request'])(
    'asks once when the link has a %s',
    async (mishap, { virtual }) => {
      const state = await reports(virtual, ['a']);
      state.behave = fail;
      await virtual.pass(2 * MINUTE_MS);
      const web = await virtual.add({ autoJoin: false });
      await web.call('get', 'a');
      suffer(virtual, web.member, {
        kind: 'mishap',
        mishap,
        path: 'schedules/',
        durationMs: 1000,
      });
      const connections = web.replica.records.client.connectionCount;
      expect(await web.call('retry', 'a')).toBe(1);
      await virtual.pass(MINUTE_MS);
      expect([state.runs.length, web.replica.records.client.connectionCount > connections]).toEqual(
        [2, true],
      );
    },
  );
});

test('an old tick that succeeds does not make up for the newest, nor does one that fails spoil it', async ({
  virtual,
}) => {
  const state = await reports(virtual, ['a']);
  const { app, runs } = state;
  const rerun = async (index) => {
    await app.call('trigger', 'a', { scheduledAt: runs[index].scheduledAt });
    await virtual.pass(1000);
    return (await app.status()).jobs[0];
  };
  state.behave = fail;
  await virtual.pass(2.5 * HOUR_MS);
  state.behave = () => {};
  expect(await rerun(0)).toMatchObject({ state: 'failing', failures: 3 });
  expect(await rerun(2)).toMatchObject({ state: 'ok', failures: 0 });
  state.behave = fail;
  expect(await rerun(1)).toMatchObject({ state: 'ok', lastRun: { outcome: 'failed' } });
});

test('the causes of a handler are the ten most frequent, and a timeout and a shard have theirs', async ({
  virtual,
}) => {
  const classes = range(12).map(
    (index) => ({ [`E${index}`]: class extends Error {} })[`E${index}`],
  );
  const app = await virtual.add({
    handlers: {
      many: { run: ({ data }) => Promise.reject(new classes[data]()) },
      slow: { timeoutMs: 1000, run: ({ signal }, own) => own.sleep(Infinity, signal) },
      parts: { shards: 2, run: (run) => run.shard.index && fail(run) },
    },
  });
  const data = [...range(12), 11];
  for (const [index, each] of data.entries())
    await app.call('schedule', `m${index}`, { handler: 'many', ...HOURLY, data: each });
  for (const handler of ['slow', 'parts'])
    await app.call('schedule', handler, { handler, ...HOURLY });
  await app.call('schedule', 'idle', { handler: 'many', cron: NEVER_DUE });
  await virtual.pass(2 * MINUTE_MS);
  const [many, parts, slow] = (await app.status()).handlers;
  expect([many.causes.length, many.otherFailures, many.schedules]).toEqual([10, 2, 14]);
  expect([many, parts, slow].map(({ causes }) => causes[0].origin.split(' at ')[0])).toEqual([
    'E11',
    'TypeError',
    'timed out',
  ]);
});

test.for<any>([
  [
    '    at Reports.send (/srv/releases/42/dist/reports.js:7:9)',
    'at Reports.send (reports.js:7:9)',
  ],
  ['    at file:///srv/app%20(2)/main.mjs:1:20', 'at main.mjs:1:20'],
  [
    '    at async Reports.send (C:\\Program Files (x86)\\app\\reports.js:7:9)',
    'at async Reports.send (reports.js:7:9)',
  ],
  [
    '    at TCPConnectWrap.afterConnect [as oncomplete] (node:net:1611:16)',
    'at TCPConnectWrap.afterConnect [as oncomplete] (node:net:1611:16)',
  ],
])('the origin of %s has no folder, and nothing of the message', ([frame, place]) => {
  const message = 'tenant 7\n    at its own (file.js:1:1)';
  const error = Object.assign(new RangeError(message), {
    stack: `RangeError: ${message}\n${frame}`,
  });
  expect(originOf(error)).toBe(`RangeError ${place}`);
});

test('whatever is thrown has a short origin', () => {
  const long = Object.assign(new Error(), { stack: `Error\n    at ${'名'.repeat(1e6)}` });
  expect(['tenant 7', undefined, Object.create(null)].map(originOf)).toEqual([
    'String',
    'undefined',
    'object',
  ]);
  expect(Buffer.byteLength(originOf(long))).toBeLessThanOrEqual(100);
});

test('a row of missed ticks says nothing of a tick between its ends that has an entry', () => {
  const row = { tick: 1000, lastTick: 3000, ticks: 2, outcome: 'missed' };
  const schedule = { time: NEVER_DUE, zone: 'UTC' };
  const retried = (...older) =>
    ticksToRetry(jobFromJson({ schedule, history: [row, ...older] } as any), { sinceMs: 0 });
  const missed = { tick: 2000, lastTick: 2000, ticks: 1, outcome: 'missed' };
  const redone = { ...missed, redone: [[2000, 2000]] };
  expect(retried(missed)).toEqual([1000, 2000, 3000]);
  expect(retried({ tick: 2000, outcome: 'succeeded' }, redone)).toEqual([1000, 3000]);
  expect(retried(redone)).toEqual([1000, 3000]);
  expect(retried({ tick: 2000, outcome: 'cancelled' }, missed)).toEqual([1000, 3000]);
});

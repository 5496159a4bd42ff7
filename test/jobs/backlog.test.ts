/** Ticks that wait: for a slot, for their own job, or for the end of a pause. */
import { RetryAfterError } from 'nestjs-zk-leader';
import { describe, expect } from 'vitest';
import { range } from '../simulation/search';
import { HOUR_MS, MINUTE_MS, NEVER_DUE, test } from '../support/virtual';

const AT_00_01 = '0 1 0 * * *';

/** A handler with one slot, whose runs take `workMs`. */
function reports(workMs, options = {}) {
  const runs: any[] = [];
  const run = (given, app) => (runs.push(given), app.sleep(workMs, given.signal));
  const config = { handlers: { report: { concurrency: 1, ...options, run } } };
  return { runs, config, names: () => runs.map<string>(({ job }) => job) };
}
const store = (app, name, timing) => app.call('schedule', name, { handler: 'report', ...timing });
const statesOf = ({ jobs }) => jobs.map(({ state }) => state);

describe('a tick that waits for a slot', () => {
  const upheavals = {
    'a deploy': async (virtual, app, config) => {
      await virtual.add(config);
      await virtual.finish(app.close(MINUTE_MS));
    },
    'an hour with no replica after a crash': async (virtual, app, config) => {
      app.kill('host');
      await virtual.pass(HOUR_MS);
      await virtual.add(config);
    },
    'a stall of the link': (virtual, app) =>
      (app.member.route.cutUntilMs = app.member.appRoute.cutUntilMs = virtual.timeline.now + 3000),
  };
  for (const missed of ['latest', 'all']) {
    test.for(Object.keys(upheavals))(
      `runs after %s, under missed: ${missed}`,
      async (name, { virtual }) => {
        const { names, config } = reports(5000, { missed });
        const app = await virtual.add(config);
        for (const index of range(10))
          await store(app, `r${index}`, { cron: AT_00_01, timeZone: 'UTC' });
        await virtual.until(() => names().length === 4);
        await upheavals[name](virtual, app, config);
        await virtual.pass(MINUTE_MS);
        expect(names().toSorted()).toEqual(range(10).map((index) => `r${index}`));
      },
    );
  }

  test('runs after a shutdown that came a moment after it fell due', async ({ virtual }) => {
    const { names, config } = reports(100);
    const before = await virtual.add(config);
    const dueMs = virtual.nowMs + MINUTE_MS;
    // The last one falls due behind the others, and has no driver yet.
    const calls = range(201).map((index) => {
      const startAt = new Date(dueMs + (index < 200 ? 0 : 100));
      return before.jobs.schedule(`r${index}`, {
        handler: 'report',
        everyMs: 9 * HOUR_MS,
        startAt,
      });
    });
    await virtual.finish(Promise.all(calls));
    await virtual.pass(dueMs + 300 - virtual.nowMs);
    await virtual.finish(before.close());
    await virtual.pass(HOUR_MS);
    await virtual.add(config);
    await virtual.pass(MINUTE_MS);
    expect(new Set(names()).size).toBe(201);
  });

  test.for(['returns', 'throws'])(
    'starts only once the outcome of the run before it, which %s, is stored',
    async (ending, { virtual }) => {
      const claimsAtStart: number[] = [];
      const folder = '/zk-leader/sim/schedules';
      const hasClaim = (name) =>
        virtual.ensemble.read('get', `${folder}/${name}`).data.includes('"claim"');
      const run = ({ job }) => {
        claimsAtStart.push(virtual.ensemble.read('children', folder).filter(hasClaim).length);
        // A stack of its own has to be stored first, so the next claim gets ahead of this outcome.
        if (ending === 'throws') throw new Error('It has failed.', { cause: new Error(job) });
      };
      const config = { handlers: { report: { concurrency: 1, run } } };
      const app = await virtual.add(config);
      const at = new Date(virtual.nowMs + MINUTE_MS);
      for (const index of range(10)) await store(app, `r${index}`, { at });
      app.member.appRoute.slow = { untilMs: Infinity, requestMs: 20, replyMs: 20 };
      await virtual.until(() => claimsAtStart.length === 10, 2 * MINUTE_MS);
      expect(claimsAtStart).toEqual(range(10).map(() => 1));
    },
  );

  test('takes one round trip, since its claim goes with the outcome before it', async ({
    virtual,
  }) => {
    const startsMs: number[] = [];
    const run = () => void startsMs.push(virtual.nowMs);
    const app = await virtual.add({ handlers: { report: { concurrency: 1, run } } });
    const at = new Date(virtual.nowMs + MINUTE_MS);
    for (const index of range(11)) await store(app, `r${index}`, { at });
    app.member.appRoute.slow = { untilMs: Infinity, requestMs: 50, replyMs: 50 };
    await virtual.until(() => startsMs.length === 11, 2 * MINUTE_MS);
    expect(Math.round((startsMs[10] - startsMs[0]) / 10 / 100)).toBe(1);
  });

  test('is neither claimed nor missed meanwhile', async ({ virtual }) => {
    const { runs, config } = reports(2000, { concurrency: 2 });
    const app = await virtual.add(config);
    const at = new Date(virtual.nowMs);
    for (const name of 'abcde') await store(app, name, { at });
    await virtual.pass(1500);
    expect([runs.length, (await app.call('list')).filter((job) => job.running).length]).toEqual([
      2, 2,
    ]);
    await virtual.pass(6000);
    expect((await app.call('list')).map(({ history }) => history[0].outcome)).toEqual(
      Array(5).fill('succeeded'),
    );
  });

  test.for([{ missedWithinMs: 3000 }, { missed: 'skip' }])(
    'is missed at its deadline, under %j',
    async (options, { virtual }) => {
      const { names, config } = reports(5000, options);
      const app = await virtual.add(config);
      for (const name of 'ab') await store(app, name, { cron: AT_00_01, timeZone: 'UTC' });
      await virtual.pass(2 * MINUTE_MS);
      expect(names()).toEqual(['a']);
      expect(await app.call('history', 'b')).toMatchObject([{ outcome: 'missed' }]);
    },
  );

  test('runs, as does one that fell due while no replica was up', async ({ virtual }) => {
    const { names, config } = reports(5000);
    const before = await virtual.add(config);
    for (const name of ['a', 'b']) await store(before, name, { cron: AT_00_01, timeZone: 'UTC' });
    await store(before, 'later', { cron: '0 10 0 * * *', timeZone: 'UTC' });
    await virtual.until(() => names().length === 1);
    await virtual.finish(before.close());
    await virtual.pass(HOUR_MS);
    const after = await virtual.add(config);
    await virtual.pass(20_000);
    expect(names().toSorted()).toEqual(['a', 'b', 'later']);
    expect(await after.call('history', 'later')).toMatchObject([{ outcome: 'succeeded' }]);
  });

  test.for([
    ['a one-off', (nowMs) => ({ at: new Date(nowMs + HOUR_MS) })],
    ['another expression', () => ({ cron: NEVER_DUE })],
  ] as const)(
    'runs although nobody was there for it, and its schedule becomes %s',
    async ([, timing], { virtual }) => {
      const { runs, config } = reports(5000);
      const outsider = await virtual.add({ ...config, autoJoin: false });
      await store(outsider, 'a', { cron: AT_00_01, timeZone: 'UTC' });
      await virtual.pass(HOUR_MS);
      await store(outsider, 'a', timing(virtual.nowMs));
      const app = await virtual.add(config);
      await virtual.pass(MINUTE_MS);
      expect(runs).toMatchObject([{ scheduledAt: new Date('2026-01-01T00:01Z') }]);
      expect(await app.call('history', 'a')).toMatchObject([{ outcome: 'succeeded' }]);
    },
  );

  test('goes before younger ones, whichever was stored first', async ({ virtual }) => {
    const { names, config } = reports(1000);
    const app = await virtual.add(config);
    for (const ageMs of [0, 100, 300, 200])
      await store(app, `${ageMs}`, { at: new Date(virtual.nowMs - 10 * ageMs) });
    await virtual.until(() => names().length === 4);
    expect(names()).toEqual(['0', '300', '200', '100']);
  });

  test('gives way to a newer tick of its schedule, which keeps its place', async ({ virtual }) => {
    const { runs, config } = reports(25_000);
    const app = await virtual.add(config);
    await store(app, 'long', { at: new Date(virtual.nowMs) });
    await store(app, 'often', { everyMs: 10_000 });
    await virtual.until(() => runs.length === 2);
    expect(runs[1].scheduledAt.toISOString()).toMatch('T00:00:20.000Z');
    expect(await app.call('history', 'often')).toMatchObject([{ outcome: 'missed', ticks: 1 }]);
  });

  test('outlasts a change of its times, and has the data of the moment when it starts', async ({
    virtual,
  }) => {
    const { runs, config } = reports(5000);
    const app = await virtual.add(config);
    for (const name of ['a', 'b'])
      await store(app, name, { cron: AT_00_01, timeZone: 'UTC', data: 'old' });
    await virtual.until(() => runs.length === 1);
    const waiting = runs[0].job === 'a' ? 'b' : 'a';
    await store(app, waiting, { cron: NEVER_DUE, data: 'new' });
    await virtual.pass(10_000);
    expect(runs[1]).toMatchObject({ job: waiting, data: 'new', scheduledAt: runs[0].scheduledAt });
  });

  for (const shards of [undefined, 2]) {
    test.for(['cancel', 'unschedule'])(
      `is reached by %s, with shards: ${shards}`,
      async (method, { virtual }) => {
        const { names, config } = reports(5000, { shards });
        const app = await virtual.add(config);
        for (const name of ['first', 'second'])
          await store(app, name, { at: new Date(virtual.nowMs) });
        await virtual.pass(1000);
        await app.call(method, 'second');
        await virtual.pass(30_000);
        expect(new Set(names())).toEqual(new Set(['first']));
        if (method === 'cancel')
          expect(await app.call('history', 'second')).toMatchObject([{ outcome: 'cancelled' }]);
      },
    );
  }

  test('is not one that is yet to come, for a caller whose clock is ahead', async ({ virtual }) => {
    const { names, config } = reports(10);
    const app = await virtual.add(config);
    const caller = await virtual.add({ autoJoin: false, skewMs: HOUR_MS });
    await store(app, 'soon', { at: new Date(virtual.nowMs + 10_000) });
    await caller.call('cancel', 'soon');
    await virtual.pass(20_000);
    expect(names()).toEqual(['soon']);
  });

  test.for(['one-off', 'recurring'])(
    'runs after a short pause, if it is %s',
    async (kind, { virtual }) => {
      const { names, config } = reports(5000);
      const app = await virtual.add(config);
      const at = new Date(Date.UTC(2026, 0, 1, 0, 1));
      await store(app, 'first', { at: new Date(+at - 100) });
      await store(app, 'second', kind === 'one-off' ? { at } : { cron: AT_00_01, timeZone: 'UTC' });
      await virtual.pass(+at + 1000 - virtual.nowMs);
      await app.call('pause', 'second');
      await virtual.pass(300);
      await app.call('resume', 'second');
      await virtual.pass(20_000);
      expect(names()).toEqual(['first', 'second']);
    },
  );

  test('is waiting while runs start, and its handler is overdue once none does', async ({
    virtual,
  }) => {
    let workMs = 10_000;
    const run = ({ signal }, app) => app.sleep(workMs, signal);
    const app = await virtual.add({ handlers: { report: { concurrency: 1, run } } });
    const at = new Date(virtual.nowMs);
    for (const index of range(12)) await store(app, `r${index}`, { at });
    await virtual.pass(95_000);
    const moving = await app.status();
    expect([statesOf(moving).toSorted(), moving.troubles]).toEqual([
      [...Array(9).fill('finished'), 'running', 'waiting', 'waiting'],
      [],
    ]);
    workMs = Infinity;
    await virtual.pass(90_000);
    expect((await app.status()).troubles).toMatchObject([{ problem: 'overdue' }]);
  });
});

test.for([
  [undefined, ['reminder']],
  [1000, []],
])(
  'with missedWithinMs: %s, a one-off that is paused over its time runs as %j after the resume',
  async ([missedWithinMs, expected], { virtual }) => {
    const { names, config } = reports(0, { missedWithinMs });
    const app = await virtual.add(config);
    await store(app, 'reminder', { at: new Date(virtual.nowMs + 1000) });
    await app.call('pause', 'reminder');
    await virtual.pass(10_000);
    expect(names()).toEqual([]);
    await app.call('resume', 'reminder');
    await virtual.pass(1000);
    expect(names()).toEqual(expected);
  },
);

test("under missed: 'all', the ticks behind a long run outlast its replica", async ({
  virtual,
}) => {
  const ticks = [];
  const run = ({ scheduledAt }, app) =>
    ticks.push(scheduledAt.getUTCSeconds()) === 1 && app.sleep(Infinity);
  const config = {
    jobs: { job: { cron: '*/10 * * * * *', missed: 'all', run } },
  };
  const first = await virtual.add(config);
  await virtual.pass(40_000);
  first.kill();
  await virtual.add(config);
  await virtual.pass(1000);
  expect(ticks).toEqual([10, 20, 30, 40]);
});

test('a one-off that was stored during a long run outlasts its replica', async ({ virtual }) => {
  const { runs, config } = reports(HOUR_MS);
  const app = await virtual.add(config);
  await store(app, 'r', { at: new Date(virtual.nowMs) });
  await virtual.pass(1000);
  const at = new Date(virtual.nowMs + 2000);
  await store(app, 'r', { at });
  await virtual.pass(MINUTE_MS);
  app.kill('host');
  await virtual.add(config);
  await virtual.pass(MINUTE_MS);
  expect(runs.slice(1).map(({ scheduledAt }) => scheduledAt)).toEqual([at]);
});

test('a trigger that has waited behind a long run outlasts its replica', async ({ virtual }) => {
  const seen = [];
  const run = ({ data }, app) => seen.push(data) === 1 && app.sleep(Infinity);
  const config = { jobs: { job: { cron: NEVER_DUE, run } } };
  const first = await virtual.add(config);
  for (const data of ['long', 'behind']) await first.call('trigger', 'job', { data });
  await virtual.pass(6 * MINUTE_MS);
  first.kill();
  await virtual.add(config);
  await virtual.pass(1000);
  expect(seen).toEqual(['long', 'behind']);
});

test('a run that a deploy has moved is running, and no trouble', async ({ virtual }) => {
  const attempts = [];
  const run = ({ attempt, signal }, app) => (attempts.push(attempt), app.sleep(Infinity, signal));
  const config = { jobs: { job: { cron: NEVER_DUE, retries: 1, run } } };
  const [old, next] = [await virtual.add(config), await virtual.add(config)];
  await old.call('trigger', 'job');
  await virtual.until(() => attempts.length === 1);
  await virtual.finish(old.close());
  await virtual.until(() => attempts.length === 2);
  expect(await next.status()).toMatchObject({
    jobs: [{ state: 'running', failures: 0 }],
    troubles: [],
  });
});

test('a schedule is unowned while no worker is up', async ({ virtual }) => {
  const { config } = reports(0);
  const web = await virtual.add({ ...config, autoJoin: false });
  await store(web, 'report', { cron: NEVER_DUE });
  expect(statesOf(await web.status())).toEqual(['unowned']);
  await virtual.add(config);
  expect(statesOf(await web.status())).toEqual(['ok']);
});

test('a frequent job that kills its process waits ever longer, until a run survives', async ({
  virtual,
}) => {
  const startsMs = [];
  const run = (_, app) => startsMs.push(virtual.nowMs) <= 3 && app.kill();
  const config = { jobs: { job: { cron: '* * * * * *', run } } };
  for (let count = 0; count < 4; count++) await virtual.add(config);
  await virtual.until(() => startsMs.length === 6);
  const gaps = startsMs
    .slice(2)
    .map((ms, index) => Math.round((ms - startsMs[index + 1]) / 10_000) * 10);
  expect(gaps).toEqual([60, 120, 0, 0]);
});

test.for([
  ['its data', 'report', [1, 1]],
  ['no other handler', 'other', [1]],
])(
  "a trigger's retry that goes ahead of a paused tick has %s",
  async ([, handler, seen], { virtual }) => {
    const runs: any[] = [];
    const run = ({ data, scheduledAt }) => {
      if (+scheduledAt % MINUTE_MS === 0) throw new RetryAfterError(HOUR_MS);
      if (runs.push(data) === 1) throw new Error('on purpose');
    };
    const options = { retries: 1, backoff: { firstMs: 5000 }, run };
    const app = await virtual.add({ handlers: { report: options, other: options } });
    const timing = { cron: AT_00_01, timeZone: 'UTC' };
    await store(app, 'r', { ...timing, data: 1 });
    await virtual.pass(MINUTE_MS + 1000);
    await app.call('pause', 'r');
    await app.call('trigger', 'r');
    await virtual.pass(1000);
    await store(app, 'r', { ...timing, handler, data: 2 });
    await virtual.pass(10_000);
    expect(runs).toEqual(seen);
  },
);

test('a driver that is stopped in the midst of a pass keeps no slot', async ({ virtual }) => {
  const names: string[] = [];
  const run = ({ job }, app) => (names.push(job), app.sleep(1000));
  const app = await virtual.add({ handlers: { report: { concurrency: 1, run } } });
  const { stored } = app.replica.jobs;
  const store = (name) =>
    app.call('schedule', name, { handler: 'report', at: new Date(virtual.nowMs) });
  for (const name of ['running', 'stopped']) await store(name);
  const job = stored.jobOf('stopped');
  const load = job.load.bind(job);
  job.load = () => load().finally(() => job.stop());
  job.wake();
  await store('next');
  await virtual.pass(5000);
  expect(names).toEqual(['running', 'next']);
});

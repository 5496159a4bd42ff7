/** What a job owes, by the rules of docs/jobs.md, in the corners where work could get lost. */
import { RetryAfterError } from 'nestjs-zk-leader';
import { describe, expect } from 'vitest';
import { range } from '../simulation/search';
import { DAY_MS, HOUR_MS, MINUTE_MS, NEVER_DUE, test } from '../support/virtual';

const HOURLY = { cron: '0 * * * *', timeZone: 'UTC' };

function recording(work = (_run, _app): unknown => {}) {
  const runs: any[] = [];
  const run = (given, app) => {
    const { job, scheduledAt, attempt, retriesLeft, data, lastCheckpoint } = given;
    const atMs = app.process.clock.wallMs();
    runs.push({ job, tick: +scheduledAt, attempt, retriesLeft, data, lastCheckpoint, atMs });
    return work(given, app);
  };
  return { runs, run };
}
const outcomesOf = async (app, name = 'job') =>
  (await app.call('history', name)).map(({ outcome }) => outcome).toReversed();

describe('after two days with no replica, an hourly job', () => {
  test.for([
    { options: {}, count: 1 },
    { options: { missed: 'all' }, count: 24 },
    { options: { missed: 'all', missedWithinMs: 3 * HOUR_MS }, count: 3 },
    { options: { missed: 'all', missedWithinMs: 3 * DAY_MS }, count: 48 },
    { options: { missedWithinMs: 10 * MINUTE_MS }, count: 0 },
    { options: { missed: 'skip' }, count: 0 },
  ])('runs $count of its ticks under $options', async ({ options, count }, { virtual }) => {
    const { runs, run } = recording();
    const config = { jobs: { job: { ...HOURLY, ...options, run } } };
    await virtual.finish((await virtual.add(config)).close());
    await virtual.pass(2 * DAY_MS + 30 * MINUTE_MS);
    const app = await virtual.add(config);
    await virtual.pass(5000);
    const hours = runs.map(({ tick }) => (tick - Date.UTC(2026, 0, 1)) / HOUR_MS);
    expect(hours).toEqual(range(count, 49 - count));
    const missed = app.events.filter(({ outcome }) => outcome === 'missed');
    expect(missed.reduce((sum, { ticks }) => sum + ticks, 0)).toBe(48 - count);
  });
});

test("under missed: 'all', the newest tick is owed although it is over a day old", async ({
  virtual,
}) => {
  const { runs, run } = recording();
  const config = { jobs: { job: { cron: '0 0 2 * *', missed: 'all', run } } };
  await virtual.finish((await virtual.add(config)).close());
  await virtual.pass(5 * DAY_MS);
  await virtual.add(config);
  await virtual.pass(1000);
  expect(runs).toMatchObject([{ tick: Date.UTC(2026, 0, 2) }]);
});

test.for([
  { ageMs: 4 * MINUTE_MS, outcome: 'succeeded' },
  { ageMs: 6 * MINUTE_MS, outcome: 'missed' },
  { ageMs: 6 * MINUTE_MS, missedWithinMs: HOUR_MS, outcome: 'succeeded' },
  { ageMs: -MINUTE_MS, outcome: 'succeeded' },
])(
  'a declared date that is $ageMs ms old at first has $outcome a day later',
  async (each, { virtual }) => {
    const { ageMs, missedWithinMs, outcome } = each;
    const cron = new Date(virtual.nowMs - ageMs);
    const config = { jobs: { job: { cron, missedWithinMs, run: () => {} } } };
    const first = await virtual.add(config);
    await virtual.pass(1000);
    await virtual.finish(first.close());
    await virtual.pass(DAY_MS);
    const app = await virtual.add(config);
    await virtual.pass(1000);
    expect(await outcomesOf(app)).toEqual([outcome]);
  },
);

test("a declared job's newest tick outlasts a deploy that changes its times", async ({
  virtual,
}) => {
  const { runs, run } = recording();
  await virtual.finish((await virtual.add({ jobs: { job: { ...HOURLY, run } } })).close());
  await virtual.pass(2.5 * HOUR_MS);
  const app = await virtual.add({ jobs: { job: { cron: '15 * * * *', run } } });
  await virtual.pass(1000);
  expect(runs).toMatchObject([{ tick: Date.UTC(2026, 0, 1, 2) }]);
  expect(await outcomesOf(app)).toEqual(['missed', 'succeeded']);
});

test('a deploy that renames a handler during a burst loses no tick', async ({ virtual }) => {
  const { runs, run } = recording(async ({ checkpoint, signal, lastCheckpoint }, app) => {
    await checkpoint('half');
    if (!lastCheckpoint) await app.sleep(1000, signal);
  });
  const old = await virtual.add({ handlers: { old: { retries: 1, concurrency: 5, run } } });
  const at = new Date(virtual.nowMs);
  const storeAll = (app, handler) =>
    virtual.finish(
      Promise.all(range(30).map((index) => app.jobs.schedule(`r${index}`, { handler, at }))),
    );
  await storeAll(old, 'old');
  await virtual.until(() => runs.length === 10);
  const app = await virtual.add({ handlers: { new: { retries: 1, run } } });
  await virtual.finish(old.close(0));
  await storeAll(app, 'new');
  await virtual.pass(10_000);

  const { troubles, handlers } = await app.status();
  expect(troubles).toMatchObject([{ problem: 'failing', count: 5 }]);
  expect(handlers[0].causes).toMatchObject([{ origin: 'handler replaced', count: 5 }]);
  expect(await app.call('retry', { handler: 'new' })).toBe(5);
  await virtual.pass(5000);
  expect(runs.slice(-5).map(({ lastCheckpoint }) => lastCheckpoint)).toEqual(Array(5).fill('half'));
  expect((await app.call('list')).map(({ lastRun }) => lastRun.outcome)).toEqual(
    Array(30).fill('succeeded'),
  );
});

test.for(['before', 'after'])(
  'a one-off whose runner died after its claim shows as interrupted, if it is stored again %s that is recorded',
  async (when, { virtual }) => {
    const { runs, run } = recording();
    const config = { handlers: { remind: { run } } };
    const [master, web] = [await virtual.add(config), await virtual.add({ autoJoin: false })];
    const options = { handler: 'remind', at: new Date(virtual.nowMs) };
    virtual.ensemble.onWrite = ({ data }) => data?.includes('"claim"') && master.kill('host');
    await web.call('schedule', 'job', options);
    await virtual.until(() => !master.process.isAlive);
    await web.call('unschedule', 'job');
    if (when === 'before') await web.call('schedule', 'job', options);
    await virtual.add(config);
    await virtual.pass(10_000);
    await web.call('schedule', 'job', options);
    expect([runs, await outcomesOf(web)]).toEqual([[], ['interrupted']]);
    expect(await web.call('retry', 'job')).toBe(1);
    await virtual.until(() => runs.length === 1, 1000);
  },
);

describe('a run that finishes while ZooKeeper is away', () => {
  test.for<[string, string, (run, app) => unknown]>([
    ['takes no argument', 'succeeded', (_, app) => app.sleep(8000)],
    ['has read its signal', 'interrupted', ({ signal }, app) => app.sleep(8000, signal)],
    [
      'has had a checkpoint rejected',
      'interrupted',
      ({ checkpoint }, app) => app.sleep(8000).then(() => checkpoint(1).catch(() => {})),
    ],
  ])('and %s has the outcome %s', async ([what, outcome, run], { virtual }) => {
    const app = await virtual.add({ jobs: { job: { cron: NEVER_DUE, run } } });
    await app.call('trigger', 'job');
    await virtual.until(() => app.events.length > 0);
    virtual.ensemble.outage(12_000);
    await virtual.pass(20_000);
    expect([await outcomesOf(app), virtual.errors]).toEqual([[outcome], []]);
    expect(await app.call('retry', 'job')).toBe(Number(what !== 'takes no argument'));
  });

  test.for([
    { options: { timeoutMs: 6000 }, outcome: 'failed' },
    { options: {}, outcome: 'succeeded' },
  ])(
    'is $outcome under $options, and is stuck after a timeout or a cancel',
    async (each, { virtual }) => {
      const run = (_, app) => app.sleep(30_000);
      const app = await virtual.add({ jobs: { job: { cron: NEVER_DUE, ...each.options, run } } });
      await app.call('trigger', 'job');
      await virtual.until(() => app.events.length > 0);
      virtual.ensemble.outage(5000);
      await virtual.pass(10_000);
      await app.call('cancel', 'job');
      await virtual.pass(5000);
      expect((await app.call('get', 'job')).state).toBe('stuck');
      await virtual.pass(20_000);
      expect(await outcomesOf(app)).toEqual([each.outcome]);
    },
  );
});

test('a tick that is run again has its retries and their backoff anew', async ({ virtual }) => {
  const { runs, run } = recording(() => Promise.reject(new Error('no')));
  const job = { cron: NEVER_DUE, retries: 1, backoff: { firstMs: 2000 }, run };
  const app = await virtual.add({ jobs: { job } });
  await app.call('trigger', 'job');
  await virtual.pass(10_000);
  await app.call('retry', 'job');
  await virtual.pass(10_000);
  expect(runs.map(({ retriesLeft }) => retriesLeft)).toEqual([1, 0, 1, 0]);
  expect(runs[3].atMs - runs[2].atMs).toBeCloseTo(2000, -2);
});

test('a backoff from a clock that was a year ahead is no longer for that', async ({ virtual }) => {
  const { runs, run } = recording(
    ({ attempt }) => attempt === 1 && Promise.reject(new Error('no')),
  );
  const config = {
    jobs: { job: { cron: new Date(0), retries: 1, backoff: { firstMs: 5000 }, run } },
  };
  const ahead = await virtual.add({ ...config, skewMs: 365 * DAY_MS });
  await virtual.add(config);
  await ahead.call('trigger', 'job');
  await virtual.pass(1000);
  await virtual.finish(ahead.close());
  await virtual.pass(6000);
  expect(runs.map(({ attempt }) => attempt)).toEqual([1, 2]);
});

test('a clock that is an hour behind for a moment, just as a tick falls due, does not hold up the tick', async ({
  virtual,
}) => {
  const { runs, run } = recording();
  const app = await virtual.add({ handlers: { report: { run } } });
  const { host } = app.member;
  // Jumps are looked for once a second, so at least one of these falls between two looks.
  for (const offsetMs of [0, 500]) {
    const at = new Date(virtual.nowMs + 10_000 + offsetMs);
    await app.call('schedule', `job${offsetMs}`, { handler: 'report', at });
    await virtual.pass(+at - virtual.nowMs - 100);
    host.wallOffsetMs -= HOUR_MS;
    await virtual.pass(200);
    host.wallOffsetMs += HOUR_MS;
    await virtual.pass(4900 - offsetMs);
    expect(runs.at(-1)?.job).toBe(`job${offsetMs}`);
  }
});

test('a trigger and the next tick wait for a shard that is postponed past them', async ({
  virtual,
}) => {
  const { runs, run } = recording(({ shard, attempt }) => {
    if (runs.length <= 2 && shard.index === 1 && attempt === 1)
      throw new RetryAfterError(70 * MINUTE_MS);
  });
  const config = { handlers: { report: { shards: 2, run } } };
  const first = await virtual.add(config);
  await first.call('schedule', 'job', {
    handler: 'report',
    everyMs: HOUR_MS,
    startAt: new Date(virtual.nowMs),
  });
  await virtual.pass(1000);
  await first.call('trigger', 'job');
  await virtual.finish(first.close());
  await virtual.pass(69 * MINUTE_MS);
  const app = await virtual.add(config);
  await virtual.pass(2 * MINUTE_MS);
  expect(await outcomesOf(app)).toEqual(['succeeded', 'succeeded', 'succeeded']);
});

test('in a pause, a trigger waits behind one that is postponed', async ({ virtual }) => {
  const { runs, run } = recording(() => {
    if (runs.length === 1) throw new RetryAfterError(7 * MINUTE_MS);
  });
  const app = await virtual.add({ jobs: { job: { cron: NEVER_DUE, run } } });
  await app.call('pause', 'job');
  for (const data of ['first', 'second']) await app.call('trigger', 'job', { data });
  await virtual.pass(8 * MINUTE_MS);
  expect(runs.map(({ data }) => data)).toEqual(['first', 'first', 'second']);
});

test('a trigger waits for a day with no replica', async ({ virtual }) => {
  const { runs, run } = recording();
  const config = { jobs: { job: { cron: NEVER_DUE, run } } };
  await virtual.finish((await virtual.add(config)).close());
  const web = await virtual.add({ autoJoin: false });
  await web.call('trigger', 'job');
  await virtual.finish(web.close());
  await virtual.pass(DAY_MS);
  await virtual.add(config);
  await virtual.pass(1000);
  expect(runs).toHaveLength(1);
});

test('a one-off that stores its successor at each attempt leaves no missed tick', async ({
  virtual,
}) => {
  const { runs, run } = recording(async ({ attempt, data }, app) => {
    if (data !== 'first') return;
    await app.jobs.schedule('job', {
      handler: 'chain',
      at: new Date(virtual.nowMs + 500),
      data: 'next',
    });
    if (attempt === 1) throw new Error('no');
  });
  const app = await virtual.add({ handlers: { chain: { retries: 1, run } } });
  await app.call('schedule', 'job', {
    handler: 'chain',
    at: new Date(virtual.nowMs),
    data: 'first',
  });
  await virtual.pass(5000);
  expect(runs.map(({ data }) => data)).toEqual(['first', 'first', 'next']);
  expect(await outcomesOf(app)).toEqual(['failed', 'succeeded', 'succeeded']);
});

test('a limit that does not exist cannot be made small', ({ virtual }) => {
  expect(() => virtual.limit({ 'jobs/limits': { MAX_NOTHING: 1 } })).toThrow(
    'exports no MAX_NOTHING',
  );
});

test('a one-off that is older than a tick of the former times ends before that tick', async ({
  virtual,
}) => {
  const { run } = recording((given, app) => app.sleep(2 * HOUR_MS, given.signal));
  const app = await virtual.add({
    handlers: { report: { concurrency: 1, missedWithinMs: MINUTE_MS, run } },
  });
  const at = new Date(virtual.nowMs);
  await app.call('schedule', 'busy', { handler: 'report', at });
  await app.call('schedule', 'job', { handler: 'report', ...HOURLY });
  await virtual.pass(HOUR_MS);
  await app.call('schedule', 'job', { handler: 'report', at });
  await virtual.pass(2 * HOUR_MS);
  expect(await app.call('history', 'job')).toMatchObject([
    {
      outcome: 'missed',
      ticks: 2,
      scheduledAt: at,
      lastScheduledAt: new Date('2026-01-01T01:00Z'),
    },
  ]);
});

test('a tick that waits behind a retry still runs, although the next falls into that retry', async ({
  virtual,
}) => {
  const { runs, run } = recording(({ attempt }, app) => {
    if (runs.length === 1) throw new Error('no ledger');
    return attempt === 2 && app.sleep(HOUR_MS);
  });
  const backoff = { firstMs: 90 * MINUTE_MS };
  const app = await virtual.add({ jobs: { job: { ...HOURLY, retries: 1, backoff, run } } });
  await virtual.pass(3 * HOUR_MS + 45 * MINUTE_MS);
  expect(runs.map(({ tick }) => new Date(tick).getUTCHours())).toEqual([1, 1, 2]);
  expect(await outcomesOf(app)).toEqual(['failed', 'succeeded', 'skipped', 'succeeded']);
});

test.for([500, 2000])(
  '`retry` takes a tick whose own retry a pause has dropped %i ms after its start, under a paused handler',
  async (afterMs, { virtual }) => {
    const { runs, run } = recording(async (_, app) => {
      await app.sleep(1000);
      if (runs.length === 1) throw new Error('no ledger');
    });
    const app = await virtual.add({ handlers: { report: { retries: 1, run } } });
    await app.call('schedule', 'job', { handler: 'report', at: new Date(virtual.nowMs) });
    await virtual.pass(100);
    await app.call('pause', { handler: 'report' });
    await virtual.pass(afterMs);
    await app.call('pause', 'job');
    await virtual.pass(5000);
    expect(await app.call('retry', 'job')).toBe(1);
    await virtual.pass(2000);
    expect(await outcomesOf(app)).toEqual(['failed', 'skipped', 'succeeded']);
  },
);

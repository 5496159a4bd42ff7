/** Many schedules: what they cost, and how a replica hears of them on its own connection. */
import { describe, expect, onTestFinished } from 'vitest';
import { range } from '../simulation/search';
import { HOUR_MS, MINUTE_MS, NEVER_DUE, test } from '../support/virtual';

const AT_00_01 = { cron: '0 1 0 * * *', timeZone: 'UTC' };

function reports(options = {}, workMs = 0) {
  const runs: any[] = [];
  const run = ({ job, signal }, app) => (
    runs.push({ job, app }),
    workMs && app.sleep(workMs, signal)
  );
  return { runs, config: { handlers: { report: { ...options, run } } } };
}
const storeMany = (virtual, app, count, timing, prefix = 'r') =>
  virtual.finish(
    Promise.all(
      range(count).map((index) =>
        app.jobs.schedule(prefix + index, { handler: 'report', ...timing }),
      ),
    ),
  );
const cut = (virtual, route, ms) => (route.cutUntilMs = virtual.timeline.now + ms);
const ofSchedules = (virtual) => virtual.requests.filter((path) => path.includes('/schedules'));

describe('idle schedules', () => {
  test.for(['master', 'spread'])(
    'cost no request and no loop, with placement %s',
    async (placement, { virtual }) => {
      const { config } = reports({ placement });
      const apps = [await virtual.add(config), await virtual.add(config)];
      await storeMany(virtual, apps[1], 500, { cron: NEVER_DUE });
      await virtual.pass(1000);
      virtual.requests = [];
      await virtual.pass(10 * MINUTE_MS);
      expect(ofSchedules(virtual)).toEqual([]);
      const kept = apps.map(({ replica }) => [...replica.jobs.stored.catalog.entries.values()]);
      expect(kept.map(({ length }) => length)).toEqual([500, placement === 'spread' ? 500 : 0]);
      expect(kept.flat().filter(({ loop, held }) => loop ?? held)).toEqual([]);
    },
  );

  test('that a replica leaves behind are the only ones that the others read again', async ({
    virtual,
  }) => {
    const { config, runs } = reports({ placement: 'spread' });
    const apps = [await virtual.add(config), await virtual.add(config), await virtual.add(config)];
    await storeMany(virtual, apps[0], 300, AT_00_01);
    const { length } = (await apps[0].call('list')).filter(({ owner }) => owner === 'r2');
    virtual.requests = [];
    await virtual.finish(apps[2].close());
    await virtual.pass(1000);
    expect(ofSchedules(virtual)).toHaveLength(length);
    await virtual.pass(MINUTE_MS);
    expect(new Set(runs.map(({ job }) => job)).size).toBe(300);
    expect(runs).toHaveLength(300);
  });
});

test.for(['latest', 'all'])(
  'ticks that wait unread in a long queue outlast a crash, under missed: %s',
  async (missed, { virtual }) => {
    const { config, runs } = reports({ concurrency: 1, missed }, 100);
    const app = await virtual.add(config);
    await storeMany(virtual, app, 300, AT_00_01);
    await storeMany(virtual, app, 5, { ...AT_00_01, cron: '5 1 0 * * *' }, 'later');
    await virtual.until(() => runs.length >= 70);
    app.kill('host');
    await virtual.pass(HOUR_MS);
    const next = await virtual.add(config);
    await virtual.pass(MINUTE_MS);
    const outcomes = (await next.call('list')).map(({ history }) => history[0].outcome);
    expect(outcomes.filter((outcome) => outcome === 'missed')).toEqual([]);
    expect(new Set(runs.map(({ job }) => job)).size).toBe(runs.length);
    expect(runs.length).toBeGreaterThanOrEqual(304);
  },
);

test('the claims of a lost host do not hold up the schedules behind them', async ({ virtual }) => {
  const { config, runs } = reports({ concurrency: 150 }, HOUR_MS);
  const lost = await virtual.add({ ...config, settings: { sessionTimeoutMs: 40_000 } });
  await storeMany(virtual, lost, 150, { at: new Date(virtual.nowMs) });
  await virtual.until(() => runs.length === 150);
  const next = await virtual.add(reports({ concurrency: 1 }).config);
  lost.kill('host');
  await virtual.until(() => next.isLeader);
  await storeMany(virtual, next, 1, { at: new Date(virtual.nowMs) }, 'behind');
  await virtual.pass(1000);
  expect(await next.call('history', 'behind0')).toMatchObject([{ outcome: 'succeeded' }]);
});

test('a long listing over a slow link makes no tick late', async ({ virtual }) => {
  const lateMs = [];
  const run = ({ scheduledAt }) => lateMs.push(virtual.nowMs - scheduledAt);
  const app = await virtual.add({
    ...reports().config,
    jobs: { job: { cron: '* * * * * *', missed: 'all', run } },
  });
  await storeMany(virtual, app, 5000, { cron: NEVER_DUE });
  app.member.appRoute.slow = { untilMs: Infinity, requestMs: 50, replyMs: 50 };
  await virtual.pass(2000);
  lateMs.length = 0;
  for (const _ of range(5)) await app.call('list');
  expect(lateMs.length).toBeGreaterThan(4);
  expect(Math.max(...lateMs)).toBeLessThan(300);
});

test.for(range(13, 1))(
  'a replica that freezes %i steps into a split does not bring its schedule back',
  async (steps, { virtual }) => {
    onTestFinished(
      virtual.limit({
        'jobs/limits': { MAX_SCHEDULES: 1 },
        'jobs/state/expiry': { REMEMBERED_FOR_MS: 0 },
      }),
    );
    const { config, runs } = reports({ shards: 2 });
    const [master, frozen] = [await virtual.add(config), await virtual.add(config)];
    virtual.ensemble.onWrite = ({ data }) => {
      if (!data?.includes('"deal"')) return;
      virtual.ensemble.onWrite = () => {};
      frozen.process.pause(2500, steps);
      frozen.member.keeper.pause(2500);
    };
    await storeMany(virtual, master, 1, { at: new Date(virtual.nowMs) });
    await virtual.pass(2000);
    await storeMany(virtual, master, 1, { cron: NEVER_DUE }, 'next');
    await virtual.pass(5000);
    expect([
      runs.length,
      virtual.ensemble.read('children', master.replica.layout.schedules),
    ]).toEqual([2, ['next0']]);
  },
);

describe('an edit', () => {
  test('runs although its caller dies as the write lands', async ({ virtual }) => {
    const { config, runs } = reports();
    await virtual.add(config);
    const caller = await virtual.add({ autoJoin: false });
    virtual.ensemble.onWrite = ({ path }) => path.endsWith('/schedules/now') && caller.kill('host');
    void caller.jobs.schedule('now', { handler: 'report', at: new Date(virtual.nowMs) });
    await virtual.pass(1000);
    expect([caller.process.isAlive, runs.length]).toEqual([false, 1]);
  });

  test.for([
    ['a few', 5, false],
    ['more than are kept', 40, true],
  ] as const)(
    'is heard by an owner that has slept through %s',
    async ([, count, readsAll], { virtual }) => {
      onTestFinished(virtual.limit({ 'zookeeper/limits': { MAX_COMMANDS: 16 } }));
      const { config, runs } = reports();
      const owner = await virtual.add(config);
      const caller = await virtual.add({ autoJoin: false });
      await caller.call('schedule', 'idle', { handler: 'report', cron: NEVER_DUE });
      await virtual.pass(100);
      virtual.requests = [];
      owner.process.pause(1500);
      for (const index of range(count))
        await caller.call('schedule', `now${index}`, {
          handler: 'report',
          at: new Date(virtual.nowMs),
        });
      await virtual.until(() => runs.length === count, 5000);
      expect(virtual.requests.some((path) => path.endsWith('/idle'))).toBe(readsAll);
      expect(
        virtual.ensemble.read('children', owner.replica.layout.commands).length,
      ).toBeLessThanOrEqual(18);
    },
  );

  test('leaves a log of bounded length, also if all are handovers', async ({ virtual }) => {
    onTestFinished(virtual.limit({ 'zookeeper/limits': { MAX_COMMANDS: 8 } }));
    const { requestHandover } = virtual.library.load('work/handover');
    const apps = [await virtual.add(), await virtual.add()];
    const { access, layout, leadership } = apps[0].replica;
    for (const turn of range(20)) {
      await virtual.until(() => leadership.leader && apps[0].replica.link.view.queue.length === 2);
      await virtual.finish(requestHandover(access));
      await virtual.until(() => apps[(turn + 1) % 2].isLeader, 5000);
      await virtual.pass(3000);
    }
    expect(virtual.ensemble.read('children', layout.commands).length).toBeLessThanOrEqual(9);
  });

  test('costs a standby no request', async ({ virtual }) => {
    const { config, runs } = reports();
    const master = await virtual.add(config);
    for (const _ of range(5)) await virtual.add(config);
    await storeMany(virtual, master, 1, { cron: NEVER_DUE });
    await virtual.pass(100);
    virtual.requests = [];
    await master.call('trigger', 'r0');
    await virtual.until(() => runs.length === 1);
    // The write, and a read on each of the master's two connections.
    expect(virtual.requests.filter((path) => path.endsWith('/commands'))).toHaveLength(3);
  });
});

describe("while one of a master's connections is cut", () => {
  const everySecond = (runs) => ({
    jobs: {
      job: {
        cron: '* * * * * *',
        missed: 'all',
        run: ({ scheduledAt }, app) => void runs.push([+scheduledAt, app]),
      },
    },
  });

  test.for(['route', 'appRoute'])(
    'its jobs move, with no tick lost or doubled: %s',
    async (route, { virtual }) => {
      const runs = [];
      const [master, standby] = [
        await virtual.add(everySecond(runs)),
        await virtual.add(everySecond(runs)),
      ];
      await virtual.pass(2200 - (virtual.nowMs % 1000));
      cut(virtual, master.member[route], 30_000);
      await virtual.pass(20_000);
      expect(runs.at(-1)).toEqual([virtual.nowMs - (virtual.nowMs % 1000), standby]);
      expect(master.isLeader).toBe(route === 'appRoute');
      await virtual.pass(20_000);
      expect(runs.at(-1)[1]).toBe(route === 'appRoute' ? master : standby);
      expect(runs.map(([tick]) => tick)).toEqual(runs.map((_, index) => runs[0][0] + 1000 * index));
    },
  );
});

test("a member that has just come is not taken for dead by one whose keeper's server lags", async ({
  virtual,
}) => {
  const onFollower = await virtual.add({
    autoJoin: false,
    settings: { servers: [{ host: 'sim', port: 1 }] },
  });
  virtual.ensemble.lagMs = 5000;
  const { members } = onFollower.replica.layout;
  const verdict = new Promise((resolve) => {
    virtual.ensemble.onWrite = ({ op, path }) => {
      if (op !== 'create' || !path.startsWith(`${members}/`)) return;
      resolve(
        onFollower.replica.claims.stands(
          { id: 'any', session: path.slice(members.length + 1) },
          () => {},
        ),
      );
    };
  });
  virtual.start({ settings: { servers: [{ host: 'sim', port: 0 }] } });
  expect(await virtual.finish(verdict)).toBe(true);
});

test('each handler has a record, with its options', async ({ virtual }) => {
  const { replica } = await virtual.add(reports({ concurrency: 3, placement: 'spread' }).config);
  expect(
    JSON.parse(virtual.ensemble.read('get', `${replica.layout.handlers}/report`).data),
  ).toEqual({
    v: 1,
    name: 'report',
    options: { concurrency: 3, placement: 'spread' },
    waited: [],
  });
});

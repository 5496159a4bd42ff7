/** One-offs run once, with their own data, however they are stored again and cleared away. */
import { describe, expect, onTestFinished } from 'vitest';
import { range } from '../simulation/search';
import { DAY_MS, NEVER_DUE, test } from '../support/virtual';

const LARGE = 'x'.repeat(200);

function reminders(options = {}, work = (_run, _app): unknown => {}) {
  const runs: any[] = [];
  const run = (given, app) => (runs.push(given), work(given, app));
  return { runs, config: { handlers: { remind: { ...options, run } } } };
}
const optionsOf = (atMs, data?) => ({ handler: 'remind', at: new Date(atMs), data });
/** One-offs then make room at once, as they otherwise do after ten minutes. */
const limitTo = (virtual, MAX_SCHEDULES) =>
  onTestFinished(
    virtual.limit({
      'jobs/limits': { MAX_SCHEDULES },
      'jobs/state/expiry': { REMEMBERED_FOR_MS: 0 },
    }),
  );

describe('a one-off never runs twice:', () => {
  test('when more than fit are stored at each boot, or a day later', async ({ virtual }) => {
    limitTo(virtual, 50);
    const { runs, config } = reminders();
    const fromMs = virtual.nowMs - 1000;
    const refusals = [];
    for (const nightMs of [0, 0, 1.1 * DAY_MS, 0]) {
      await virtual.pass(nightMs);
      const app = await virtual.add(config);
      let refused = 0;
      for (const index of range(60)) {
        await app.call('schedule', `r${index}`, optionsOf(fromMs + index)).catch(({ message }) => {
          expect(message).toMatch('"at" is too old');
          refused++;
        });
      }
      refusals.push(refused);
      await virtual.pass(3000);
      await virtual.finish(app.close());
    }
    expect(runs.map(({ job }) => job)).toEqual(range(60).map((index) => `r${index}`));
    expect([refusals[0], refusals[1] > 0, refusals[3]]).toEqual([0, true, 60]);
  });

  test.for(['moved and moved back', 'unscheduled and stored again'])(
    'when it is %s',
    async (how, { virtual }) => {
      const { runs, config } = reminders();
      const app = await virtual.add(config);
      const options = optionsOf(virtual.nowMs);
      await app.call('schedule', 'job', options);
      await virtual.until(() => runs.length === 1);
      if (how.startsWith('moved'))
        await app.call('schedule', 'job', optionsOf(virtual.nowMs + DAY_MS));
      else await app.call('unschedule', 'job');
      await app.call('schedule', 'job', options);
      await virtual.pass(3000);
      expect(runs).toHaveLength(1);
    },
  );
});

describe('a retry', () => {
  const failsOnce = ({ attempt }) => attempt === 1 && Promise.reject(new Error('not yet'));
  for (const shards of [undefined, 2]) {
    test.for(['', LARGE])(
      `has the data of its first attempt, with shards: ${shards} (%#)`,
      async (padding, { virtual }) => {
        const { runs, config } = reminders({ retries: 1, shards }, failsOnce);
        const app = await virtual.add(config);
        await app.call('schedule', 'job', optionsOf(virtual.nowMs, `today${padding}`));
        await virtual.until(() => runs.length === (shards ?? 1));
        await app.call('schedule', 'job', optionsOf(virtual.nowMs + 20_000, `tomorrow${padding}`));
        await virtual.pass(30_000);
        const expected = ['today', 'today', 'tomorrow', 'tomorrow'].flatMap((day) =>
          Array(shards ?? 1).fill(day + padding),
        );
        expect(runs.map(({ data }) => data)).toEqual(expected);
      },
    );
  }

  test('fails, and says why, if its schedule has another handler by then', async ({ virtual }) => {
    const { runs, config } = reminders({ retries: 1 }, failsOnce);
    const app = await virtual.add({
      handlers: { ...config.handlers, other: config.handlers.remind },
    });
    await app.call('schedule', 'job', optionsOf(virtual.nowMs));
    await virtual.until(() => runs.length === 1);
    await app.call('schedule', 'job', { handler: 'other', cron: NEVER_DUE });
    await virtual.pass(5000);
    expect(runs).toHaveLength(1);
    expect((await app.call('history', 'job'))[0]).toMatchObject({
      outcome: 'failed',
      error: expect.stringMatching('its handler was replaced'),
    });
  });
});

describe('in a full group', () => {
  test('a name that is stored again while another replica clears it away runs', async ({
    virtual,
  }) => {
    limitTo(virtual, 40);
    const { runs, config } = reminders();
    const [first, second] = [await virtual.add(config), await virtual.add(config)];
    const stored: string[] = [];
    for (const round of range(30)) {
      const store = async (app, name, delayMs) => {
        await app.sleep(delayMs);
        const data = `${name} ${round} ${LARGE}`;
        await app.jobs.schedule(name, optionsOf(virtual.nowMs, data)).then(
          () => stored.push(data),
          ({ message }) => expect(message).toMatch(/one too many|too old/),
        );
      };
      const again = range(36).map((index) => store(second, `r${index}`, round % 15));
      await virtual.finish(
        Promise.all([
          ...again,
          ...range(8).map((index) => store(first, `new ${round} ${index}`, 0)),
        ]),
      );
      await virtual.pass(1500);
    }
    expect(stored.length).toBeGreaterThan(1000);
    expect([runs.map<string>(({ data }) => data).toSorted(), virtual.errors]).toEqual([
      stored.toSorted(),
      [],
    ]);
  });

  test.for([0, 950])(
    'three replicas store one-offs at the usual cost, beside %i that stay',
    async (staying, { virtual }) => {
      limitTo(virtual, 1000);
      const { runs, config } = reminders();
      const apps = [
        await virtual.add(config),
        await virtual.add(config),
        await virtual.add(config),
      ];
      const fill = (index) =>
        index < staying ? { handler: 'remind', cron: NEVER_DUE } : optionsOf(virtual.nowMs);
      await virtual.finish(
        Promise.all(range(1000).map((index) => apps[0].jobs.schedule(`s${index}`, fill(index)))),
      );
      await virtual.pass(5000);
      const storeMany = (prefix, count) =>
        Promise.all(
          apps.map(async ({ jobs }, app) => {
            for (const index of range(count))
              await jobs.schedule(`${prefix} ${app} ${index}`, optionsOf(virtual.nowMs));
          }),
        );
      await virtual.finish(storeMany('first', 2));
      virtual.requests = [];
      await virtual.finish(storeMany('next', 100));
      // With the run, and with what each replica reads of it.
      expect(virtual.requests.length / 300).toBeLessThan(50);
      await virtual.pass(1000);
      expect(runs).toHaveLength(1000 - staying + 306);
    },
  );

  test('replicas that store at once share the places that are free', async ({ virtual }) => {
    limitTo(virtual, 100);
    const { config } = reminders();
    const apps = [await virtual.add(config), await virtual.add(config), await virtual.add(config)];
    const calls = apps.flatMap(({ jobs }, app) =>
      range(100).map((index) =>
        jobs.schedule(`${app} ${index}`, { handler: 'remind', cron: NEVER_DUE }),
      ),
    );
    const stored = (await virtual.finish(Promise.allSettled(calls))).filter(
      ({ status }) => status === 'fulfilled',
    );
    // None sees the writes that the other two have under way, each for a third of the free places.
    expect(stored.length).toBeGreaterThanOrEqual(100);
    expect(stored.length).toBeLessThanOrEqual(100 + 2 * 34);
    expect(await apps[0].call('list')).toHaveLength(stored.length);
  });

  test('the oldest that have finished make room, and one too many is refused', async ({
    virtual,
  }) => {
    limitTo(virtual, 4);
    const { config } = reminders(
      {},
      ({ job }) => job === 'failed' && Promise.reject(new Error('no')),
    );
    const app = await virtual.add(config);
    for (const name of ['old', 'failed', 'young'])
      await app.call('schedule', name, optionsOf(virtual.nowMs));
    await virtual.pass(1000);
    const store = (name, timing: any = { cron: NEVER_DUE }) =>
      app.call('schedule', name, { handler: 'remind', ...timing });
    const left = [];
    for (const name of 'abcd') {
      await store(name);
      left.push(
        (await app.call('list')).flatMap((job) => (job.name.length > 1 ? job.name : [])).join(),
      );
    }
    expect(left).toEqual(['failed,old,young', 'failed,young', 'young', '']);
    await expect(store('e')).rejects.toThrow('"e" is one too many: the limit is 4');
    await store('d', { everyMs: 60_000 });
  });
});

test('a one-off is cleared away a day after its success', async ({ virtual }) => {
  const { runs, config } = reminders();
  const counts = [];
  for (const hours of [0, 23, 2]) {
    await virtual.pass(hours * 3_600_000);
    const app = await virtual.add(config);
    if (hours === 0) await app.call('schedule', 'job', optionsOf(virtual.nowMs));
    await virtual.pass(1000);
    counts.push((await app.call('list')).length);
    await virtual.finish(app.close());
  }
  expect([counts, runs.length]).toEqual([[1, 1, 0], 1]);
});

test('a schedule whose data was lost is mended by storing it again', async ({ virtual }) => {
  const { runs, config } = reminders();
  const app = await virtual.add(config);
  const options = optionsOf(virtual.nowMs + 5000, LARGE);
  await app.call('schedule', 'job', options);
  const path = `${app.replica.layout.schedules}/job`;
  virtual.ensemble.deleteAll(`${path}/${virtual.ensemble.read('children', path)[0]}`);
  await app.call('schedule', 'job', options);
  await virtual.pass(6000);
  expect(runs).toMatchObject([{ data: LARGE }]);
});

test.for([0, 150, 300, 450, 600, 750, 900])(
  'no run starts once unschedule has resolved, %i ms into a slow start',
  async (delayMs, { virtual }) => {
    let isRemoved = false;
    let lateStarts = 0;
    const { config } = reminders({}, () => (lateStarts += Number(isRemoved)));
    const worker = await virtual.add(config);
    const web = await virtual.add({ ...config, autoJoin: false });
    const atMs = virtual.nowMs + 3000;
    await web.call('schedule', 'job', optionsOf(atMs, LARGE));
    worker.member.appRoute.slow = { untilMs: Infinity, requestMs: 0, replyMs: 400 };
    await virtual.pass(atMs + delayMs - virtual.nowMs);
    await virtual.finish(web.jobs.unschedule('job').then(() => (isRemoved = true)));
    await virtual.pass(5000);
    expect([isRemoved, lateStarts]).toEqual([true, 0]);
  },
);

test('a recurring schedule that becomes a one-off does not repeat its tick', async ({
  virtual,
}) => {
  const ticks = [];
  const run = ({ scheduledAt }) => void ticks.push(scheduledAt);
  const app = await virtual.add({ handlers: { remind: { run } } });
  await app.call('schedule', 'last', { handler: 'remind', everyMs: 10_000 });
  await virtual.until(() => ticks.length);
  await app.call('schedule', 'last', { handler: 'remind', at: ticks[0] });
  await virtual.pass(30_000);
  expect(ticks).toHaveLength(1);
});

test.for([-5000, 60_000])(
  'nor does one that is a one-off %i ms off and then recurs again',
  async (offsetMs, { virtual }) => {
    const { runs, config } = reminders();
    await virtual.add(config);
    const behind = await virtual.add({ autoJoin: false, skewMs: -3000 });
    const recurring = { handler: 'remind', everyMs: 10_000 };
    await behind.call('schedule', 'job', recurring);
    const tick = +(await virtual.until(() => runs[0])).scheduledAt;
    await behind.call('schedule', 'job', optionsOf(tick + offsetMs));
    await behind.call('schedule', 'job', recurring);
    await virtual.pass(5000);
    expect(runs.filter(({ scheduledAt }) => +scheduledAt === tick)).toHaveLength(1);
  },
);

test.for([
  { what: 'bytes', limits: { 'zookeeper/limits': { TIGHT_BYTES: 1 } }, refusals: 0 },
  { what: 'places', limits: { 'jobs/limits': { MAX_SCHEDULES: 60 } }, refusals: 40 },
])('now is never too old in a group that is short of $what', async (each, { virtual }) => {
  onTestFinished(virtual.limit(each.limits));
  const { runs, config } = reminders();
  const app = await virtual.add(config);
  const options = optionsOf(virtual.nowMs);
  const refusals = [];
  for (const index of range(100))
    await app.call('schedule', `r${index}`, options).catch(({ name }) => refusals.push(name));
  await virtual.pass(1000);
  expect(refusals).toEqual(Array(each.refusals).fill('LimitError'));
  expect(runs).toHaveLength(100 - each.refusals);
});

test('a one-off makes room ten minutes after its time, and no sooner', async ({ virtual }) => {
  onTestFinished(virtual.limit({ 'jobs/limits': { MAX_SCHEDULES: 1 } }));
  const app = await virtual.add(reminders().config);
  const store = (name) => app.call('schedule', name, optionsOf(virtual.nowMs));
  await store('first');
  await virtual.pass(599_000);
  await expect(store('second')).rejects.toThrow('one too many');
  await virtual.pass(2000);
  await store('second');
});

/** The pause of a handler: all its ticks wait. */
import { describe, expect } from 'vitest';
import { range } from '../simulation/search';
import { HOUR_MS, MINUTE_MS, test } from '../support/virtual';

const REPORT = { handler: 'report' };
const AT_00_01 = { ...REPORT, cron: '0 1 0 * * *', timeZone: 'UTC' };

function reports(options = {}, work = (_run, _app): any => {}) {
  const runs: any[] = [];
  const run = (given, app) => (runs.push(given), work(given, app));
  return {
    runs,
    config: { handlers: { report: { ...options, run } } },
    names: () => runs.map<string>(({ job }) => job).toSorted(),
  };
}

describe("a paused handler's ticks", () => {
  test.for<any>([{}, { missed: 'all' }, { placement: 'spread' }, { shards: 2 }])(
    'wait through a deploy and a night with no replica, also of later schedules, under %j',
    async (options, { virtual }) => {
      const { names, config } = reports(options);
      const first = await virtual.add(config);
      const web = await virtual.add({ autoJoin: false });
      await web.call('schedule', 'before', AT_00_01);
      await web.call('pause', REPORT);
      await web.call('schedule', 'after', AT_00_01);
      await web.call('schedule', 'one-off', { ...REPORT, at: new Date(virtual.nowMs + HOUR_MS) });
      await virtual.pass(10 * MINUTE_MS);
      const second = await virtual.add(config);
      await virtual.finish(first.close());
      await virtual.pass(10 * MINUTE_MS);
      expect(await web.status()).toMatchObject({
        troubles: [],
        handlers: [
          {
            state: 'paused',
            states: { paused: 3 },
            backlog: 2,
            oldestWaitMs: expect.closeTo(19 * MINUTE_MS, -4),
          },
        ],
      });
      second.kill('host');
      await virtual.pass(2 * HOUR_MS);
      await web.call('resume', REPORT);
      await virtual.pass(HOUR_MS);
      expect(names()).toEqual([]);

      await virtual.add(config);
      await virtual.pass(MINUTE_MS);
      expect(names()).toEqual(
        ['after', 'before', 'one-off'].flatMap((name) => Array(options.shards ?? 1).fill(name)),
      );
    },
  );

  test('stop in mid-backlog, cost no requests, and drain after the resume without being overdue', async ({
    virtual,
  }) => {
    const { runs, names, config } = reports({ concurrency: 2 }, (_, app) => app.sleep(10_000));
    const app = await virtual.add(config);
    const all = range(300).map((index) => `r${index}`);
    await virtual.finish(Promise.all(all.map((name) => app.jobs.schedule(name, AT_00_01))));
    await virtual.until(() => runs.length === 10);
    await app.call('pause', REPORT);
    await virtual.pass(MINUTE_MS);
    virtual.requests = [];
    await virtual.pass(HOUR_MS);
    expect([
      runs.length,
      virtual.requests.filter((path) => /schedules|handlers/.test(path)),
    ]).toEqual([10, []]);

    await app.call('resume', REPORT);
    while (runs.length < 300) {
      expect((await app.status()).troubles).toEqual([]);
      await virtual.pass(2 * MINUTE_MS);
    }
    expect(names()).toEqual(all.toSorted());
  });

  test('start no more once the call has resolved, whenever that is', async ({ virtual }) => {
    let isPaused = false;
    let late = 0;
    const { runs, config } = reports(
      { concurrency: 1, missed: 'all' },
      () => (late += Number(isPaused)),
    );
    const app = await virtual.add(config);
    await virtual.finish(
      Promise.all(
        range(20).map((index) => app.jobs.schedule(`r${index}`, { ...REPORT, everyMs: 1000 })),
      ),
    );
    for (const offsetMs of range(30)) {
      await virtual.pass(1000 - (virtual.nowMs % 1000) + offsetMs - 10);
      await virtual.finish(app.jobs.pause(REPORT).then(() => (isPaused = true)));
      await virtual.pass(500);
      isPaused = false;
      await app.call('resume', REPORT);
    }
    await virtual.pass(5000);
    const ticks = runs.filter(({ job }) => job === 'r7').map(({ scheduledAt }) => +scheduledAt);
    expect([late, ticks.at(-1) - ticks[0]]).toEqual([0, (ticks.length - 1) * 1000]);
  });

  test('keep their retries and their parts, while a trigger runs', async ({ virtual }) => {
    const { runs, config } = reports(
      { retries: 1, backoff: { firstMs: 5000 } },
      ({ attempt, data }) => {
        if (attempt === 1 && !data) throw new Error('on purpose');
      },
    );
    const parts = reports({ shards: 4, concurrency: 1 }, (_, app) => app.sleep(2000));
    const app = await virtual.add({
      handlers: { ...config.handlers, parts: parts.config.handlers.report },
    });
    await app.call('schedule', 'a', AT_00_01);
    await app.call('schedule', 'b', { ...AT_00_01, handler: 'parts' });
    await virtual.until(() => runs.length + parts.runs.length === 2);
    for (const handler of ['report', 'parts']) await app.call('pause', { handler });
    await virtual.pass(HOUR_MS);
    await virtual.finish((await app.call('trigger', 'a', { data: 'by hand' })).ended());
    await virtual.pass(HOUR_MS);
    expect([runs.length, parts.runs.length]).toEqual([2, 1]);
    for (const handler of ['report', 'parts']) await app.call('resume', { handler });
    await virtual.pass(MINUTE_MS);
    expect(runs.map(({ attempt, data }) => [attempt, data])).toEqual([
      [1, undefined],
      [1, 'by hand'],
      [2, undefined],
    ]);
    expect(parts.runs.map(({ shard }) => shard.index).toSorted((a, b) => a - b)).toEqual([
      0, 1, 2, 3,
    ]);
  });

  test("give way to newer ones, and leave a schedule's own pause as it is", async ({ virtual }) => {
    const { runs, config } = reports();
    const app = await virtual.add(config);
    for (const name of 'ab')
      await app.call('schedule', name, { ...AT_00_01, cron: '0 1,21 * * * *' });
    await app.call('pause', 'b');
    await app.call('pause', REPORT);
    await virtual.pass(40 * MINUTE_MS);
    await app.call('resume', REPORT);
    await virtual.pass(1000);
    expect(runs.map(({ job, scheduledAt }) => [job, scheduledAt.toISOString()])).toEqual([
      ['a', '2026-01-01T00:21:00.000Z'],
    ]);
    expect((await app.call('history', 'a')).map(({ outcome }) => outcome)).toEqual([
      'succeeded',
      'missed',
    ]);
  });
});

test('the pause of a handler whose record is in a newer format is refused, and a boot leaves that alone', async ({
  virtual,
}) => {
  const app = await virtual.add(reports().config);
  const { client, layout } = app.replica.access;
  const path = `${layout.handlers}/report`;
  await virtual.finish(client.set(path, '{"v":99}', -1));
  await virtual.add(reports().config);
  await expect(app.call('pause', REPORT)).rejects.toThrow(
    'Handler "report" is stored in a newer format',
  );
  expect([(await virtual.finish(client.get(path))).data, virtual.errors]).toEqual(['{"v":99}', []]);
});

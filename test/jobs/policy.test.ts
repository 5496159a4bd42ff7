/** Which ticks run, and when, over gaps, clocks and deploys. */
import { describe, expect } from 'vitest';
import { DAY_MS, HOUR_MS, NEVER_DUE, test } from '../support/virtual';

const EVERY_SECOND = '* * * * * *';

/** `configWith(options)` declares the job, whose starts go to `starts`. */
function recorded(virtual, defaults = {}) {
  const starts: any[] = [];
  const run = ({ job, scheduledAt }, app) =>
    void starts.push({ job, tick: +scheduledAt, app, atMs: virtual.nowMs });
  return {
    starts,
    run,
    ticks: () => starts.map(({ tick }) => tick),
    configWith: (options = {}) => ({
      jobs: { job: { cron: EVERY_SECOND, ...defaults, ...options, run } },
    }),
  };
}

describe('a tick', () => {
  test('is not repeated by a successor whose clock is 30 s behind', async ({ virtual }) => {
    const { starts, ticks, configWith } = recorded(virtual);
    const master = await virtual.add(configWith());
    const standby = await virtual.add({ ...configWith(), skewMs: -30_000 });
    await virtual.until(() => starts.length >= 4);
    await virtual.finish(master.replica.leadership.leave('the test asks'));
    const last = ticks().at(-1);
    await standby.call('trigger', 'job');
    const isTick = ({ app, tick }) => app === standby && tick % 1000 === 0;
    expect((await virtual.until(() => starts.find(isTick))).tick).toBeGreaterThan(last);
  });

  test.for(['latest', 'all', 'skip'])(
    'of a month with no replica is one record, under missed: %s',
    async (missed, { virtual }) => {
      const { starts, ticks, configWith } = recorded(virtual, {
        cron: '*/2 * * * * *',
        missed,
        missedWithinMs: 10_000,
      });
      const before = await virtual.add(configWith());
      await virtual.until(() => starts.length === 2);
      await virtual.finish(before.close());
      const last = ticks().at(-1);
      await virtual.pass(30 * DAY_MS);
      const after = await virtual.add(configWith());
      const { tick, atMs } = await virtual.until(() => starts[2]);

      const gaps = (await after.call('history', 'job')).filter(
        ({ outcome, scheduledAt }) => outcome === 'missed' && scheduledAt > last,
      );
      expect(
        gaps.map(({ scheduledAt, lastScheduledAt }) => [+scheduledAt, +lastScheduledAt]),
      ).toEqual([[last + 2000, tick - 2000]]);
      expect(atMs - tick > 7000).toBe(missed === 'all');
    },
  );

  test.for([
    ['30 2 * * *', '2031-03-09T07:00:00Z', '2031-03-09T07:30:01Z'],
    ['30 1 * * *', '2031-11-02T05:30:00Z', '2031-11-02T06:30:01Z'],
  ])(
    'at "%s" runs once on the night that the clocks change in New York',
    async ([cron, due, later], { virtual }) => {
      const { ticks, configWith } = recorded(virtual, { cron, timeZone: 'America/New_York' });
      const dueMs = Date.parse(due);
      for (const timeMs of [dueMs - HOUR_MS, dueMs + 1000, Date.parse(later)]) {
        const app = await virtual.add({ ...configWith(), skewMs: timeMs - virtual.nowMs });
        await virtual.pass(2000);
        await virtual.finish(app.close());
      }
      expect(ticks()).toEqual([dueMs]);
    },
  );

  test('of an interval keeps its rhythm through deploys', async ({ virtual }) => {
    const cron = new virtual.library.Interval(1500);
    const { starts, ticks, configWith } = recorded(virtual, { cron, missed: 'all' });
    for (let deploy = 0; deploy < 3; deploy++) {
      const app = await virtual.add(configWith());
      await virtual.until(() => starts.at(-1)?.app === app);
      await virtual.pass(400);
      await virtual.finish(app.close());
    }
    expect(ticks()[0] % 1500).toBe(0);
    expect(ticks()).toEqual(ticks().map((_, index) => ticks()[0] + index * 1500));
  });

  test('that kills its process waits a minute after the second death', async ({ virtual }) => {
    const config = {
      jobs: { fatal: { cron: NEVER_DUE, retries: 5, run: (_, app) => app.kill() } },
    };
    const apps = [await virtual.add(config), await virtual.add(config), await virtual.add(config)];
    const alive = () => apps.filter(({ process }) => process.isAlive);
    await apps[2].call('trigger', 'fatal');
    await virtual.until(() => alive().length === 1);
    await virtual.pass(59_000);
    expect(await apps[2].call('history', 'fatal')).toMatchObject([
      { outcome: 'interrupted', attempt: 2 },
      { outcome: 'interrupted', attempt: 1 },
    ]);
    await virtual.pass(2000);
    expect(alive()).toEqual([]);
  });
});

test('a rolling deploy applies a new expression with no backlog, and runs a job that the master lacks', async ({
  virtual,
}) => {
  const { starts, run, configWith } = recorded(virtual, { missed: 'all' });
  const old = await virtual.add(configWith({ cron: NEVER_DUE }));
  const fresh = await virtual.add({
    jobs: { ...configWith().jobs, added: { cron: EVERY_SECOND, run } },
  });
  await virtual.until(() => starts.length === 3);
  expect(starts.map(({ job, app }) => [job, app === fresh])).toEqual(
    Array.from({ length: 3 }, () => ['added', true]),
  );

  const deployedAtMs = virtual.nowMs;
  await virtual.finish(old.replica.leadership.leave('the test asks'));
  expect((await virtual.until(() => starts.find(({ job }) => job === 'job'))).tick).toBeGreaterThan(
    deployedAtMs,
  );
});

test('a pause holds for the group and across restarts, and the resume replays nothing', async ({
  virtual,
}) => {
  const { starts, ticks, configWith } = recorded(virtual, { missed: 'all' });
  const [first, operator] = [
    await virtual.add(configWith()),
    await virtual.add({ autoJoin: false }),
  ];
  await virtual.until(() => starts.length > 0);
  await operator.call('pause', 'job');
  const pausedAtMs = virtual.nowMs;
  await virtual.finish(first.close());
  const second = await virtual.add(configWith());
  await virtual.pass(2500);
  expect((await second.call('history', 'job'))[0].ticks).toBeGreaterThanOrEqual(2);
  await virtual.finish(second.close());

  // Ticks pass with no owner to record them.
  await virtual.pass(2000);
  const resumedAtMs = virtual.nowMs;
  await operator.call('resume', 'job');
  await virtual.add(configWith());
  await virtual.until(() => ticks().at(-1) > resumedAtMs);
  expect(ticks().filter((tick) => tick > pausedAtMs && tick < resumedAtMs)).toEqual([]);
  expect(await operator.call('history', 'job')).toContainEqual(
    expect.objectContaining({ outcome: 'skipped', error: 'paused' }),
  );
});

test('a job that is removed and added again does not overlap its old run', async ({ virtual }) => {
  const steps = [];
  const run = (_, app) => (steps.push('started'), app.sleep(3000).then(() => steps.push('old')));
  const app = await virtual.add({ jobs: { job: { cron: EVERY_SECOND, run } } });
  await virtual.until(() => steps.length === 1);
  app.jobs.remove('job');
  app.jobs.add('job', EVERY_SECOND, () => steps.push('new'));
  await app.call('trigger', 'job');
  await virtual.until(() => steps.length >= 3);
  expect(steps.slice(1, 3)).toEqual(['old', 'new']);
});

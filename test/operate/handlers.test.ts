/** Stored schedules by their handler, on the command line and in the health check. */
import { JobsService, OnJob } from 'nestjs-zk-leader';
import { ZkLeaderHealthIndicator, ZkLeaderHealthModule } from 'nestjs-zk-leader/health';
import { ZkLeaderTester, ZkLeaderTestingModule } from 'nestjs-zk-leader/testing';
import { describe } from 'vitest';
import { LocalGroup } from '#lib/status/status.module';
import { range } from '../simulation/search';
import { seedSchedules } from '../support/seed';
import { until } from '../support/test';
import { cli, cliJson, startCli } from './cli';
import { HOSTILE_ERROR, HOSTILE_NAME, RARELY } from './jobs';
import { test } from './test';

class Reports {
  @OnJob('report')
  send({ data }) {
    if (data) throw new TypeError(HOSTILE_ERROR);
  }
}
const providers = [Reports];
const imports = [ZkLeaderHealthModule];

/** 30 that have failed, and 5 that have not. */
async function withFailures(web) {
  const started = await web({ providers, imports });
  const store = (index) =>
    started.jobs.schedule(index ? `r:${index}` : HOSTILE_NAME, {
      handler: 'report',
      at: new Date(),
      data: index < 30,
    });
  await Promise.all(range(35).map(store));
  await until(async () => (await started.jobs.list()).every(({ lastRun }) => lastRun));
  return started;
}

describe.concurrent('a handler', () => {
  test('is one row of the status, which lists its schedules when asked', async ({
    group,
    web,
    expect,
  }) => {
    await withFailures(web);
    const rowsOf = async (...flags) => {
      const { out } = await cli(group, ['status', ...flags]);
      expect(out.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
      expect(out).toMatch(
        /^Handler "report": 30 of 35 schedules are failing.*\nreport +failing +30 failing, 5 finished/s,
      );
      return [out.match(/, handler report /g)?.length ?? 0, out.includes('pass --all')];
    };
    expect(await rowsOf()).toEqual([0, false]);
    expect(await rowsOf('--handler', ' "report" ')).toEqual([20, true]);
    expect(await rowsOf('--state', 'FAILING', '--all')).toEqual([30, false]);
    expect(await rowsOf('--prefix', 'r:3')).toEqual([6, false]);
    expect((await cliJson(group, ['status'])).jobs).toHaveLength(35);

    const watcher = startCli(group, ['status', '--watch', '--json', '--state', 'paused']);
    await until(() => watcher.out);
    await cli(group, ['pause', '--handler', 'report', '-y']);
    await until(() => watcher.out.includes('"name":"r:29"'));
    watcher.child.kill();
    expect((await cli(group, ['status', '--check'])).code).toBe(1);
  });

  test('is steered from the command line, which says what it has done', async ({
    group,
    web,
    expect,
  }) => {
    await withFailures(web);
    const said = async (...args) => {
      const { code, out, err } = await cli(group, args);
      return `${code} ${out}${err}`.trim();
    };
    const answers = [
      [['retry'], /^2 .*Name the job.*--handler.*--prefix/],
      [['retry', 'r:1', '--handler', 'report'], /^2 .*not both/],
      [['retry', '--prefix', ' '], /^2 .*"prefix" is ' ', empty/],
      [['retry', 'r:1', '--since', '3'], /^2 .*not a time/],
      [['retry', '--handler', 'nobody'], /^4 .*no handler "nobody"/],
      [['retry', '--prefix', 'r:1'], /^2 .*Run 11 ticks of 11 jobs again\?/],
      [['unschedule', '--prefix', 'r:3'], /^2 .*Remove 6 schedules whose names begin with "r:3"\?/],
      [['unschedule', '--prefix', '""', '-y'], /^2 .*empty/],
      [['prune', ''], /^2 .*Name the job/],
      [['prune', 'r:1', '-y'], /^1 .*is a stored schedule. Unschedule it/],
      [['retry', 'r:34'], /^0 No tick is to run again.$/],
      [['retry', 'r:1', '--since', '1h'], /^0 1 tick will run again.$/],
      [['resume', '--handler', 'report', '--yes'], /^0 Handler "report" was not paused.$/],
      [['resume', 'r:2'], /^0 Job "r:2" was not paused.$/],
      [['unschedule', '--prefix', 'r:3', '-y'], /^0 6 schedules removed.$/],
    ] as const;
    for (const [args, answer] of answers) expect(await said(...args)).toMatch(answer);
  });

  test('fails the health check as one, by its name or by that of a schedule', async ({
    web,
    expect,
  }) => {
    const { app, jobs } = await withFailures(web);
    const check = async (options?) =>
      (await app.get(ZkLeaderHealthIndicator).checkJobs('jobs', options)).jobs;
    const report = await check();
    expect(report).toMatchObject({
      status: 'down',
      checked: 35,
      handlers: ['report'],
      message: 'Handler "report": 30 of 35 schedules are failing.',
    });
    expect([report.failing.length, JSON.stringify(report).includes('script')]).toEqual([20, false]);
    expect(await check({ jobs: ['report'] })).toEqual(report);
    expect(await check({ jobs: ['r:1', 'r:34', 'r:35'] })).toMatchObject({
      failing: ['r:1'],
      unknown: ['r:35'],
      checked: 2,
    });
    expect((await check({ failures: 2 })).status).toBe('up');
    await jobs.pause({ handler: 'report' });
    await until(async () => (await check()).paused === 30);
    expect((await check()).message).toBe(report.message);
  });

  test('is paused under the tester too', async ({ boot, expect }) => {
    const { app, jobs } = await boot({
      providers,
      zk: false,
      imports: [ZkLeaderTestingModule.forRoot()],
    });
    const tester = app.get(ZkLeaderTester);
    await jobs.schedule('a', { handler: 'report', cron: RARELY });
    await jobs.pause({ handler: 'report' });
    expect(await tester.tick('a')).toBeUndefined();
    await jobs.resume({ handler: 'report' });
    await tester.settle('a');
    expect(await jobs.history('a')).toMatchObject([{ outcome: 'succeeded' }]);
  });
});

test('one replica counts a large group for all, and none watches its schedules', async ({
  group,
  link,
  web,
  expect,
}) => {
  const scheduleOf = () => ({ time: RARELY, zone: 'UTC' });
  await seedSchedules(group, { handler: 'report', count: 6000, fromMs: Date.now(), scheduleOf });
  const zk = { autoJoin: false, leaseMs: 20_000 };
  const feedOf = async (more?) => (await web({ zk: { ...zk, ...more } })).app.get(LocalGroup).feed;
  const [first, second] = [await feedOf(), await feedOf({ connect: link.connect })];
  const counted = (feed) =>
    until(async () => (await feed.read(60_000)).status?.handlers[0]?.schedules);
  const inspector = group.inspector();
  expect(await counted(first)).toBe(6000);
  const census = await until(() => inspector.json(`${group.root}/census`));
  expect(first.source.client.connection.watchers.size).toBeLessThan(20);

  // So that it is still current, however slow this machine is.
  await inspector.put(`${group.root}/census`, { ...census, validForMs: 60_000 });
  link.requests = [];
  expect(await counted(second)).toBe(6000);
  expect(link.requests.filter(({ text }) => text.includes('/schedules'))).toEqual([]);
  await inspector.deleteSchedules(group.root);
});

test('the shared count does not go on quoting the error of a schedule that is removed', async ({
  group,
  web,
  expect,
}) => {
  const seed = (fields) =>
    seedSchedules(group, {
      handler: 'report',
      fromMs: Date.now(),
      scheduleOf: () => ({ time: RARELY, zone: 'UTC' }),
      ...fields,
    });
  await seed({ count: 5001 });
  await seed({ count: 1, prefix: 'ada', error: 'no mailbox for ada@example.com' });
  const { app } = await web({ zk: { autoJoin: false, leaseMs: 20_000 } });
  const inspector = group.inspector();
  const census = async () => (await inspector.get(`${group.root}/census`))?.data ?? '';
  await app.get(LocalGroup).feed.read(60_000);
  expect(await until(census)).toMatch('ada@');
  await app.get(JobsService).unschedule('ada-0');
  expect(await census()).not.toMatch('ada@');
  await inspector.deleteSchedules(group.root);
});

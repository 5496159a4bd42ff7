/** Stored schedules, tasks, locks and long runs, as an operator sees and steers them. */
import { TerminusModule } from '@nestjs/terminus';
import { ZkLeaderHealthIndicator, ZkLeaderHealthModule } from 'nestjs-zk-leader/health';
import { describe } from 'vitest';
import { reportOnTasks } from '#lib/status/task-report';
import { taskKey } from '#lib/tasks/task';
import { until } from '../support/test';
import { cli, cliJson } from './cli';
import { RARELY } from './jobs';
import { test } from './test';
import { holdLock, workProvider } from './work';

describe.concurrent('an operator', () => {
  test('sees partitions and locks, and the checks fail for a task that fails', async ({
    group,
    web,
    expect,
  }) => {
    const imports = [TerminusModule.forRoot({ logger: false }), ZkLeaderHealthModule];
    const { app } = await web({ imports, providers: [workProvider()] });
    const health = () => app.get(ZkLeaderHealthIndicator).checkJobs('jobs');
    const release = await holdLock(app);
    await until(async () => (await health()).jobs.failing);
    expect((await health()).jobs).toMatchObject({
      status: 'down',
      message: 'Task "consumer" is failing.',
    });

    const { code, out } = await cli(group, ['status', '--check']);
    expect(code).toBe(1);
    expect(out).toMatch(/consumer +failing +0 +web .*\n +1 +web .* in a row: no broker/);
    expect(out).toMatch(/migrations +web .* 1\n/);

    await release();
    expect((await cli(group, ['pause', 'consumer'])).out).toBe('Task "consumer" is paused.\n');
    await until(async () => (await health()).jobs.status === 'up');
    expect(await cliJson(group, ['status', '--check'])).toMatchObject({
      tasks: [{ name: 'consumer', state: 'paused' }],
      locks: [],
    });
  });

  test('runs a tick again with data, and gets its outcome', async ({ group, web, expect }) => {
    const { jobs } = await web();
    const runs: unknown[] = [];
    jobs.add('nightly', RARELY, ({ data, scheduledAt }) => {
      runs.push([data, scheduledAt.toISOString()]);
      if (!data) throw new Error('no data');
    });
    await until(() => group.inspector().json(`${group.root}/jobs/nightly`));
    const again = ['trigger', 'nightly', '--wait', '--scheduled-at', '2024-02-29 01:00:00'];

    expect(await cli(group, [...again, '--data', '"x"'], { TZ: 'Europe/Berlin' })).toMatchObject({
      code: 0,
      out: 'Job "nightly" succeeded.\n',
    });
    expect(await cli(group, again)).toMatchObject({
      code: 1,
      out: 'Job "nightly" failed: no data\n',
    });
    for (const flag of ['--data', '--scheduled-at'])
      expect((await cli(group, ['trigger', 'nightly', flag, '{oops'])).code).toBe(2);
    expect(runs).toEqual([
      ['x', '2024-02-29T00:00:00.000Z'],
      [undefined, '2024-02-29T01:00:00.000Z'],
    ]);
  });

  test('cancels a run and removes its schedule, but not without saying yes', async ({
    group,
    web,
    expect,
  }) => {
    const { jobs } = await web({ providers: [workProvider()] });
    await jobs.schedule('report:1', { handler: 'report', cron: RARELY });
    const run = await jobs.trigger('report:1');
    await until(async () => (await jobs.list())[0].running?.checkpoint);
    expect((await cli(group, ['status'])).out).toMatch(/handler report.*checkpoint {"page":7}/s);

    for (const action of ['cancel', 'unschedule']) {
      const refusal = await cli(group, [action, 'report:1']);
      expect(refusal).toMatchObject({ code: 2, err: expect.stringContaining('pass --yes') });
      expect((await cli(group, [action, 'nothing', '--yes'])).code).toBe(4);
    }
    expect((await jobs.list())[0].running).toBeDefined();
    await cli(group, ['cancel', 'report:1', '--yes']);
    expect((await run.ended()).outcome).toBe('cancelled');
    await cli(group, ['unschedule', 'report:1', '-y']);
    expect(await jobs.list()).toEqual([]);
  });
});

const mark = { id: 'a', session: 'live', replica: 'r0', startedAt: 0 };
test.for([
  ['running', { 0: mark }, 60_000, true],
  ['running', {}, 100, true],
  ['idle', {}, 60_000, true],
  ['idle', { 0: { ...mark, session: 'gone' } }, 60_000, true],
  ['stuck', { 0: { ...mark, stuck: true } }, 0, true],
  ['unowned', {}, 60_000, false],
] as const)(
  'a task is %s with the claims %j after %i ms',
  ([state, claims, nowMs, isKnown], { expect }) => {
    const record = { name: 'task', partitions: 1, claims, failures: {} };
    const members = [{ session: 'live', record: { jobs: isKnown ? taskKey('task', 1) : '' } }];
    const [report] = reportOnTasks([{ record, writtenAtMs: 0 }], { members } as any, nowMs);
    expect(report.state).toBe(state);
  },
);

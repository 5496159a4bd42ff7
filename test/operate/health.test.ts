import { Controller, Get, Inject } from '@nestjs/common';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { ZkLeaderHealthIndicator, ZkLeaderHealthModule } from 'nestjs-zk-leader/health';
import { describe } from 'vitest';
import { until } from '../support/test';
import { RARELY } from './jobs';
import { test as base } from './test';

@Controller('health')
class HealthController {
  constructor(
    @Inject(HealthCheckService) private readonly health,
    @Inject(ZkLeaderHealthIndicator) private readonly zk,
  ) {}

  @Get()
  check() {
    return this.health.check([() => this.zk.checkGroup('group'), () => this.zk.checkJobs('jobs')]);
  }
}

const test = base.extend<any>({
  checked: async ({ web }, use) =>
    use(async (zk) => {
      const imports = [TerminusModule.forRoot({ logger: false }), ZkLeaderHealthModule];
      const started = await web({ zk, imports, controllers: [HealthController] });
      /** Waits for the status code, and for a report that has the text. */
      const answers = (status, text = '') =>
        until(async () => {
          const response = await fetch(`${started.origin}/health`);
          const body = await response.text();
          return response.status === status && body.includes(text) && JSON.parse(body).details;
        });
      return { ...started, answers, zk: started.app.get(ZkLeaderHealthIndicator) };
    }),
});

describe.concurrent('the health check', () => {
  test('is up on a master and on a standby, and down once the group has no master', async ({
    checked,
    expect,
  }) => {
    const master = await checked({ id: 'a' });
    const standby = await checked({ id: 'b', leaseMs: 1000 });
    await master.answers(200, '"role":"master"');
    expect((await standby.answers(200, '"master":"a"')).group).toEqual({
      status: 'up',
      role: 'standby',
      connection: 'connected',
      master: 'a',
    });

    await standby.leader.leave();
    await master.leader.leave();
    await standby.answers(503, 'has had no master');
    expect(standby.zk.checkGroup('group', { graceMs: '600000' }).group.status).toBe('up');
    await master.leader.join();
    await standby.answers(200, '"master":"a"');
  });

  test('is down while the connection is lost', async ({ link, checked, expect }) => {
    const { answers } = await checked({ connect: link.connect, sessionTimeoutMs: 4000 });
    await answers(200);
    link.silence();
    expect(await answers(503, '"connection":"lost"')).toMatchObject({
      group: { status: 'down', message: 'There is no connection to ZooKeeper.' },
      jobs: { status: 'down', message: expect.stringMatching('cannot be read: not connected') },
    });
    link.heal();
    await answers(200);
  });

  test('on a standby names a job that fails on the master, until it succeeds or is paused', async ({
    checked,
    expect,
  }) => {
    let error: string | undefined = 'password=hunter2';
    const [master, standby] = [await checked({ id: 'a' }), await checked({ id: 'b' })];
    for (const { jobs } of [master, standby]) {
      jobs.add('nightly', RARELY, () => error && Promise.reject(new Error(error)));
    }
    const { jobs, answers, zk } = standby;

    await jobs.trigger('nightly');
    expect((await answers(503, 'failing')).jobs).toEqual({
      status: 'down',
      checked: 1,
      paused: 0,
      failing: ['nightly'],
      message: 'Job "nightly" is failing.',
    });
    expect((await zk.checkJobs('jobs', { failures: 2 })).jobs.status).toBe('up');
    await jobs.pause('nightly');
    await answers(200, '"paused":1');
    await jobs.resume('nightly');
    await answers(503);
    error = undefined;
    await jobs.trigger('nightly');
    await answers(200);
  });

  test('names a run that is stuck, until it returns', async ({ checked, expect }) => {
    const { jobs, answers } = await checked();
    let letGo;
    jobs.add('job', '0 0 1 1 *', () => new Promise((resolve) => (letGo = resolve)), {
      timeoutMs: 1,
    });
    await jobs.trigger('job');
    expect((await answers(503, '"stuck"')).jobs.stuck).toEqual(['job']);
    letGo();
    expect((await answers(503, '"failing"')).jobs).not.toHaveProperty('stuck');
  });

  test('names a job whose ticks wait behind a run that hangs, and a name that is no job', async ({
    checked,
    expect,
  }) => {
    const { jobs, zk } = await checked({ drainTimeoutMs: 0 });
    jobs.add(
      'hangs',
      '* * * * * *',
      ({ signal }) => new Promise((end) => signal.addEventListener('abort', end)),
    );
    const check = async (options) => (await zk.checkJobs('jobs', options)).jobs;

    expect(await until(async () => (await check({ overdueMs: 500 })).overdue)).toEqual(['hangs']);
    expect(await check({ jobs: ['hnags'] })).toMatchObject({ status: 'down', unknown: ['hnags'] });
    await expect(check({ failures: 0 })).rejects.toThrow('"failures" is 0, below the minimum of 1');
    // A job that the code has dropped stays overdue in ZooKeeper until it is pruned.
    jobs.remove('hangs');
    expect((await check({ overdueMs: 500 })).status).toBe('up');
  });

  test('names a record that cannot be read, unless it checks other jobs', async ({
    checked,
    group,
    expect,
  }) => {
    const { jobs, zk, answers } = await checked();
    jobs.add('sound', RARELY, () => {});
    const path = `${group.root}/schedules/broken`;
    await group.inspector().ensure(path);
    await group.inspector().put(path, '{"v":99}');
    expect((await answers(503, '"unreadable"')).jobs.unreadable).toEqual([path]);
    expect((await zk.checkJobs('jobs', { jobs: ['sound'] })).jobs.status).toBe('up');
  });
});

test('without ZkLeaderModule the boot says what is missing', async ({ boot, expect }) => {
  await expect(boot({ zk: false, imports: [ZkLeaderHealthModule] })).rejects.toThrow(
    'need ZkLeaderModule.forRoot()',
  );
});

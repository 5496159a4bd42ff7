/** Ticks are owed from a job's declaration, and `SchedulerRegistry` steers the job. */
import { SchedulerRegistry } from '@nestjs/schedule';
import { CronTime } from 'cron';
import { describe } from 'vitest';
import { JobRegistry } from '#lib/nest/job-registry';
import { test } from '../operate/test';
import { until } from '../support/test';

const EVERY_SECOND = '* * * * * *';
const YEARLY = '0 0 1 1 *';
const standalone = { standalone: true };

describe.concurrent('a job that is added', () => {
  test.for([0, 20, -60_000])(
    'for %i ms from now runs once, though two replicas add it',
    async (aheadMs, { boot, expect }) => {
      const apps = [await boot(), await boot()];
      const at = new Date(Date.now() + aheadMs);
      const runs = [];
      for (const { jobs } of apps) jobs.add('once', at, (run) => void runs.push(run.scheduledAt));
      await until(async () => (await apps[1].jobs.history('once')).length > 0);
      await apps[0].app.close();
      apps[1].jobs.add('clock', EVERY_SECOND, () => {});
      await until(async () => (await apps[1].jobs.history('clock')).length > 0);
      expect(runs).toEqual([at]);
      expect(await apps[1].jobs.history('once')).toMatchObject([{ outcome: 'succeeded' }]);
    },
  );

  test('for a date past missedWithinMs is recorded as missed', async ({ boot, expect }) => {
    const { jobs } = await boot();
    const at = new Date(Date.now() - 3_600_000);
    jobs.add('once', at, () => {});
    const entry = await until(async () => (await jobs.history('once'))[0]);
    expect(entry).toMatchObject({ outcome: 'missed', scheduledAt: at });
  });

  test('while ZooKeeper is away is owed its ticks from then', async ({ boot, link, expect }) => {
    const { jobs, leader } = await boot({ zk: { connect: link.connect } });
    link.silence();
    const ticks = [];
    const addedAtMs = Date.now();
    const note = (run) => void ticks.push(run.scheduledAt.getTime());
    jobs.add('job', EVERY_SECOND, note, { missed: 'all' });
    await until(() => !leader.isLeader && Date.now() > addedAtMs + 3000);
    link.heal();
    await until(() => ticks.length >= 3);
    expect(ticks[0] - addedAtMs).toBeLessThanOrEqual(1100);
    expect(ticks.slice(0, 3)).toEqual([ticks[0], ticks[0] + 1000, ticks[0] + 2000]);
  });
});

describe('in SchedulerRegistry', () => {
  test('a job that was deleted can be added again', async ({ boot, expect }) => {
    const { app, jobs } = await boot({ zk: standalone });
    const runs = [];
    jobs.add('job', EVERY_SECOND, () => void runs.push('old'));
    app.get(SchedulerRegistry).deleteCronJob('job');
    jobs.add('job', EVERY_SECOND, () => void runs.push('new'));
    await until(() => runs.length > 0);
    expect(runs).toEqual(['new']);
  });

  test('a date that has run does not keep the process alive after a stop and a start', async ({
    boot,
    expect,
  }) => {
    const { app, jobs } = await boot({ zk: standalone });
    jobs.add('job', new Date(), () => {});
    await until(async () => (await jobs.history('job')).length > 0);
    const handle = app.get(SchedulerRegistry).getCronJob('job');
    await handle.stop();
    handle.start();
    expect(app.get(JobRegistry).holders).toEqual(new Set());
  });

  test('a time that never comes is refused at the call, and the job carries on', async ({
    boot,
    expect,
  }) => {
    const { app, jobs } = await boot({ zk: standalone });
    jobs.add('job', EVERY_SECOND, () => {});
    const handle = app.get(SchedulerRegistry).getCronJob('job');
    expect(() => handle.setTime(new CronTime('0 0 30 2 *'))).toThrow('that date never comes');
    expect(await until(() => handle.lastDate())).toBeInstanceOf(Date);
  });

  test('fireOnTick() names the call that does run a job', async ({ boot, expect }) => {
    const { app, jobs, logs } = await boot({ zk: standalone });
    jobs.add('job', YEARLY, () => {});
    const handle = app.get(SchedulerRegistry).getCronJob('job');
    await handle.fireOnTick();
    expect(logs.join()).toMatch('JobsService.trigger()');
  });
});

test.for([
  ['0 9 * * H#2', 'H'],
  ['0 9 * * mon#1,h(1-5)#2', 'H'],
  ['0 9 * * H/7#2', 'H'],
  ['every 99999999999999999999 ms', '366 days'],
  ['every 31622400001 ms', '366 days'],
])('the expression "%s" is refused, for %s', async ([cron, cause], { boot, expect }) => {
  const { jobs } = await boot({ zk: standalone });
  const refusal = new RegExp(`is not valid \\(.*${cause}`);
  expect(() => jobs.add('job', cron, () => {})).toThrow(refusal);
  await expect(jobs.schedule('job', { handler: 'any', cron })).rejects.toThrow(refusal);
  jobs.add('job', '0 9 * * THU#2', () => {});
});

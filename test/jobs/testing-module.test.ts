import { once } from 'node:events';
import { Injectable, Module } from '@nestjs/common';
import { Cron, ScheduleModule } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import {
  currentJobRun,
  JobsService,
  LeaderService,
  LockService,
  MasterCron,
  MasterInterval,
  OnJob,
  SingletonTask,
  OnlyOnMaster,
  RetryAfterError,
  UnavailableError,
  ZkLeaderModule,
} from 'nestjs-zk-leader';
import {
  asMaster,
  asStandby,
  ZkLeaderTester,
  ZkLeaderTestingModule,
} from 'nestjs-zk-leader/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { until } from '../../scripts/wait';

@Injectable()
class Work {
  runs = [];

  @MasterCron('0 3 * * *', { timeZone: 'UTC' })
  daily(run) {
    this.runs.push(run);
  }

  @OnlyOnMaster({ name: 'flaky', retries: 1, shards: 2 })
  @Cron('* * * * * *')
  flaky() {
    const run = currentJobRun();
    this.runs.push(run);
    if (run.attempt === 1 && run.shard.index === 1) throw new Error('not yet');
  }

  @OnlyOnMaster()
  gated() {
    return 'ran';
  }
}

/** Its options are never read, so they need not even be complete. */
@Module({ imports: [ScheduleModule.forRoot(), ZkLeaderModule.forRoot()], providers: [Work] })
class AppModule {}

async function start(metadata) {
  const app = await Test.createTestingModule(metadata).compile();
  onTestFinished(() => app.close());
  await app.init();
  return { app, tester: app.get(ZkLeaderTester), work: app.get(Work) };
}

test('a tick by hand runs the real job code, at the next time of the schedule', async () => {
  const { tester, work } = await start({ imports: [AppModule, ZkLeaderTestingModule.forRoot()] });
  expect(await tester.tick('Work.daily')).toMatchObject({ outcome: 'succeeded' });
  await tester.tick('Work.daily');
  const [first, second] = work.runs;
  expect(first.scheduledAt.toISOString()).toMatch('T03:00:00.000Z');
  expect(second.scheduledAt - first.scheduledAt).toBe(86_400_000);
  expect(second.fencingToken).toBeGreaterThan(first.fencingToken);
  await expect(tester.tick('daily')).rejects.toThrow('Known jobs: "Work.daily", "flaky"');
  await expect(tester.tick('Work.daily', new Date(0))).rejects.toThrow('needs a tick after');
});

test('a tick waits for shards and retries, and none comes by itself meanwhile', async () => {
  const { tester, work } = await start({ imports: [AppModule, ZkLeaderTestingModule.forRoot()] });
  expect(await tester.tick('flaky')).toMatchObject({ outcome: 'succeeded' });
  expect(work.runs.map(({ shard, attempt }) => [shard.index, attempt])).toEqual([
    [0, 1],
    [1, 1],
    [1, 2],
  ]);
});

test('the role is set by hand, without ZkLeaderModule too', async () => {
  const imports = [ScheduleModule.forRoot(), ZkLeaderTestingModule.forRoot({ role: 'standby' })];
  const { app, tester, work } = await start({ imports, providers: [Work] });
  expect([await tester.tick('Work.daily'), work.gated(), work.runs]).toEqual([
    undefined,
    undefined,
    [],
  ]);
  await tester.becomeMaster();
  await tester.tick('Work.daily');
  expect([app.get(LeaderService).isLeader, work.gated(), work.runs.length]).toEqual([
    true,
    'ran',
    1,
  ]);
  await tester.becomeStandby();
  expect(work.gated()).toBeUndefined();
});

test('a paused job skips its tick', async () => {
  const { app, tester } = await start({ imports: [AppModule, ZkLeaderTestingModule.forRoot()] });
  await app.get(JobsService).pause('Work.daily');
  expect(await tester.tick('Work.daily')).toMatchObject({ outcome: 'skipped', error: 'paused' });
  await app.get(JobsService).resume('Work.daily');
  expect(await tester.tick('Work.daily')).toMatchObject({ outcome: 'succeeded' });
});

test('fake timers, and a clock that is set far ahead, change nothing', async () => {
  vi.useFakeTimers({
    toFake: ['setTimeout', 'setInterval', 'setImmediate', 'queueMicrotask', 'hrtime', 'Date'],
  });
  onTestFinished(() => void vi.useRealTimers());
  const { tester, work } = await start({ imports: [AppModule, ZkLeaderTestingModule.forRoot()] });
  vi.setSystemTime(Date.now() + 400 * 86_400_000);
  expect(work.gated()).toBe('ran');
  expect(await tester.tick('Work.daily')).toMatchObject({ outcome: 'succeeded' });
});

test('a tick may be any number of years ahead', async () => {
  const { tester, work } = await start({ imports: [AppModule, ZkLeaderTestingModule.forRoot()] });
  for (const years of [12, 500]) {
    const at = new Date(Date.UTC(new Date().getUTCFullYear() + years, 1, 28, 3));
    expect(await tester.tick('Work.daily', at)).toMatchObject({ outcome: 'succeeded' });
    expect(work.runs.at(-1).scheduledAt).toEqual(at);
  }
});

test('a gated call before init() is an error that says so', async () => {
  const imports = [AppModule, ZkLeaderTestingModule.forRoot()];
  const app = await Test.createTestingModule({ imports }).compile();
  expect(() => app.get(Work).gated()).toThrow(/Work.gated .* init\(\)/);
});

test('an object that was made by hand takes the role that it is given', () => {
  expect([asMaster(new Work()).gated(), asStandby(new Work()).gated()]).toEqual(['ran', undefined]);
  expect(() => new Work().gated()).toThrow('asMaster()');
});

test("the app's own aroundRun wraps a tick by hand", async () => {
  const jobs = [];
  const aroundRun = (run, next) => (jobs.push(run.job), next());
  const imports = [ScheduleModule.forRoot(), ZkLeaderModule.forRoot({ aroundRun })];
  const { tester } = await start({
    imports: [...imports, ZkLeaderTestingModule.forRoot()],
    providers: [Work],
  });
  await tester.tick('Work.daily');
  expect(jobs).toEqual(['Work.daily']);
});

test('stored schedules, intervals, tasks and locks are driven by hand too', async () => {
  const seen = [];
  class Later {
    @OnJob('report') report({ job, data }) {
      seen.push([job, data]);
    }

    @MasterInterval(3_600_000) sync({ scheduledAt }) {
      seen.push(scheduledAt % 3_600_000);
    }

    @SingletonTask({ name: 'task' }) consume() {
      throw new Error(`start ${++this.starts}`);
    }

    starts = 0;
  }
  const { app, tester } = await start({
    imports: [AppModule, ZkLeaderTestingModule.forRoot()],
    providers: [Later],
  });
  app.useLogger(false);
  await tester.startTask('task');
  const { starts } = app.get(Later);
  await tester.startTask('task');
  expect(app.get(Later).starts).toBe(starts + 1);

  const jobs = app.get(JobsService);
  await jobs.schedule('weekly', { handler: 'report', cron: '0 8 * * 1', data: 1 });
  await jobs.schedule('next year', { handler: 'report', at: new Date(Date.now() + 3e10), data: 2 });
  for (const name of ['weekly', 'next year', 'Later.sync']) {
    expect(await tester.tick(name)).toMatchObject({ outcome: 'succeeded' });
  }
  await jobs.schedule('now', { handler: 'report', at: new Date(Date.now() - 60_000), data: 3 });
  await tester.settle('now');
  expect(seen).toEqual([['weekly', 1], ['next year', 2], 0, ['now', 3]]);
  expect(await app.get(LockService).withLock('lock', () => 'mine')).toBe('mine');
});

/** An app with one job, "job", that does what the test says. */
async function withJob(options, run, zk = {}) {
  class Own {
    @MasterCron('0 3 * * *', { name: 'job', ...options }) job(given) {
      return run(given);
    }
  }
  const imports = [
    ScheduleModule.forRoot(),
    ZkLeaderModule.forRoot(zk),
    ZkLeaderTestingModule.forRoot(),
  ];
  const { app, tester } = await start({ imports, providers: [Work, Own] });
  app.useLogger(false);
  return { app, tester, jobs: app.get(JobsService), leader: app.get(LeaderService) };
}

test('no attempt waits, however long its backoff', async () => {
  const { tester } = await withJob(
    { retries: 3, backoff: { firstMs: 3_600_000 } },
    ({ attempt }) => {
      if (attempt < 5) throw attempt === 2 ? new RetryAfterError(86_400_000) : new Error('no');
    },
  );
  expect(await tester.tick('job')).toMatchObject({ outcome: 'succeeded', attempt: 5 });
});

test('a tick ends although its handler is postponed without end, and can go on', async () => {
  let isLimited = true;
  const { tester, jobs } = await withJob(
    {},
    () => isLimited && Promise.reject(new RetryAfterError(1000)),
  );
  expect(await tester.tick('job')).toMatchObject({ outcome: 'postponed' });
  isLimited = false;
  await tester.settle('job');
  expect((await jobs.get('job')).lastRun.outcome).toBe('succeeded');
});

test("the app's autoJoin: false holds", async () => {
  const { tester, leader } = await withJob({}, () => {}, { autoJoin: false });
  expect([leader.isLeader, await tester.tick('job')]).toEqual([false, undefined]);
});

test.for([undefined, 2])(
  'a run that is interrupted goes on from its checkpoint, with %s shards',
  async (shards) => {
    const runs = [];
    const { tester, jobs } = await withJob({ retries: 1, shards }, async (run) => {
      if (run.attempt === 1) await run.checkpoint('half');
      runs.push(run);
      if (run.attempt === 1) await new Promise(() => {});
    });
    await expect(tester.interrupt('job')).rejects.toThrow('has no run');
    const ticking = tester.tick('job');
    await until(() => runs.length === (shards ?? 1));
    await tester.interrupt('job');
    expect(await ticking).toMatchObject({ outcome: 'succeeded' });
    expect([runs[0].signal.aborted, runs.at(-1).lastCheckpoint]).toEqual([true, 'half']);
    await expect(runs[0].checkpoint('late')).rejects.toThrow(UnavailableError);
    const entries = await jobs.history('job', shards && { shard: 1 });
    expect(entries.map(({ outcome }) => outcome)).toEqual(['succeeded', 'interrupted']);
  },
);

test('an outage aborts the work and fails the calls, until the reconnect', async () => {
  let signal;
  const { app, tester, jobs, leader } = await withJob(
    {},
    (run) => !signal && once((signal = run.signal), 'abort'),
  );
  const ticking = tester.tick('job');
  await until(() => signal);
  await tester.disconnect();
  expect([leader.isLeader, signal.aborted, await tester.tick('job')]).toEqual([
    false,
    true,
    undefined,
  ]);
  await ticking;
  await expect(jobs.pause('job')).rejects.toThrow(UnavailableError);
  const locks = app.get(LockService);
  await expect(locks.withLock('lock', () => {}, { waitMs: 1 })).rejects.toMatchObject({
    reason: 'unavailable',
  });
  const waiting = locks.withLock('lock', () => 'mine');
  await tester.reconnect();
  expect([leader.isLeader, await waiting]).toEqual([true, 'mine']);
  await tester.tick('job');
  expect((await jobs.history('job')).map(({ outcome }) => outcome)).toEqual([
    'succeeded',
    'interrupted',
  ]);
  await tester.disconnect();
});

/** This release and 0.1.0 in one group, as in a deploy and its rollback. */
import { OnJob } from 'nestjs-zk-leader';
import { describe, inject } from 'vitest';
import { buildReleased, startReleased } from '../support/released';
import { test as base, until } from '../support/test';

const dist = buildReleased();
const EVERY_SECOND = '* * * * * *';
const YEARLY = '0 0 1 1 *';

const test = base.extend<any>({
  released: async ({ task: _task }, use) => {
    const replicas = [];
    await use((name, jobs) => {
      replicas.push(startReleased(dist, { name, connect: inject('connect') }, jobs));
      return replicas.at(-1);
    });
    await Promise.all(replicas.map((replica) => replica.close(0)));
    for (const { logs } of replicas)
      if (/unreadable|newer format/.test(logs.join())) throw new Error(logs.join());
  },
});

describe.runIf(dist).concurrent('beside 0.1.0', () => {
  test('the master goes there and back, and no tick or entry is lost or doubled', async ({
    boot,
    released,
    expect,
  }) => {
    const runs: any[] = [];
    const jobsOf = (side): any[] =>
      [{}, { placement: 'spread' }, { shards: 2 }].map((options, index) => [
        `job${index}`,
        EVERY_SECOND,
        ({ job, scheduledAt, shard }) =>
          void runs.push({ side, job, tick: +scheduledAt, part: shard?.index }),
        { ...options, missed: 'all' },
      ]);
    const { jobs, leader, name, logs } = await boot();
    for (const job of jobsOf('new')) jobs.add(...job);
    const old = released(name, jobsOf('old'));
    const ticksOn = (side) => runs.filter((run) => run.job === 'job0' && run.side === side).length;

    await until(async () => ticksOn('new') >= 3 && (await leader.members()).length === 2);
    await leader.stepDown();
    await until(() => ticksOn('old') >= 2);
    await old.leadership.stepDown('the test asks');
    const before = ticksOn('new');
    await until(() => ticksOn('new') >= before + 2);

    for (const key of new Set(runs.map(({ job, part }) => `${job} ${part}`))) {
      const ticks = runs
        .filter(({ job, part }) => `${job} ${part}` === key)
        .map(({ tick }) => tick);
      expect(ticks).toEqual(ticks.map((_, index) => ticks[0] + index * 1000));
    }
    const history = (await jobs.history('job0')).toReversed();
    const ran = runs.filter(({ job }) => job === 'job0').slice(0, 6);
    expect(history.slice(0, 6).map(({ scheduledAt, replica }) => [+scheduledAt, replica])).toEqual(
      ran.map(({ tick, side }) => [tick, side === 'old' ? 'released' : 'app0']),
    );
    expect((await old.admin.list()).map(({ lastRun }) => lastRun.outcome)).toEqual(
      Array(3).fill('succeeded'),
    );
    expect(logs.join()).not.toMatch('unreadable');
  });

  test("each obeys the other's triggers", async ({ boot, released, expect }) => {
    const ran = [];
    const names = ['a', 'b', 'c'];
    const { jobs, name } = await boot();
    for (const job of names) jobs.add(`new ${job}`, YEARLY, (run) => void ran.push(run.job));
    const old = released(
      name,
      names.map((job) => [`old ${job}`, YEARLY, (run) => void ran.push(run.job)]),
    );
    await until(async () => (await jobs.list()).filter(({ owner }) => owner).length === 6);
    await until(async () => old.link.view.session && (await old.admin.list()).length === 6);
    await Promise.all(
      names.flatMap((job) => [jobs.trigger(`old ${job}`), old.admin.trigger(`new ${job}`)]),
    );
    await until(() => ran.length === 6);
    expect(new Set(ran).size).toBe(6);
  });

  test('what it would get wrong is refused or waits, and what it does not know is left alone', async ({
    boot,
    released,
    expect,
  }) => {
    const seen = [];
    class Handlers {
      @OnJob('work') work() {}
    }
    const { jobs, leader, name } = await boot({ providers: [Handlers], zk: { autoJoin: false } });
    jobs.add('job', YEARLY, ({ data }) => void seen.push(data));
    await jobs.schedule('stored', { handler: 'work', cron: YEARLY });
    const waiting = await jobs.trigger('job', { data: 'for the new one' });

    let finish;
    const old = released(name, [
      ['job', YEARLY, () => new Promise((resolve) => (finish = resolve))],
    ]);
    await until(() => old.leadership.isLeader);
    await expect(jobs.trigger('job', { data: 1 })).rejects.toThrow(
      '0.1.0 would run it without its data',
    );
    const plain = await jobs.trigger('job');
    await until(() => finish);
    await expect(jobs.cancel('job')).rejects.toThrow('0.1.0 cannot be told to abort');
    finish();
    expect(await plain.ended()).toMatchObject({ replica: 'released' });
    expect(await old.admin.prune(0)).toEqual([]);

    await leader.join();
    await old.close(0);
    expect(await waiting.ended()).toMatchObject({ replica: 'app0' });
    expect([seen, (await jobs.list()).length]).toEqual([['for the new one'], 2]);
  });
});

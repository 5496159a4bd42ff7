/** Each tick once, whatever happens to the master. */
import { describe } from 'vitest';
import { test, until } from '../support/test';

const history = (replica, job = 'job') => replica.run(({ jobs }, name) => jobs.history(name), job);
const ms = (date) => new Date(date).getTime();
const dailyAt = (timeMs) => {
  const time = new Date(timeMs);
  return `${time.getUTCSeconds()} ${time.getUTCMinutes()} ${time.getUTCHours()} * * *`;
};

/** Sets the replicas' clocks so that it is now that time. */
function travel(replicas, timeMs) {
  const skewMs = timeMs - Date.now();
  return Promise.all(
    replicas.map((replica) => replica.run(({ setSkew }, by) => setSkew(by), skewMs)),
  );
}

describe.concurrent('a tick', () => {
  test('that falls into a failover runs late, once, even if it is the first', async ({
    group,
    expect,
  }) => {
    const tickMs = Math.ceil(Date.now() / 1000) * 1000 + 3_600_000;
    const jobs = [{ name: 'job', cron: dailyAt(tickMs), options: { timeZone: 'UTC' } }];
    const [master, standby] = await group.addMany(2, { jobs, skewMs: 0 });
    const inspector = group.inspector();
    await until(() => inspector.json(`${group.root}/jobs/job`));
    master.signalHost('SIGKILL');
    await travel([standby], tickMs - 100);
    await until(async () => (await history(standby)).length > 0);
    expect(group.all('start')).toMatchObject([{ replica: 'r1', tick: tickMs, attempt: 1 }]);
  });

  test.for(['latest', 'all'])(
    'during a blocked loop follows missed: %s',
    async (missed, { group, expect }) => {
      const master = await group.add({ jobs: [{ name: 'job', options: { missed } }] });
      await group.nextStarts(1);
      const last = await master.run(async ({ block, jobs, sleep }) => {
        // Between two runs, and with the same last tick before and after the look.
        for (;;) {
          const [entry] = await jobs.history('job');
          const tick = entry?.scheduledAt.getTime();
          if (Date.now() - tick < 800) return (block(tick + 3100 - Date.now()), tick);
          await sleep(20);
        }
      });
      await until(() => master.last('end').tick >= last + 3000);
      const next = master.all('start').find(({ tick }) => tick > last).tick;
      const missedCount = (next - last) / 1000 - 1;
      if (missed === 'all') expect(missedCount).toBe(0);
      else expect(missedCount).toBeGreaterThanOrEqual(2);
      const row = (await history(master)).find(
        ({ scheduledAt, outcome }) => ms(scheduledAt) === last + 1000 && outcome === 'missed',
      );
      expect(row?.ticks ?? 0).toBe(missedCount);
      expect(master.logs.some((line) => /the ticks from .* missed/.test(line))).toBe(
        missedCount > 0,
      );
    },
  );

  test('that is 31 days away does not come early, and a single Date runs once', async ({
    group,
    expect,
  }) => {
    const farMs = Math.ceil(Date.now() / 1000) * 1000 + 31 * 86_400_000;
    const jobs = [{ name: 'far', at: farMs }, { name: 'pulse' }];
    const master = await group.add({ jobs, skewMs: 0, shutdownHooks: true });
    await group.nextStarts(2, 'pulse');
    expect(master.all('start', 'far')).toEqual([]);
    master.signal('SIGTERM');
    await master.exited;

    // The date is past at both boots, which plain @Cron does not survive.
    for (const lateMs of [1000, 20_000]) {
      const replica = await group.add({
        jobs,
        skewMs: farMs + lateMs - Date.now(),
        shutdownHooks: true,
      });
      await group.nextStarts(1, 'pulse');
      replica.signal('SIGTERM');
      await replica.exited;
    }
    expect(group.all('start', 'far')).toMatchObject([{ replica: 'r1', tick: farMs }]);
  });

  test('without a timeZone is not run once for each zone of the hosts', async ({
    group,
    expect,
  }) => {
    const jobs = [{ name: 'job', cron: '0 3 * * *' }, { name: 'pulse' }];
    const [berlin, london] = [ms('2031-01-15T02:00:00Z'), ms('2031-01-15T03:00:00Z')];
    for (const [TZ, time] of [
      ['Europe/Berlin', berlin - 60_000],
      ['Europe/Berlin', berlin + 1000],
      ['Europe/London', london - 600_000],
      ['Europe/London', london + 1000],
    ] as const) {
      const replica = await group.add({
        jobs,
        skewMs: time - Date.now(),
        env: { TZ },
        shutdownHooks: true,
      });
      await group.nextStarts(1, 'pulse');
      replica.signal('SIGTERM');
      await replica.exited;
    }
    expect(group.all('start', 'job').map(({ tick }) => tick)).toEqual([berlin]);
    expect(group.replicas[2].logs.join('\n')).toMatch(
      /"job" has no timeZone.*Europe\/London.*Europe\/Berlin/,
    );
  });

  test.for([
    ['a year ahead', 365 * 86_400_000],
    ['set back an hour', -3_600_000],
  ])(
    'keeps coming, never twice, when the clock of the master is %s for a while',
    async ([, skewMs], { group, expect }) => {
      const master = await group.add({ jobs: [{ name: 'job' }], skewMs: 0 });
      await group.nextStarts(1);
      await master.run(({ setSkew }, by) => setSkew(by), skewMs);
      await group.nextStarts(3);
      await master.run(({ setSkew }) => setSkew(0));
      await until(() => Math.abs(master.last('start').tick - Date.now()) < 5000);
      const ticks = (await group.nextStarts(2)).map(({ tick }) => tick);
      expect(ticks.every((tick) => Math.abs(tick - Date.now()) < 60_000)).toBe(true);
    },
  );
});

describe.concurrent('a rolling deploy', () => {
  test('changes the shard count between ticks, never within one', async ({ group, expect }) => {
    const old = await group.add({
      jobs: [{ name: 'job', workMs: 100, options: { shards: 2 } }],
      shutdownHooks: true,
    });
    await group.addMany(2, { jobs: [{ name: 'job', workMs: 100, options: { shards: 3 } }] });
    await group.nextStarts(3);
    old.signal('SIGTERM');
    await until(() => group.all('start').filter(({ shards }) => shards === 3).length > 6);

    const starts = group.all('start');
    for (const tick of new Set(starts.slice(0, -3).map((start) => start.tick))) {
      const parts = starts.filter((start) => start.tick === tick);
      expect(new Set(parts.map(({ shards }) => shards)).size).toBe(1);
      expect(parts).toHaveLength(parts[0].shards);
    }
  });
});

describe.concurrent('a job does not run on a replica where it is', () => {
  const jobs = (options = {}) => [{ name: 'job', options: { missed: 'all', ...options } }];

  test.for([
    ['disabled', { jobs: jobs({ disabled: true }) }],
    ['under cronJobs: false', { jobs: jobs(), schedule: { cronJobs: false } }],
  ])('%s', async ([, config], { group, expect }) => {
    const master = await group.add(config);
    await group.add({ jobs: jobs() });
    await group.nextStarts(2);
    expect([master.isLeader, master.all('start')]).toEqual([true, []]);
  });

  test('stopped in SchedulerRegistry, by catch-up either', async ({ group, expect }) => {
    const master = await group.add({ jobs: [...jobs(), { name: 'pulse' }] });
    await group.nextStarts(1, 'job');
    const stoppedAtMs = await master.run(
      ({ registry }) => (registry.getCronJob('job').stop(), Date.now()),
    );
    await group.nextStarts(3, 'pulse');
    const startedAtMs = await master.run(
      ({ registry }) => [Date.now(), registry.getCronJob('job').start()][0],
    );
    await group.nextStarts(1, 'job');
    expect(
      master.all('start', 'job').filter(({ tick }) => tick > stoppedAtMs && tick < startedAtMs),
    ).toEqual([]);
    expect(await history(master)).toContainEqual(
      expect.objectContaining({ outcome: 'skipped', error: 'stopped' }),
    );
  });
});

import { describe } from 'vitest';
import { test, until } from '../support/test';

const history = (replica) => replica.run(({ jobs }) => jobs.history('job'));
const ms = (date) => new Date(date).getTime();
const isRising = (ticks) => ticks.every((tick, index) => index === 0 || tick > ticks[index - 1]);

describe.concurrent('a tick', () => {
  test('is not doubled by 50 quick restarts', async ({ boot, expect }) => {
    const ticks = [];
    for (let restart = 0; restart < 50; restart++) {
      const { app, jobs } = await boot();
      jobs.add('job', '* * * * * *', ({ scheduledAt }) => ticks.push(scheduledAt.getTime()), {
        missed: 'all',
      });
      await jobs.list();
      await until(async () => !(await jobs.list())[0].dueSince);
      await app.close();
    }
    expect(ticks.length).toBeGreaterThan(1);
    expect(ticks).toEqual(ticks.map((_, index) => ticks[0] + index * 1000));
  });

  test('starts once or is recorded as interrupted, through 20 faults with clocks 3 s apart', async ({
    group,
    expect,
  }) => {
    const config = (skewMs) => ({
      skewMs,
      linked: true,
      options: { leaseMs: 1000, sessionTimeoutMs: 4000 },
      jobs: [{ name: 'job', workMs: 50, options: { missed: 'all' } }],
    });
    const replicas = [];
    for (const skewMs of [0, 3000, -3000])
      replicas.push({ skewMs, process: await group.add(config(skewMs)) });
    const interrupted = new Set();

    for (let fault = 0; fault < 20; fault++) {
      const { replica: id } = (await group.nextStarts(1))[0];
      const slot = replicas.find(({ process }) => process.id === id);
      if (!slot) continue;
      const master = slot.process;
      if (fault % 2) await until(() => master.last('end')?.tick === master.last('start').tick);
      [
        () => master.signalHost(fault % 4 ? 'SIGKILL' : 'SIGTERM'),
        () => master.signalHost('SIGSTOP'),
        () => master.link.silence(),
      ][fault % 3]();
      const successor = await until(
        () => replicas.find(({ process }) => process !== master && process.isLeader)?.process,
      );
      if (fault % 3 === 0) slot.process = await group.add(config(slot.skewMs));
      master.signalHost('SIGCONT');
      master.link.heal();
      await until(() => !master.isLeader);
      await successor.reconnected();
      for (const { outcome, scheduledAt } of await history(successor)) {
        if (outcome === 'interrupted') interrupted.add(ms(scheduledAt));
      }
    }

    await group.nextStarts(1);
    for (const { outcome, scheduledAt } of await history(await group.master())) {
      if (outcome === 'interrupted') interrupted.add(ms(scheduledAt));
    }
    const started = group.all('start').map(({ tick }) => tick);
    const lost = [];
    for (let tick = started[0]; tick < started.at(-1); tick += 1000) {
      if (!started.includes(tick) && !interrupted.has(tick)) lost.push(tick);
    }
    expect([lost, isRising(started)]).toEqual([[], true]);
  });
});

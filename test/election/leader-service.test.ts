import { hostname } from 'node:os';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable } from '@nestjs/common';
import { LeaderService, MasterCron, OnlyOnMaster } from 'nestjs-zk-leader';
import { lastValueFrom, toArray } from 'rxjs';
import { describe } from 'vitest';
import { test, until } from '../support/test';

/** A promise and the function that resolves it. */
function latch() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

@Injectable()
class Gated {
  @OnlyOnMaster()
  async call(work) {
    return work();
  }
}

describe.concurrent('LeaderService', () => {
  test('tells master and standby apart from the end of the boot', async ({ boot, expect }) => {
    const a = await boot({ zk: { metadata: { port: 80 } } });
    const b = await boot();
    const master = { id: 'app0', host: hostname(), pid: process.pid, metadata: { port: 80 } };
    expect([a.leader.isLeader, b.leader.isLeader]).toEqual([true, false]);
    expect([a.leader.leader, b.leader.leader]).toEqual([master, master]);
    expect(a.leader.fencingToken).toBeGreaterThan(0);
    expect(b.leader.fencingToken).toBeUndefined();
    expect(await b.leader.members()).toEqual([master, { ...master, id: 'app1', metadata: {} }]);
  });

  test('keeps two groups in one process apart', async ({ boot, expect }) => {
    const a = await boot({ providers: [Gated] });
    const b = await boot({ providers: [Gated], zk: { name: `${a.name}-other` } });
    await a.leader.leave();
    expect(await a.app.get(Gated).call(() => 'ran')).toBeUndefined();
    expect(await b.app.get(Gated).call(() => 'ran')).toBe('ran');
  });

  test('replays, emits changes only, and completes at shutdown', async ({ boot, expect }) => {
    const a = await boot();
    const b = await boot();
    const roles = lastValueFrom(b.leader.isLeader$.pipe(toArray()));
    const states = lastValueFrom<any[]>(b.leader.state$.pipe(toArray()));
    await a.app.close();
    await b.leader.awaitLeadership();
    await b.app.close();
    expect(await roles).toEqual([false, true, false]);
    expect((await states)[0]).toMatchObject({
      role: 'standby',
      connection: 'connected',
      leader: { id: 'app0' },
    });
    expect(await states).toContainEqual({
      role: 'master',
      connection: 'connected',
      leader: expect.objectContaining({ id: 'app1' }),
    });
  });

  test.for(['queue', 'race'])(
    'stepDown() hands over and goes to the back, under %s',
    async (strategy, { boot, expect }) => {
      const a = await boot({ zk: { strategy } });
      const b = await boot({ zk: { strategy } });
      await a.leader.stepDown();
      expect(await b.leader.awaitLeadership()).toBe(true);
      await until(
        async () => (await a.leader.members()).map(({ id }) => id).join() === 'app1,app0',
      );
    },
  );

  test('stepDown() on the only replica leads again, in a new term', async ({ boot, expect }) => {
    const { leader } = await boot();
    const before = leader.fencingToken;
    const done = leader.stepDown();
    expect(leader.isLeader).toBe(false);
    await done;
    await leader.awaitLeadership();
    expect(leader.fencingToken).toBeGreaterThan(before);
  });

  test('join() has nothing to wait for on a replica that has joined', async ({ boot, expect }) => {
    const { leader } = await boot();
    await leader.awaitLeadership();
    const joined = leader.join().then(() => 'joined');
    expect(await Promise.race([joined, setImmediate('still waiting')])).toBe('joined');
  });

  test('competes only between join() and leave()', async ({ boot, expect }) => {
    const { leader } = await boot({ zk: { autoJoin: false } });
    expect(await leader.members()).toEqual([]);
    await leader.join();
    expect(await leader.awaitLeadership()).toBe(true);
    await leader.leave();
    await until(async () => (await leader.members()).length === 0);
    expect([leader.isLeader, leader.leader]).toEqual([false, undefined]);
  });

  test('awaitLeadership() gives false on a timeout, an abort and a shutdown', async ({
    boot,
    expect,
  }) => {
    const { leader, app } = await boot({ zk: { autoJoin: false } });
    const untilShutdown = leader.awaitLeadership();
    expect(await leader.awaitLeadership({ timeoutMs: 10 })).toBe(false);
    expect(await leader.awaitLeadership({ signal: AbortSignal.timeout(10) })).toBe(false);
    await app.close();
    expect([await untilShutdown, await leader.awaitLeadership()]).toEqual([false, false]);
  });

  test('whileLeader() runs in each term, is aborted at its end, and can be stopped', async ({
    boot,
    expect,
  }) => {
    const { leader } = await boot();
    const terms = [];
    const stop = leader.whileLeader((term) => {
      terms.push(term);
      return sleep(1e6, 0, { signal: term.signal });
    });
    await leader.stepDown();
    await leader.awaitLeadership();
    expect(terms.map(({ signal }) => signal.aborted)).toEqual([true, false]);
    expect(terms[1].fencingToken).toBe(leader.fencingToken);
    stop();
    await leader.stepDown();
    await leader.awaitLeadership();
    expect(terms.map(({ signal }) => signal.aborted)).toEqual([true, true]);
  });

  test.for(['gated call', 'whileLeader task'])(
    'a handover waits for a %s',
    async (kind, { boot, expect }) => {
      const a = await boot({ providers: [Gated] });
      const b = await boot();
      const gated = a.app.get(Gated);
      const { open, opened } = latch();
      let nested;
      const work = async () => {
        await opened;
        nested = await gated.call(() => 'ran');
      };
      if (kind === 'gated call') void gated.call(work);
      else a.leader.whileLeader(work);

      const done = a.leader.stepDown();
      expect(await gated.call(() => 'ran')).toBeUndefined();
      // Longer than a lease: the keeper goes on renewing.
      expect(await b.leader.awaitLeadership({ timeoutMs: 3000 })).toBe(false);
      open();
      await done;
      expect([nested, await b.leader.awaitLeadership()]).toEqual(['ran', true]);
    },
  );

  test('a handover gives up waiting after drainTimeoutMs', async ({ boot, expect }) => {
    const a = await boot({ providers: [Gated], zk: { drainTimeoutMs: 100 } });
    const b = await boot();
    void a.app.get(Gated).call(() => latch().opened);
    await a.leader.stepDown();
    expect(await b.leader.awaitLeadership()).toBe(true);
  });

  const places = ['a gated method', 'a job', 'whileLeader'];
  test.for(
    places.flatMap((place) => [
      ['stepDown', place],
      ['close', place],
    ]),
  )('%s() inside %s does not wait for itself', async ([action, place], { boot, expect }) => {
    const { open, opened } = latch();
    let inside;
    @Injectable()
    class Job {
      constructor(@Inject(LeaderService) readonly leader) {}

      @MasterCron('0 0 1 1 *')
      run() {
        return inside();
      }
    }
    const a = await boot({ providers: [Gated, Job], zk: { drainTimeoutMs: 3_600_000 } });
    const b = await boot();
    inside = async () => {
      await setImmediate();
      await (action === 'close' ? a.app.close() : a.leader.stepDown());
      open();
    };
    if (place === 'a gated method') void a.app.get(Gated).call(inside);
    else if (place === 'a job') await b.jobs.trigger('Job.run');
    else a.leader.whileLeader(inside);

    await opened;
    expect(await b.leader.awaitLeadership()).toBe(true);
    if (place === 'a job')
      await until(async () => (await b.jobs.history('Job.run'))[0]?.outcome === 'succeeded');
  });

  test('standalone is a group of one, with no ZooKeeper', async ({ boot, expect }) => {
    const { leader, jobs } = await boot({
      zk: { standalone: 'true', connect: undefined, name: undefined },
    });
    expect(leader.isLeader).toBe(true);
    const ticks = [];
    jobs.add('job', '* * * * * *', ({ scheduledAt }) => ticks.push(scheduledAt));
    await until(() => ticks.length >= 1);
  });
});

/** What becomes of a gated call, by where it is made. */
import { Controller, Post } from '@nestjs/common';
import { NotMasterError, OnlyOnMaster } from 'nestjs-zk-leader';
import { describe } from 'vitest';
import { test } from '../operate/test';
import { until } from '../support/test';

const YEARLY = '0 0 1 1 *';
const standalone = { standalone: true };

class Helpers {
  @OnlyOnMaster() plain() {
    return 'ran';
  }

  @OnlyOnMaster() async later() {
    return 'ran';
  }

  @OnlyOnMaster({ onStandby: 'throw' }) strict() {
    return 'ran';
  }

  @OnlyOnMaster({ onStandby: 'skip' }) lenient() {
    return 'ran';
  }

  @OnlyOnMaster() async around(work) {
    return work();
  }
}

/** A job that charges ten tenants through a gated helper, and meets `hurdle` after the third. */
function billing({ define, MasterCron, OnlyOnMaster, report }) {
  define('charge', [OnlyOnMaster()], async (tenant) => report('charged', { tenant }));
  define('bill', [MasterCron('0 0 1 1 *', { name: 'bill' })], async function (this: any) {
    for (let tenant = 1; tenant <= 10; tenant++) {
      await this.charge(tenant);
      if (tenant === 3) await this.hurdle();
    }
  });
}

const outcomeOf = (replica) =>
  until(() => replica.run(async ({ jobs }) => (await jobs.history('bill'))[0]));

describe.concurrent('in real processes, a gated call', () => {
  test('of a run passes after SIGTERM has moved the master', async ({ group, expect }) => {
    const [master, standby] = await group.addMany(2, { setUp: billing, shutdownHooks: true });
    await master.run(({ gated, jobs }) => {
      gated.hurdle = () => new Promise((resolve) => (gated.goOn = resolve));
      return jobs.trigger('bill');
    });
    await until(() => master.all('charged').length === 3);
    master.signal('SIGTERM');
    await until(() => standby.isLeader);
    master.post(({ gated }) => gated.goOn());
    await master.exited;
    expect(master.all('charged')).toHaveLength(10);
    expect(await outcomeOf(standby)).toMatchObject({ outcome: 'succeeded' });
  });

  test('of a run passes after the run has blocked the loop', async ({ group, expect }) => {
    const [master] = await group.addMany(1, { setUp: billing });
    await master.run(({ gated, jobs, block }) => {
      gated.hurdle = () => block(2500);
      return jobs.trigger('bill');
    });
    expect(await outcomeOf(master)).toMatchObject({ outcome: 'succeeded' });
    expect(master.all('charged')).toHaveLength(10);
  });

  test('of a run that has lost its claim is refused', async ({ group, expect }) => {
    const options = { sessionTimeoutMs: 4000 };
    const [master, standby] = await group.addMany(2, { setUp: billing, linked: true, options });
    await master.run(({ gated, jobs, report }) => {
      gated.hurdle = () => new Promise((resolve) => (gated.goOn = resolve));
      jobs.events$.subscribe(({ thrown }) => thrown && report('thrown', { name: thrown.name }));
      return jobs.trigger('bill');
    });
    await until(() => master.all('charged').length === 3);
    master.link.silence();
    expect(await outcomeOf(standby)).toMatchObject({ outcome: 'interrupted' });
    master.post(({ gated }) => gated.goOn());
    expect(await until(() => master.last('thrown'))).toMatchObject({ name: 'NotMasterError' });
    expect(master.all('charged')).toHaveLength(3);
  });

  test('in a start-up hook runs after a boot that blocked the loop', async ({ group, expect }) => {
    const master = await group.add({
      setUp: ({ define, OnlyOnMaster, block, report }) => {
        define('onModuleInit', [], () => block(2500));
        define('onApplicationBootstrap', [OnlyOnMaster()], () => report('warmed'));
      },
    });
    expect(master.all('warmed')).toHaveLength(1);
  });

  test('of a timer that fell due during a block is made late', async ({ group, expect }) => {
    const [master] = await group.addMany(1, {
      setUp: ({ define, OnlyOnMaster, report }) => {
        define('now', [OnlyOnMaster()], () => report('polled'));
        define('later', [OnlyOnMaster()], async () => report('polled'));
      },
    });
    await master.run(({ gated, block }) => {
      const fired = new Promise((resolve) => setTimeout(resolve, 20));
      setTimeout(() => (gated.now(), gated.later()), 10);
      block(2500);
      return fired;
    });
    expect(master.all('polled')).toHaveLength(2);
  });

  test('whose outer call has outlived its term is skipped with a warning', async ({
    group,
    expect,
  }) => {
    const [master] = await group.addMany(1, {
      linked: true,
      setUp: ({ define, OnlyOnMaster, sleep, report }) => {
        define('inner', [OnlyOnMaster()], () => 'ran');
        define('outer', [OnlyOnMaster()], async function (this: any) {
          while (this.inner()) await sleep(20);
          await sleep(20);
          report('skipped', { result: this.inner() });
        });
      },
    });
    await master.run(({ gated }) => void gated.outer());
    master.link.silence();
    expect((await until(() => master.last('skipped'))).result).toBeUndefined();
    expect(master.logs.join()).toMatch(/Work.inner was skipped: the term of .* has ended/);
  });
});

describe('a gated call', () => {
  test('on a standby is skipped in silence, unless it asks to throw', async ({ boot, expect }) => {
    const { app, leader, logs } = await boot({ providers: [Helpers], zk: standalone });
    await leader.leave();
    expect(app.get(Helpers).plain()).toBeUndefined();
    expect(() => app.get(Helpers).strict()).toThrow(NotMasterError);
    expect(logs.join()).not.toMatch('skipped');
    expect(() => OnlyOnMaster({ onStandby: 'wait' as any })).toThrow(/"onStandby" is 'wait'/);
  });

  test('inside another passes during a drain', async ({ boot, expect }) => {
    const { app, leader } = await boot({ providers: [Helpers], zk: standalone });
    const helpers = app.get(Helpers);
    const inner = helpers.around(async () => {
      await until(() => !leader.isLeader);
      return helpers.plain();
    });
    await leader.leave();
    expect(await inner).toBe('ran');
  });

  test.for([{ placement: 'spread' }, { shards: 1 }])(
    'on a standby fails a run with %j, even if it is not awaited',
    async (options, { boot, expect }) => {
      const master = await boot();
      const { app, jobs } = await boot({ providers: [Helpers] });
      const helpers = app.get(Helpers);
      jobs.add('careless', YEARLY, () => void helpers.later(), options);
      jobs.add('lenient', YEARLY, () => helpers.lenient(), options);
      const outcome = async (name) => {
        await jobs.trigger(name);
        return until(async () => (await jobs.history(name))[0]);
      };
      expect(master.leader.isLeader).toBe(true);
      expect(await outcome('careless')).toMatchObject({
        outcome: 'failed',
        error: expect.stringContaining('Helpers.later runs only on the master'),
      });
      expect(await outcome('lenient')).toMatchObject({ outcome: 'succeeded' });
    },
  );

  test.for(['express', 'fastify'])(
    'as a route on %s gives 503 on a standby, and names no host',
    async (platform, { web, expect }) => {
      @Controller()
      class Routes {
        @Post('above') @OnlyOnMaster() above() {
          return 'ran';
        }

        @OnlyOnMaster() @Post('below') async below() {
          return 'ran';
        }

        @Post('optional') @OnlyOnMaster({ onStandby: 'skip' }) optional() {}

        @Post('open') open() {
          return this.above() ?? 'skipped';
        }
      }
      const { origin, leader } = await web({ platform, controllers: [Routes], zk: standalone });
      const post = async (path) => {
        const response = await fetch(`${origin}/${path}`, { method: 'POST' });
        return [response.status, response.headers.get('retry-after'), await response.text()];
      };
      for (const path of ['above', 'below']) expect(await post(path)).toEqual([201, null, 'ran']);
      await leader.leave();
      for (const path of ['above', 'below']) {
        const [status, retryAfter, body] = await post(path);
        expect([status, retryAfter]).toEqual([503, '1']);
        expect(JSON.parse(body as string).message).toBe(
          'This replica is not the master. Try again.',
        );
      }
      expect(await post('optional')).toEqual([201, null, '']);
      expect(await post('open')).toEqual([201, null, 'skipped']);
    },
  );
});

test('a whileLeader task that throws is logged whole, and starts again in its term', async ({
  boot,
  expect,
}) => {
  const { leader, logs, logged } = await boot({ zk: standalone });
  const error = new Error('the broker is away');
  const starts = [];
  leader.whileLeader((term) => {
    if (starts.push(term) < 3) throw error;
  });
  await until(() => starts.length === 3);
  expect(starts.map(({ signal }) => signal.aborted)).toEqual([true, true, false]);
  expect(new Set(starts.map(({ fencingToken }) => fencingToken)).size).toBe(1);
  expect(logs.join()).toMatch(/again in 1 s.*again in 2 s/);
  expect(logged).toContain(error);
});

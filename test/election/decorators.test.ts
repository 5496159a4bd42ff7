import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Inject, Injectable, Module, Scope, SetMetadata } from '@nestjs/common';
import { Cron, Interval, SchedulerRegistry, Timeout } from '@nestjs/schedule';
import { CronTime } from 'cron';
import {
  currentJobRun,
  LeaderService,
  MasterCron,
  OnlyOnMaster,
  ZkLeaderModule,
} from 'nestjs-zk-leader';
import { describe, inject } from 'vitest';
import { test, until } from '../support/test';

const EVERY_SECOND = '* * * * * *';
const standalone = { standalone: true };

/** A third party's decorator, such as one for tracing or transactions. */
function Wrap(calls, { keepsMetadata = true } = {}) {
  return (_prototype, _key, descriptor) => {
    const inner = descriptor.value;
    descriptor.value = async function (...args) {
      calls.push('wrap');
      await sleep(1);
      return inner.apply(this, args);
    };
    for (const key of keepsMetadata ? Reflect.getMetadataKeys(inner) : []) {
      Reflect.defineMetadata(key, Reflect.getMetadata(key, inner), descriptor.value);
    }
  };
}

/** A class whose `run` has the decorators, outermost first, and notes each tick that it is given. */
function provider(decorators, ticks) {
  class Work {
    @Inject(LeaderService) leader;

    run() {
      const tick = currentJobRun()?.scheduledAt.getTime();
      ticks.push({ tick, atMs: Date.now(), isLeader: this.leader.isLeader });
    }
  }
  const descriptor = Object.getOwnPropertyDescriptor(Work.prototype, 'run');
  Object.defineProperty(
    Work.prototype,
    'run',
    Reflect.decorate(decorators, Work.prototype, 'run', descriptor),
  );
  return Work;
}

describe.concurrent('@OnlyOnMaster', () => {
  @Injectable()
  class Methods {
    factor = 2;

    @OnlyOnMaster()
    @SetMetadata('role', 'admin')
    multiply(a, b) {
      if (a < 0) throw new RangeError('negative');
      return a * b * this.factor;
    }

    @OnlyOnMaster()
    async later(value) {
      if (value instanceof Error) throw value;
      return value;
    }
  }

  test('passes everything through on the master, and skips on a standby', async ({
    boot,
    expect,
  }) => {
    const { app, leader } = await boot({ providers: [Methods], zk: standalone });
    const methods = app.get(Methods);
    expect(methods.multiply(3, 4)).toBe(24);
    expect(() => methods.multiply(-1, 4)).toThrow(RangeError);
    await expect(methods.later(new Error('no'))).rejects.toThrow('no');
    expect([methods.multiply.name, methods.multiply.length]).toEqual(['multiply', 2]);
    expect(Reflect.getMetadata('role', methods.multiply)).toBe('admin');

    await leader.leave();
    expect(methods.multiply(3, 4)).toBeUndefined();
    await expect(methods.later(1)).resolves.toBeUndefined();
  });

  test('works in values, factories, controllers and request-scoped providers', async ({
    boot,
    expect,
  }) => {
    @Controller()
    class InController extends Methods {}
    const { app, leader } = await boot({
      zk: standalone,
      controllers: [InController],
      providers: [
        { provide: 'value', useValue: new Methods() },
        { provide: 'factory', useFactory: () => new Methods() },
        { provide: 'request', useClass: Methods, scope: Scope.REQUEST },
      ],
    });
    const all = [
      app.get('value'),
      app.get('factory'),
      app.get(InController),
      await app.resolve('request'),
    ];
    expect(all.map((methods) => methods.multiply(1, 1))).toEqual([2, 2, 2, 2]);
    await leader.leave();
    expect(all.map((methods) => methods.multiply(1, 1))).toEqual(all.map(() => undefined));
  });

  test('never runs unguarded', async ({ boot, expect }) => {
    expect(() => new Methods().multiply(1, 1)).toThrow(/Methods.multiply.*ZkLeaderModule.forRoot/);
    await expect(new Methods().later(1)).rejects.toThrow('ZkLeaderModule');
    await expect(boot({ providers: [Methods], zk: false })).rejects.toThrow(
      'ZkLeaderModule.forRoot()',
    );
  });

  test('runs @Timeout(0), @Interval and a start-up hook on the master alone, at first boot', async ({
    boot,
    expect,
  }) => {
    @Injectable()
    class Timers {
      calls = [];

      @OnlyOnMaster()
      onModuleInit() {
        this.calls.push('init');
      }

      @OnlyOnMaster()
      @Timeout(0)
      once() {
        this.calls.push('timeout');
      }

      @Interval(20)
      @OnlyOnMaster()
      often() {
        this.calls.push('interval');
      }
    }
    const apps = await Promise.all([boot({ providers: [Timers] }), boot({ providers: [Timers] })]);
    const callsOf = (isLeader) =>
      apps.find(({ leader }) => leader.isLeader === isLeader).app.get(Timers).calls;
    await until(() => callsOf(true).length > 10);
    expect(callsOf(true).filter((call) => call !== 'interval')).toEqual(['init', 'timeout']);
    expect(callsOf(false)).toEqual([]);
  });
});

describe.concurrent('a job', () => {
  const orders = ['OCW', 'OWC', 'COW', 'CWO', 'WOC', 'WCO', 'CDO', 'DOC', 'DM', 'WM', 'OM'];
  test.for(orders)(
    'with decorators in the order %s is registered once, and runs on the master',
    async (order, { boot, expect }) => {
      const [ticks, wraps] = [[], []];
      const kinds = {
        O: OnlyOnMaster(),
        C: Cron(EVERY_SECOND),
        M: MasterCron(EVERY_SECOND),
        W: Wrap(wraps),
        D: Wrap(wraps, { keepsMetadata: false }),
      };
      const providers = [
        provider(
          order.split('').map((letter) => kinds[letter]),
          ticks,
        ),
      ];
      const zk = { leaseMs: 1500 };
      const apps = [await boot({ providers, zk }), await boot({ providers, zk })];
      await until(() => ticks.length >= 2);

      expect(ticks.every(({ isLeader }) => isLeader)).toBe(true);
      expect(ticks[1].tick).toBeGreaterThan(ticks[0].tick);
      expect(wraps.length > 0).toBe(/[WD]/.test(order));
      for (const { app } of apps)
        expect([...app.get(SchedulerRegistry).getCronJobs().keys()]).toEqual(['Work.run']);
    },
  );

  test('keeps the default of its first parameter, and gets the run where it asks for one', async ({
    boot,
    expect,
  }) => {
    const given: any = {};
    class Jobs {
      @MasterCron(EVERY_SECOND)
      purge(dryRun = false) {
        given.dryRun = dryRun;
      }

      @MasterCron(EVERY_SECOND)
      dated(now = new Date()) {
        given.now = now;
      }

      @OnlyOnMaster()
      @Cron(EVERY_SECOND)
      typed(limit?: number) {
        given.limit = limit;
      }

      @MasterCron(EVERY_SECOND)
      @Wrap([])
      wrapped(run) {
        given.wrapped = run.job;
      }

      @Wrap([])
      @MasterCron(EVERY_SECOND)
      unpacked({ job }: any = {}) {
        given.unpacked = job;
      }
    }
    await boot({ providers: [Jobs], zk: standalone });
    await until(() => Object.keys(given).length === 5);
    expect(given).toStrictEqual({
      dryRun: false,
      now: expect.any(Date),
      limit: undefined,
      wrapped: 'Jobs.wrapped',
      unpacked: 'Jobs.unpacked',
    });
  });

  test('whose date never comes boots while it is disabled', async ({ boot, expect }) => {
    const providers = [provider([MasterCron('0 0 31 2 *', { disabled: true })], [])];
    const { app } = await boot({ providers, zk: standalone });
    expect(app.get(SchedulerRegistry).getCronJob('Work.run').isActive).toBe(false);
  });

  test('called directly meets only the gate', async ({ boot, expect }) => {
    const ticks = [];
    const Work = provider([MasterCron('0 0 1 1 *')], ticks);
    const { app, leader, jobs } = await boot({ providers: [Work], zk: standalone });
    app.get(Work).run();
    await leader.leave();
    app.get(Work).run();
    expect(ticks).toMatchObject([{ tick: undefined, isLeader: true }]);
    expect(await jobs.history('Work.run')).toEqual([]);
  });

  test('leaves a plain @Cron to fire on every replica', async ({ boot, expect }) => {
    const ticks = [];
    const providers = [
      provider([Cron(EVERY_SECOND)], ticks),
      provider([MasterCron(EVERY_SECOND)], []),
    ];
    const { app } = await boot({ providers });
    await boot({ providers });
    await until(() => new Set(ticks.map(({ isLeader }) => isLeader)).size === 2);
    expect(app.get(SchedulerRegistry).getCronJobs().size).toBe(2);
  });

  test('that is aliased, or passed on by a factory, runs once a tick', async ({ boot, expect }) => {
    const ticks = [];
    const Work = provider([MasterCron(EVERY_SECOND)], ticks);
    const aliases = [
      { provide: 'alias', useExisting: Work },
      { provide: 'passed', useFactory: (work) => work, inject: [Work] },
    ];
    await boot({ providers: [Work, ...aliases], zk: standalone });
    await until(() => ticks.length >= 2);
    expect(ticks[1].tick).toBeGreaterThan(ticks[0].tick);
  });

  test('that is inherited belongs to each subclass, unless it is overridden', async ({
    boot,
    expect,
  }) => {
    const Base = provider([OnlyOnMaster(), Cron(EVERY_SECOND)], []);
    class Users extends Base {}
    class Orders extends Base {}
    class Plain extends Base {
      override run() {}
    }
    const { jobs } = await boot({ providers: [Users, Orders, Plain], zk: standalone });
    expect((await jobs.list()).map(({ name }) => name)).toEqual(['Orders.run', 'Users.run']);
  });

  test('follows what a start-up hook does in SchedulerRegistry, and its initialDelay', async ({
    boot,
    expect,
  }) => {
    const ticks = { moved: [], stopped: [], delayed: [] };
    @Injectable()
    class Setup {
      @Inject(SchedulerRegistry) registry;

      onApplicationBootstrap() {
        this.registry.getCronJob('moved').setTime(new CronTime(EVERY_SECOND));
        this.registry.getCronJob('stopped').stop();
      }
    }
    const jobs = [
      provider([MasterCron('0 0 1 1 *', { name: 'moved' })], ticks.moved),
      provider([MasterCron(EVERY_SECOND, { name: 'stopped' })], ticks.stopped),
      provider([MasterCron(EVERY_SECOND, { name: 'delayed', initialDelay: 2000 })], ticks.delayed),
    ];
    const startMs = Date.now();
    await boot({ providers: [Setup, ...jobs], zk: standalone });
    await until(() => ticks.moved.length > 0 && ticks.delayed.length > 0);
    expect(ticks.stopped).toEqual([]);
    // The tick that has fallen into the delay runs after it.
    expect(ticks.delayed[0].atMs).toBeGreaterThanOrEqual(startMs + 2000);
    expect(ticks.delayed[0].tick).toBeLessThanOrEqual(ticks.delayed[0].atMs);
  });
});

describe.concurrent('the boot fails, naming the cause,', () => {
  const job = (time = EVERY_SECOND, options = {}) => provider([MasterCron(time, options)], []);
  const moduleWith = (name, providers) => {
    const type = { [name]: class {} }[name];
    Module({ providers })(type);
    return type;
  };
  const Twice = job();
  class Heir extends Twice {}
  class Dependent extends job() {}
  Inject('request')(Dependent.prototype, 'request');

  class Unclear {
    @MasterCron(EVERY_SECOND)
    purge(limits = standalone) {
      return limits;
    }
  }

  const cases = {
    'for a bad expression': [
      { providers: [job('61 * * * *')] },
      /Work.run: the schedule '61 \* \* \* \*' is not valid/,
    ],
    'for a date that never comes': [{ providers: [job('0 0 30 2 *')] }, /Work.run: the schedule/],
    'for a schedule that is no text or date': [
      { providers: [job(false as any)] },
      /Work.run: the schedule false is not valid/,
    ],
    'for two schedules on one method': [
      { providers: [provider([MasterCron('0 1 * * *'), MasterCron('0 2 * * *')], [])] },
      /Work.run has 2 schedules/,
    ],
    'for @MasterCron beside @Cron': [
      { providers: [provider([Cron('0 1 * * *'), MasterCron('0 2 * * *')], [])] },
      /Work.run has 2 schedules/,
    ],
    'for a first parameter whose default may be meant': [
      { providers: [Unclear] },
      /Unclear.purge is a job, and its first parameter has a default/,
    ],
    'for a bad time zone': [
      { providers: [job(EVERY_SECOND, { timeZone: 'Mars/Base' })] },
      /Work.run.*Mars\/Base/,
    ],
    'for a misspelt option': [
      { providers: [job(EVERY_SECOND, { retry: 1 })] },
      /Work.run: "retry" is not an option/,
    ],
    'for job options without a schedule': [
      { providers: [provider([OnlyOnMaster({ retries: 1 })], [])] },
      /Work.run.*add @Cron/,
    ],
    'without ScheduleModule': [
      { providers: [job()], schedule: false },
      /"Work.run" needs ScheduleModule.forRoot/,
    ],
    'for a class in two modules': [
      { imports: [moduleWith('One', [Twice]), moduleWith('Two', [Twice])] },
      /Work.run in One and Work.run in Two/,
    ],
    'for a class that is provided beside its heir': [
      { providers: [Twice, Heir] },
      /Heir.run .* inherits the job Work.run/,
    ],
    'for a request-scoped provider': [
      { providers: [{ provide: 'job', useClass: job(), scope: Scope.REQUEST }] },
      /Work.run is a job, but its provider is request-scoped/,
    ],
    'for a request-scoped dependency': [
      { providers: [Dependent, { provide: 'request', useFactory: () => 1, scope: Scope.REQUEST }] },
      /Dependent.run is a job, but its provider is request-scoped/,
    ],
    'for a second forRoot()': [{ imports: [ZkLeaderModule.forRoot(standalone)] }, /more than once/],
  };
  test.for(Object.keys(cases))('%s', async (name, { boot, expect }) => {
    await expect(boot(cases[name][0])).rejects.toThrow(cases[name][1]);
  });
});

test('forRootAsync takes a factory or a class, whose providers may have gated methods', async ({
  boot,
  expect,
  task,
}) => {
  @Injectable()
  class Config {
    @OnlyOnMaster()
    ping() {
      return 'pong';
    }

    createZkLeaderOptions() {
      return { name: task.id, connect: inject('connect'), leaseMs: '1000', id: 'configured' };
    }
  }
  @Module({ providers: [Config], exports: [Config] })
  class ConfigModule {}
  const useFactory = async (config) => config.createZkLeaderOptions();
  for (const options of [
    { useClass: Config },
    { imports: [ConfigModule], inject: [Config], useFactory },
  ]) {
    const { app, leader } = await boot({
      zk: false,
      imports: [ZkLeaderModule.forRootAsync(options)],
    });
    await leader.awaitLeadership();
    expect([leader.leader.id, app.get(Config).ping()]).toEqual(['configured', 'pong']);
    await app.close();
  }
});

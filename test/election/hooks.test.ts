/** Jobs under any order of imports, and any order in which Nest may call its modules' hooks. */
import { setImmediate } from 'node:timers/promises';
import { Global, Inject, Module } from '@nestjs/common';
import { LazyModuleLoader, NestApplicationContext, NestFactory } from '@nestjs/core';
import { Cron, ScheduleModule } from '@nestjs/schedule';
import fc from 'fast-check';
import {
  JobsService,
  LeaderService,
  MasterCron,
  OnlyOnMaster,
  ZkLeaderModule,
} from 'nestjs-zk-leader';
import { vi } from 'vitest';
import { test, until } from '../support/test';

const YEARLY = '0 0 1 1 *';
const JOBS = ['Jobs.above', 'Jobs.below', 'Jobs.both'];

/** Each job is due at once, and lasts until the shutdown has begun. Gives the steps and the logs. */
async function live(arrange = (imports) => imports) {
  const steps: string[] = [];
  const due = new Date();
  class Jobs {
    @Inject(LeaderService) leader;

    @MasterCron(due) both(run) {
      return this.work(run);
    }

    @OnlyOnMaster() @Cron(due) above(run) {
      return this.work(run);
    }

    @Cron(due) @OnlyOnMaster() below(run) {
      return this.work(run);
    }

    async work(run) {
      steps.push(run.job);
      await until(() => !this.leader.isLeader);
      steps.push('ended');
    }
  }
  const database = (...decorators) => {
    class Database {
      @Inject(JobsService) jobs;

      async onApplicationBootstrap() {
        // In memory, a job that could start would have by the end of this.
        await this.jobs.list();
        for (let turn = 0; turn < 5; turn++) await setImmediate();
        steps.push('opened');
      }

      onModuleDestroy() {
        steps.push('closed');
      }
    }
    return Reflect.decorate([...decorators, Module({ providers: [Database] })], class Store {});
  };
  @Module({ providers: [Jobs] })
  class Feature {}
  const zk = ZkLeaderModule.forRoot({ standalone: true });
  @Module({
    imports: arrange([database(Global()), ScheduleModule.forRoot(), zk, Feature, database()]),
  })
  class Root {}

  const errors = [];
  const logger = { log() {}, warn() {}, error: (line) => void errors.push(String(line)) };
  const app = await NestFactory.createApplicationContext(Root, { logger, abortOnError: false });
  await until(() => steps.length >= 5).finally(() => app.close());
  return { steps, errors };
}

/** Gives what puts `length` things in another order. */
const shuffles = (length) =>
  fc
    .shuffledSubarray([...Array(length).keys()], { minLength: length })
    .map((order) => (items) => order.flatMap((index) => items.slice(index, index + 1)));

test('jobs start after the boot and end before the teardown, in any order of imports', ({
  expect,
}) =>
  fc.assert(
    fc.asyncProperty(shuffles(5), async (shuffle) => {
      const { steps, errors } = await live(shuffle);
      expect(steps.splice(2, 3).toSorted()).toEqual(JOBS);
      expect(steps).toEqual(['opened', 'opened', 'ended', 'ended', 'ended', 'closed', 'closed']);
      expect(errors).toEqual([]);
    }),
    { seed: 1, numRuns: 30 },
  ));

test('under a Nest that orders hooks in any other way, jobs run claimed, and an early teardown is announced', ({
  expect,
}) =>
  fc.assert(
    fc.asyncProperty(shuffles(30), async (shuffle) => {
      const prototype: any = NestApplicationContext.prototype;
      const order = vi.spyOn(prototype, 'getModulesToTriggerHooksOn');
      order.mockImplementation(function (this: any) {
        return shuffle([...this.container.getModules().values()]);
      });
      const { steps, errors } = await live().finally(() => order.mockRestore());
      expect(steps.slice(0, 2)).toEqual(['opened', 'opened']);
      expect(steps.filter((step) => step.startsWith('Jobs')).toSorted()).toEqual(JOBS);
      expect(errors.some((line) => /"Store".* will be torn down while jobs run/.test(line))).toBe(
        steps.indexOf('closed') < steps.lastIndexOf('ended'),
      );
    }),
    { seed: 1, numRuns: 30 },
  ));

test('a job in a lazily loaded module, and a gated shutdown hook, are reported', async ({
  boot,
  expect,
}) => {
  class Cleaner {
    @OnlyOnMaster() onModuleDestroy() {}
  }
  class Late {
    @MasterCron(YEARLY) run() {}
  }
  @Module({ providers: [Late] })
  class Lazy {}
  const { app, logs } = await boot({ providers: [Cleaner], zk: { standalone: true } });
  await app.get(LazyModuleLoader).load(() => Lazy);
  expect(logs.join('\n')).toMatch(/Cleaner.onModuleDestroy will run on no.*Late.run is not sched/s);
});

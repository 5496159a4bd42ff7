import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ScheduleModule } from '@nestjs/schedule';
import { JobsService, LeaderService, ZkLeaderModule } from 'nestjs-zk-leader';
import { test as base, inject } from 'vitest';
import { startZooKeeper } from '../../scripts/zookeeper';
import { Group } from './group';
import { Link } from './link';

export { until } from '../../scripts/wait';

async function checked(group, use) {
  await use(group);
  await group.dispose();
  assert.deepEqual(group.violations(), []);
}

export const test = base.extend<any>({
  /** Replicas as processes. Guarantees 1 to 4 are checked on all that they reported. */
  group: async ({ task: _task }, use) => checked(new Group(inject('connect')), use),

  /** Opens relays to servers. */
  relay: async ({ task: _task }, use) => {
    const links = [];
    await use(async (connect) => {
      links.push(await new Link(Number(connect.split(':')[1])).open());
      return links.at(-1);
    });
    for (const link of links) link.close();
  },

  /** A server for this test alone, to stop, freeze or wipe. */
  // oxlint-disable-next-line no-empty-pattern -- Vitest reads the fixtures from the pattern
  server: async ({}, use) => {
    const server = await startZooKeeper();
    await use(server);
    server.dispose();
  },

  /** Like `group`, on `server`. */
  ownGroup: async ({ server }, use) => checked(new Group(server.connect), use),

  /**
   * Boots apps in this process, all in one group. `zk` adds to the module's options, or leaves the
   * module out if false; `schedule` likewise. The rest is the root module's metadata.
   */
  boot: async ({ task }, use) => {
    const name = `${task.id}-${randomUUID().slice(0, 8)}`;
    const apps = [];
    let count = 0;
    await use(async ({ zk = {}, schedule = {}, imports = [], ...metadata }: any = {}) => {
      const logs = [];
      const logged = [];
      const note = (message) => void (logged.push(message), logs.push(String(message)));
      const logger = { log: note, warn: note, error: note };
      const options = { name, connect: inject('connect'), id: `app${count++}`, ...zk };
      class AppModule {}
      Module({
        imports: [
          ...imports,
          ...(schedule ? [ScheduleModule.forRoot(schedule)] : []),
          ...(zk ? [ZkLeaderModule.forRoot(options)] : []),
        ],
        ...metadata,
      })(AppModule);
      const app = await NestFactory.createApplicationContext(AppModule, {
        logger,
        abortOnError: false,
      });
      apps.push(app);
      // Nest's logger is global: `logs` has the lines of every app, from this boot until the next.
      return {
        app,
        logs,
        /** The same, as the logger was given it. */
        logged,
        name: options.name,
        leader: app.get(LeaderService),
        jobs: app.get(JobsService),
      };
    });
    await Promise.all(apps.map((app) => app.close()));
  },
});

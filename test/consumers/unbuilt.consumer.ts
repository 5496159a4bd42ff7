import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { ROOT } from '../support/paths';
import { Consumer, NPM_INSTALL } from './support/consumer';
import { OLDEST, NEWEST } from './support/majors';

/** The store is the consumer's own, since a shared one may hold a binding that is built already. */
const PNPM_ENV = {
  PATH: `${join(ROOT, 'node_modules/pnpm')}:${process.env.PATH}`,
  pnpm_config_store_dir: '.store',
  pnpm_config_minimum_release_age: '0',
};

const MANAGERS = [
  {
    manager: 'npm',
    major: NEWEST,
    install: NPM_INSTALL,
    env: { npm_config_ignore_scripts: 'true' },
  },
  {
    manager: 'pnpm',
    major: OLDEST,
    install: 'pnpm install',
    env: { ...PNPM_ENV, pnpm_config_ignore_scripts: 'true' },
  },
];

describe.each(MANAGERS)('install scripts off, $manager', ({ manager, major, install, env }) => {
  const consumer = new Consumer(major, { entries: ['main', 'tester', 'types'] });

  beforeAll(async () => {
    await consumer.run(install, env);
    await consumer.compile();
  });

  test('without the optional peers, only the entry points that need them fail', async () => {
    const load = (path) => consumer.exportsOf(`require('nestjs-zk-leader${path}')`, 'commonjs');
    await expect(load('/health')).rejects.toThrow('@nestjs/terminus');
    await expect(load('/metrics')).rejects.toThrow('@opentelemetry/api');
    expect(await load('/dashboard')).toContain('ZkLeaderDashboardModule');
    expect(await load('')).toContain('ZkLeaderModule');
  });

  test('standalone runs a job', async () => {
    const app = consumer.start('node out/main.js', { STANDALONE: 'true', ZK_CONNECT: '' });
    expect(await app.event('start')).toHaveProperty('token');
  });

  test('the testing module runs a tick', async () => {
    const { entry } = await consumer.start('node out/tester.js').event('ticked');
    expect(entry.outcome).toBe('succeeded');
  });

  test('the boot fails with a fix, after which the app elects a master and runs a job', async () => {
    const app = consumer.start('node out/main.js');
    expect(await app.exited).toEqual([1, null]);
    expect(app.output).toContain('The native "zookeeper" binding cannot be loaded');

    const fix = /With (\w+), (?:put `(.+?)` in (\S+) and )?run `(.+?)`/.exec(app.output)!;
    const [, named, setting, file, command] = fix;
    expect(named).toBe(manager);
    if (file) consumer.write(file, setting!);
    await consumer.run(command!, env);
    await consumer.expectFailover('node out/main.js');
  });
});

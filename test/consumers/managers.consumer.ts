/** Each way to install, with default settings, where the native client is not built. */
import { execSync } from 'node:child_process';
import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, test } from 'vitest';
import { ROOT } from '../support/paths';
import { Consumer, NPM_INSTALL } from './support/consumer';
import { NEWEST, OLDEST } from './support/majors';

const entries = ['main', 'tester', 'types'];

test('npm with no compiler on the PATH', async () => {
  const consumer = new Consumer(NEWEST, { entries });
  const PATH = join(consumer.folder, 'bin');
  mkdirSync(PATH);
  for (const name of ['node', 'npm', 'sh']) {
    symlinkSync(execSync(`command -v ${name}`, { encoding: 'utf8' }).trim(), join(PATH, name));
  }
  await consumer.run(NPM_INSTALL, { PATH });
  await consumer.compile();
  expect(await consumer.expectFailover('node out/main.js')).toMatch('(socket client)');
});

test('npm with install scripts off, and without the optional peers', async () => {
  const consumer = new Consumer(NEWEST, { entries });
  await consumer.run(`${NPM_INSTALL} --ignore-scripts`);
  await consumer.compile();
  await consumer.expectFailover('node out/main.js');

  const load = (path) => consumer.exportsOf(`require('nestjs-zk-leader${path}')`, 'commonjs');
  await expect(load('/health')).rejects.toThrow('@nestjs/terminus');
  await expect(load('/metrics')).rejects.toThrow('@opentelemetry/api');
  expect(await load('/dashboard')).toContain('ZkLeaderDashboardModule');

  const alone = consumer.start('node out/main.js', { STANDALONE: 'true', ZK_CONNECT: '' });
  expect(await alone.event('start')).toHaveProperty('token');
  const { entry } = await consumer.start('node out/tester.js').event('ticked');
  expect(entry.outcome).toBe('succeeded');
});

test('pnpm', async () => {
  const consumer = new Consumer(NEWEST, { entries });
  const env = {
    PATH: `${join(ROOT, 'node_modules/pnpm')}:${process.env.PATH}`,
    // A shared store may hold a binding that is built already.
    pnpm_config_store_dir: '.store',
    pnpm_config_minimum_release_age: '0',
  };
  // It installs everything, and then complains of any install script that it has no answer for.
  await expect(consumer.run('pnpm install', env)).rejects.toThrow(/scripts: zookeeper@[\d.]+\n/);
  await consumer.compile();
  await consumer.expectFailover('node out/main.js');

  await consumer.run(
    `pnpm add ${inject('tarball')} '--allow-build=!zookeeper' && pnpm install`,
    env,
  );
});

test("Yarn 4 with Plug'n'Play", async () => {
  const consumer = new Consumer(OLDEST, { entries });
  const yarn = `node ${join(ROOT, 'node_modules/@yarnpkg/cli-dist/bin/yarn.js')}`;
  const registry = (await consumer.run('npm config get --silent registry')).trim();
  consumer.write('.yarnrc.yml', {
    npmRegistryServer: registry,
    unsafeHttpWhitelist: [new URL(registry).hostname],
    npmMinimalAgeGate: 0,
    enableTelemetry: false,
    enableImmutableInstalls: false,
    globalFolder: '.yarn/global',
  });
  await consumer.run(`${yarn} install && ${yarn} tsc --outDir out`);
  await consumer.expectFailover('node --require ./.pnp.cjs out/main.js');
});

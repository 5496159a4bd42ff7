import { expect, test } from 'vitest';
import { newGroup } from './support/consumer';
import { testMajor } from './support/every-major';
import { OLDEST } from './support/majors';

const consumer = testMajor(OLDEST, {
  packages: ['@types/jest', 'jest', 'ts-jest', 'ts-loader'],
  manifest: {
    // The settings that `nest new` writes, less those for coverage.
    jest: {
      moduleFileExtensions: ['js', 'json', 'ts'],
      rootDir: 'src',
      testRegex: String.raw`.*\.spec\.ts$`,
      transform: { [String.raw`^.+\.(t|j)s$`]: 'ts-jest' },
      testEnvironment: 'node',
    },
  },
});

test('the default Jest setup runs the testing module and the real one, and ends', async () => {
  const output = await consumer.run('node_modules/.bin/jest --no-cache', newGroup());
  expect(output).toMatch(/Tests: +2 passed, 2 total/);
});

test('a bundle from nest build --webpack elects a master, runs a job and fails over', async () => {
  await consumer.run('node_modules/.bin/nest build --webpack');
  expect(consumer.read('dist/main.js')).toContain('__webpack_require__');
  await consumer.expectFailover('node dist/main.js');
});

test('so does a webpack bundle that has taken it in', async () => {
  consumer.write(
    'inside.js',
    `const externals = [require('webpack-node-externals')({ allowlist: ['nestjs-zk-leader'] })];
    module.exports = (options) => ({ ...options, externals });`,
  );
  await consumer.run('node_modules/.bin/nest build --webpack --webpackPath inside.js');
  expect(consumer.read('dist/main.js')).toContain('KEEPER_SOURCE');
  await consumer.expectFailover('node dist/main.js');
});

test('a tsconfig from before "exports" finds the types of every entry point', async () => {
  const flags = '--noEmit --module commonjs --moduleResolution node10 --esModuleInterop';
  expect(await consumer.compile(flags)).toBe('');
});

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/paths';
import { newGroup } from './support/consumer';
import { testMajor } from './support/every-major';
import { NEWEST } from './support/majors';

const consumer = testMajor(NEWEST, { packages: ['@types/jest', 'jest', 'ts-jest'] });

test("the docs' Jest setup runs the testing module and the real one as ES modules, and ends", async () => {
  const docs = readFileSync(join(ROOT, 'docs/recipes.md'), 'utf8');
  const [, config, command] = /```js\n\/\/ jest.config.js\n(.*?)```.*?```sh\n(.*?)\n```/s.exec(
    docs,
  )!;
  consumer.write('jest.config.js', config);
  expect(await consumer.run(`${command} --no-cache`, newGroup())).toMatch(
    /Tests: +2 passed, 2 total/,
  );
});

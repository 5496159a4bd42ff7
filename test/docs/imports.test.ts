import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/paths';

test('no files of jobs/ and work/ import each other in a circle, not even for a type', () => {
  const importsOf = new Map<string, string[]>();
  for (const folder of ['lib/jobs', 'lib/work']) {
    for (const name of readdirSync(join(ROOT, folder), { recursive: true }) as string[]) {
      if (!name.endsWith('.ts')) continue;
      const path = join(ROOT, folder, name);
      const targets = [...readFileSync(path, 'utf8').matchAll(/ from '(\.[^']+)';/g)];
      importsOf.set(
        path,
        targets.map(([, target]) => join(dirname(path), `${target}.ts`)),
      );
    }
  }
  expect(importsOf.size).toBeGreaterThan(40);

  // A file that imports nothing which is left is in no circle.
  for (let before = Infinity; importsOf.size < before;) {
    before = importsOf.size;
    for (const [path, targets] of importsOf)
      if (!targets.some((target) => importsOf.has(target))) importsOf.delete(path);
  }
  expect([...importsOf.keys()].map((path) => relative(ROOT, path))).toEqual([]);
});

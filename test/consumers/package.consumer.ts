import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, test } from 'vitest';
import { ROOT } from '../support/paths';
import { shell } from './support/shell';

const tarball = inject('tarball');

test('publint finds nothing', async () => {
  expect(await shell(ROOT, `node_modules/.bin/publint --strict "${tarball}"`)).toContain(
    'All good',
  );
});

test('the types are right in every mode of resolution', async () => {
  const output = await shell(ROOT, `node_modules/.bin/attw --no-definitely-typed "${tarball}"`);
  expect(output).toContain('No problems found');
});

test('the tarball holds the build of lib and the papers, and nothing else', async () => {
  const listing = await shell(ROOT, `tar -tzf "${tarball}"`);
  const files = listing
    .trim()
    .replaceAll(/^package\//gm, '')
    .split('\n');
  const isBuilt = (file) => {
    const [, name, m] = /^dist\/(.+?)(?:\.d|\.node)?\.(m?)[jt]s$/.exec(file) ?? [];
    return (
      name && [`${m}ts`, 'd.ts'].some((end) => existsSync(join(ROOT, 'lib', `${name}.${end}`)))
    );
  };
  const isPaper = (file) => /^(package\.json|LICENSE|README\.md|CHANGELOG\.md)$/.test(file);
  expect(files).toEqual(expect.arrayContaining(['LICENSE', 'dist/index.js', 'dist/index.d.mts']));
  expect(files.filter((file) => !isBuilt(file) && !isPaper(file))).toEqual([]);
});

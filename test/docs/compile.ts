import { execFile } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'vitest';
import { ROOT } from '../support/paths';
import { MAINS } from './mains';

export const read = (page) => readFileSync(join(ROOT, page), 'utf8');

/** Each example is a file named in its first line. They go to `out`, under a user's strict compiler. */
export async function compileExamples(folder: string) {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  const guides = readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md'));
  const examples = ['README.md', ...guides.map((name) => `docs/${name}`)].flatMap((page) => [
    ...read(page).matchAll(/```ts\n\/\/ (\S+)\.ts\n(.*?)```/gs),
  ]);
  const isUnused = (name) => !Object.values(MAINS).join().includes(`'./${name}.js'`);
  expect(examples.map(([, name]) => name).filter(isUnused)).toEqual(['invoices.spec']);
  for (const [, name, code] of examples) writeFileSync(join(folder, `${name}.ts`), code);
  for (const [name, code] of Object.entries(MAINS))
    writeFileSync(join(folder, `${name}.main.ts`), code);
  const types = ['node', 'vitest/globals'];
  const compilerOptions = {
    rootDir: '.',
    outDir: 'out',
    declaration: false,
    types,
  };
  writeFileSync(
    join(folder, 'tsconfig.json'),
    JSON.stringify({ extends: '../../tsconfig.json', compilerOptions, include: ['*.ts'] }),
  );
  const tsc = join(ROOT, 'node_modules/typescript/bin/tsc');
  await promisify(execFile)(process.execPath, [tsc], { cwd: folder }).catch(({ stdout }) => {
    throw new Error(stdout);
  });
}

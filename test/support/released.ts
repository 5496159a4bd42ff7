/** Earlier releases, built from git history. */
import { execSync } from 'node:child_process';
import { existsSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './paths';

const COMMITS = { '0.2.0': 'fcef96f', '0.3.0': '5f567a1' };

/** Gives its `dist`, or undefined in a checkout without that history. In CI, that is an error. */
export function buildReleased(version: keyof typeof COMMITS): string | undefined {
  const commit = COMMITS[version];
  const folder = join(ROOT, 'build', `released-${commit}`);
  const dist = join(folder, 'dist');
  if (existsSync(join(dist, 'dashboard/page-sources.js'))) return dist;
  try {
    execSync(`git cat-file -e ${commit}`, { cwd: ROOT, stdio: 'ignore' });
  } catch (error) {
    if (!process.env.CI) return undefined;
    throw new Error(`The released commit ${commit} is missing. Fetch the whole history.`, {
      cause: error,
    });
  }
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  const files = 'lib assets scripts/embed.mjs package.json tsconfig.json';
  const run = (command, input?) => execSync(command, { cwd: folder, input });
  run('tar -x', execSync(`git archive ${commit} ${files}`, { cwd: ROOT, maxBuffer: 2 ** 26 }));
  run(
    'node ../../node_modules/typescript/bin/tsc --noCheck --declaration false && node scripts/embed.mjs',
  );
  return dist;
}

import { cpSync, mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { ROOT } from '../../support/paths';
import { nestVersions } from './nest-versions';
import { shell } from './shell';

declare module 'vitest' {
  interface ProvidedContext {
    connect: string;
    tls: any;
    sasl: any;
    /** A folder outside the checkout, removed after the run. */
    scratch: string;
    tarball: string;
    gitUrl: string;
    nest: Awaited<ReturnType<typeof nestVersions>>;
  }
}

const NOT_COPIED = ['.git', 'node_modules', 'dist', 'build'];

/** Commits and packs a copy of the working tree, since packing rebuilds `dist`. */
export default async function setup(project) {
  const scratch = mkdtempSync(join(tmpdir(), 'zk-leader-consumers-'));
  const copy = join(scratch, 'source');
  cpSync(ROOT, copy, {
    recursive: true,
    filter: (path) => !NOT_COPIED.includes(relative(ROOT, path)),
  });
  const git = 'git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false';
  await shell(copy, `${git} init && ${git} add --all && ${git} commit --no-verify -m copy`);

  // As an earlier build would leave it. It must not reach the tarball.
  mkdirSync(join(copy, 'dist'));
  writeFileSync(join(copy, 'dist/stale.js'), '');
  symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
  const name = (await shell(copy, 'npm pack --silent --pack-destination ..')).trim();

  const nest = await nestVersions();
  console.table(nest);
  project.provide('nest', nest);
  project.provide('scratch', scratch);
  project.provide('tarball', join(scratch, name));
  project.provide('gitUrl', `git+file://${copy}`);
  return () => rm(scratch, { recursive: true, force: true, maxRetries: 5 });
}

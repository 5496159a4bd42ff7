/** The released 0.1.0, built from git history. `RELEASED_DIST` names a finished build instead. */
import { execSync } from 'node:child_process';
import { mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { HAS_NATIVE } from './native';
import { ROOT } from './paths';

const COMMIT = 'fe1b8f2';

/** Undefined in a checkout without that history, or without the native client that it needs. */
export function buildReleased(): string | undefined {
  if (process.env.RELEASED_DIST) return process.env.RELEASED_DIST;
  const folder = join(ROOT, 'build/released');
  try {
    if (!HAS_NATIVE) return undefined;
    execSync(`git cat-file -e ${COMMIT}`, { cwd: ROOT, stdio: 'ignore' });
  } catch {
    return undefined;
  }
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  execSync(`git archive ${COMMIT} lib package.json tsconfig.json | tar -x -C build/released`, {
    cwd: ROOT,
  });
  const entryPoints = (readdirSync(join(folder, 'lib'), { recursive: true }) as string[])
    .filter((name) => name.endsWith('.ts'))
    .map((name) => join(folder, 'lib', name));
  buildSync({ entryPoints, outdir: join(folder, 'dist'), format: 'cjs', platform: 'node' });
  return join(folder, 'dist');
}

/** A member in this process, without its Nest layer, which needs an older Nest. */
export function startReleased(
  dist: string,
  { name, connect },
  jobs: [string, string, any, object?][],
) {
  const load = (path) => require(join(dist, path));
  const settings = load('options').resolveSettings({ name, connect, id: 'released' }, {});
  const launcher = load('keeper/process-launcher').processLauncher;
  const logs = [];
  const note = (line) => void logs.push(line);
  const log = { debug() {}, log: note, warn: note, error: note };
  const replica = new (load('replica').Replica)(
    settings,
    { launcher, clock: load('support/clock').systemClock },
    log,
  );
  for (const [job, time, handler, options] of jobs) {
    replica.jobs.add(
      load('jobs/define-job').defineJob(job, time, { ...options, name: job }, handler),
    );
  }
  replica.leadership.join();
  replica.open();
  replica.jobs.start();
  return Object.assign(replica, { logs });
}

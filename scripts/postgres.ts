/** A real PostgreSQL for the tests: the installed server, on loopback, with data of its own. */
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Client } from 'pg';
import { hasCommand, installSystemPackages } from './system-packages';
import { until } from './wait';
import { freePort } from './zookeeper';

const ADVICE = 'PostgreSQL is not installed. Put its initdb and postgres on PATH.';
/** Debian keeps the server's programs off PATH, in a folder for each version. */
const DEBIAN_HOME = '/usr/lib/postgresql';
/** The user `nobody`, since the server refuses to run as root. */
const NOBODY = { uid: 65534, gid: 65534 };

export interface PostgresServer {
  readonly url: string;
  stop(): Promise<void>;
}

function findProgram(name: string): string | undefined {
  const versions = existsSync(DEBIAN_HOME) ? readdirSync(DEBIAN_HOME) : [];
  const paths = versions.map((version) => join(DEBIAN_HOME, version, 'bin', name));
  return paths.find((path) => existsSync(path)) ?? (hasCommand(name) ? name : undefined);
}

async function answers(url: string): Promise<boolean> {
  const client = new Client(url);
  try {
    await client.connect();
    await client.end();
    return true;
  } catch {
    return false;
  }
}

/** Installs it first, if need be. */
export async function startPostgres(): Promise<PostgresServer> {
  if (!findProgram('initdb')) await installSystemPackages({ apt: ['postgresql'] }, ADVICE);
  const folder = mkdtempSync(join(tmpdir(), 'postgres-'));
  const user = process.getuid?.() === 0 ? NOBODY : undefined;
  if (user) chownSync(folder, user.uid, user.gid);
  const options = { ...user, cwd: folder, env: { PATH: process.env.PATH, LC_ALL: 'C' } };
  const setup = ['--username=test', '--auth=trust', '--no-sync'];
  execFileSync(findProgram('initdb')!, ['-D', folder, ...setup], options);

  const port = await freePort();
  // The last turns off the Unix socket, whose folder belongs to the system's own server.
  const flags = ['-D', folder, '-h', '127.0.0.1', '-p', String(port), '-k', ''];
  const child = spawn(findProgram('postgres')!, flags, { ...options, stdio: 'ignore' });
  const exited = once(child, 'exit');
  const kill = (): void => void child.kill('SIGQUIT');
  process.once('exit', kill);
  const url = `postgres://test@127.0.0.1:${port}/postgres`;
  await until(() => answers(url), { what: 'PostgreSQL' });
  const stop = async (): Promise<void> => {
    process.off('exit', kill);
    kill();
    await exited;
    rmSync(folder, { recursive: true, force: true });
  };
  return { url, stop };
}

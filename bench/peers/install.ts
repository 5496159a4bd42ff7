/** What the peers need beyond npm. */
import { execFileSync, spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { Redis } from 'ioredis';
import { hasCommand, installSystemPackages } from '../../scripts/system-packages';
import { until } from '../../scripts/wait';
import { freePort } from '../../scripts/zookeeper';
import { ROOT } from '../../test/support/paths';

const JARS = ['curator-recipes', 'slf4j-nop'].map((name) => `/usr/share/java/${name}.jar`);

export async function installPeers(): Promise<void> {
  const apt = Object.entries({
    'libcurator-recipes-java': JARS.every((jar) => existsSync(jar)),
    'default-jdk-headless': hasCommand('javac'),
    'redis-server': hasCommand('redis-server'),
  }).flatMap(([name, isInstalled]) => (isInstalled ? [] : [name]));
  if (apt.length === 0) return;
  await installSystemPackages({ apt }, `This suite needs Debian's packages ${apt.join(', ')}.`);
}

/** Gives the class path. */
export function compileCurator(name: string): string {
  const classPath = [__dirname, ...JARS].join(delimiter);
  const source = join(ROOT, `bench/peers/${name}.java`);
  execFileSync('javac', ['-cp', classPath, '-d', __dirname, source], { stdio: 'inherit' });
  return classPath;
}

export interface RedisServer {
  readonly port: number;
  stop(): void;
}

/** On loopback, and in memory only. */
export async function startRedis(): Promise<RedisServer> {
  const port = await freePort();
  const settings = ['--bind', '127.0.0.1', '--port', String(port), '--save', ''];
  const server = spawn('redis-server', settings, { stdio: 'ignore' });
  const stop = (): void => void server.kill('SIGKILL');
  process.on('exit', stop);
  const client = new Redis(port, '127.0.0.1').on('error', () => {});
  await until(() => client.status === 'ready', { what: `Redis on port ${port}` });
  client.disconnect();
  return { port, stop };
}

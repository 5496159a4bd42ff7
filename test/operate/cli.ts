import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { ROOT } from '../support/paths';

export const CLI = join(ROOT, 'dist/cli/main.js');

/** Starts the command line on a group. `out` and `err` grow as it prints. */
export function startCli(group, args: string[], env = {}, execArgv: string[] = []) {
  const variables = { ZK_CONNECT: group?.connect, ZK_LEADER_NAME: group?.name, ZK_AUTH: '' };
  const child = spawn(process.execPath, [...execArgv, CLI, ...args], {
    env: { ...process.env, TZ: 'UTC', ...variables, ...env },
  });
  const run = { child, out: '', err: '', exited: once(child, 'close') };
  child.stdout.setEncoding('utf8').on('data', (text) => (run.out += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (run.err += text));
  return run;
}

export async function cli(...parameters: Parameters<typeof startCli>) {
  const run = startCli(...parameters);
  const [code] = await run.exited;
  return { code, out: run.out, err: run.err };
}

export async function cliJson(group, args: string[], env = {}) {
  const { out, err } = await cli(group, [...args, '--json'], env);
  if (out === '') throw new Error(err);
  return JSON.parse(out);
}

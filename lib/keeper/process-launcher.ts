import { type ChildProcess, spawn, type StdioOptions } from 'node:child_process';
import { closeSync } from 'node:fs';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { soon } from '../support/clock';
import { messageOf } from '../support/errors';
import { printable } from '../support/text';
import { openDeadlineFile, readDeadlines } from './deadline-file';
import type { Launcher, ToApp } from './messages';

/** The keeper holds on to little; these keep it small. */
const NODE_FLAGS = ['--max-semi-space-size=4', '--v8-pool-size=1'];

/** What would make it open a debugger, load a tracer or join a cluster, and the secret. */
const NOT_INHERITED = /^(NODE_(?!PATH$)|WATCH_REPORT_DEPENDENCIES$|ZK_AUTH$)/;

const STDERR_TAIL_LENGTH = 500;
const NO_FILE =
  'Neither /dev/shm nor the temporary folder is writable, so a master cannot confirm its term while its event loop is blocked. Set TMPDIR to a writable folder.';

/** Runs the keeper as a child process, which does not keep the app alive. */
export const processLauncher: Launcher = (listener) => {
  // In a bundle, `main.js` would be the app itself, which would start another in turn.
  if (!__filename.endsWith(join('keeper', 'process-launcher.js'))) {
    throw new Error(
      'ZkLeaderModule: nestjs-zk-leader is inside a bundle, where its keeper cannot start. Mark it as external.',
    );
  }
  const file = openDeadlineFile();
  let isOpen = file !== undefined;
  const exited = (reason: string): void => {
    if (isOpen) closeSync(file!);
    isOpen = false;
    listener.exited(printable(reason));
  };
  const child = start(file, exited);
  child?.on('message', (message) => listener.message(message as ToApp));
  if (child && file === undefined) {
    soon(() => listener.message({ type: 'log', level: 'warn', message: NO_FILE }));
  }
  return {
    // With a callback, a closed channel is no error.
    send: (message) => void child?.send(message, () => {}),
    peek: () => (isOpen ? readDeadlines(file!) : {}),
    kill: () => void child?.kill('SIGKILL'),
  };
};

/** Undefined if it cannot start, for want of memory or file descriptors. `exited` then says why. */
function start(
  file: number | undefined,
  exited: (reason: string) => void,
): ChildProcess | undefined {
  const env = Object.entries(process.env).filter(([name]) => !NOT_INHERITED.test(name));
  const stdio: StdioOptions = ['ignore', 'ignore', 'pipe', 'ipc'];
  const args = [...NODE_FLAGS, join(__dirname, 'main.js')];
  if (file !== undefined) args.push(String(stdio.push(file) - 1));
  let child: ChildProcess;
  try {
    child = spawn(process.execPath, args, {
      env: Object.fromEntries(env),
      stdio,
      windowsHide: true,
    });
  } catch (error) {
    soon(() => exited(messageOf(error)));
    return undefined;
  }
  child.on('error', (error) => exited(error.message));
  if (child.pid === undefined) return undefined;

  let stderr = '';
  child.stderr?.on('data', (chunk: Buffer) => {
    stderr = (stderr + chunk.toString()).slice(-STDERR_TAIL_LENGTH);
  });
  child.on('close', (code, signal) => exited(`${signal ?? `exit code ${code}`} ${stderr}`.trim()));
  child.unref();
  child.channel?.unref();
  (child.stderr as Socket | null)?.unref();
  return child;
}

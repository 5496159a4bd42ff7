import { spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { printable } from '../support/text';
import type { Launcher, ToApp } from './messages';

/** The keeper holds on to little; these keep it small. */
const NODE_FLAGS = ['--max-semi-space-size=4', '--v8-pool-size=1'];

/** What would make it open a debugger, load a tracer or join a cluster, and the secret. */
const NOT_INHERITED = /^(NODE_(?!PATH$)|WATCH_REPORT_DEPENDENCIES$|ZK_AUTH$)/;

const STDERR_TAIL_LENGTH = 500;

/** Runs the keeper as a child process, which does not keep the app alive. */
export const processLauncher: Launcher = (listener) => {
  // In a bundle, `main.js` would be the app itself, which would start another in turn.
  if (!__filename.endsWith(join('keeper', 'process-launcher.js'))) {
    throw new Error(
      'ZkLeaderModule: nestjs-zk-leader is inside a bundle, where its keeper cannot start. Mark it as external.',
    );
  }
  const env = Object.entries(process.env).filter(([name]) => !NOT_INHERITED.test(name));
  const child = spawn(process.execPath, [...NODE_FLAGS, join(__dirname, 'main.js')], {
    env: Object.fromEntries(env),
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    windowsHide: true,
  });
  let stderr = '';
  child.stderr?.on('data', (chunk: Buffer) => {
    stderr = (stderr + chunk.toString()).slice(-STDERR_TAIL_LENGTH);
  });
  child.on('message', (message) => listener.message(message as ToApp));
  child.on('error', (error) => listener.exited(error.message));
  child.on('close', (code, signal) =>
    listener.exited(printable(`${signal ?? `exit code ${code}`} ${stderr}`.trim())),
  );
  child.unref();
  child.channel?.unref();
  (child.stderr as Socket | null)?.unref();
  return {
    // With a callback, a closed channel is no error.
    send: (message) => void child.send(message, () => {}),
    kill: () => void child.kill('SIGKILL'),
  };
};

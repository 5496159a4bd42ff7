import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync } from 'node:fs';
import type { Socket } from 'node:net';
import { openDeadlineFile, readDeadlines, writeHolding } from '../keeper/deadline-file';
import type { Greeting, KeeperSettings, Launcher, ToApp, ToKeeper } from '../keeper/messages';
import { Outbox } from '../keeper/outbox';
import { KEEPER_SOURCE } from '../keeper/source';
import { soon, systemClock } from '../support/clock';
import { messageOf } from '../support/errors';
import { printable } from '../support/text';
import { checkRuntime, keeperCommand } from './keeper-command';

// Taken now, so that a test's fake timers do not hold up the channel.
const nextTick = process.nextTick.bind(process);

const STDERR_TAIL_LENGTH = 500;
const NO_FILE =
  'Neither /dev/shm nor the temporary folder is writable, so a master cannot confirm its term while its event loop is blocked. Set TMPDIR to a writable folder; under --permission, pass --allow-fs-read and --allow-fs-write for it.';
const OTHER_CLOCK = "its monotonic clock is not the app's, so no deadline of it can be trusted";

/** Runs the keeper as a child process, which does not keep the app alive. */
export function processLauncher(settings: KeeperSettings): Launcher {
  checkRuntime();
  return (listener) => {
    const startedAtMs = systemClock.monoMs();
    const file = openDeadlineFile();
    let state: 'starting' | 'trusted' | 'gone' = 'starting';
    const exited = (reason: string): void => {
      if (state === 'gone') return;
      state = 'gone';
      if (file !== undefined) closeSync(file);
      listener.exited(printable(reason));
    };
    const child = start(settings, file, exited);
    const receive = (message: ToApp | Greeting): void => {
      if (message.type !== 'greeting') {
        return state === 'trusted' ? listener.message(message) : undefined;
      }
      if (message.monoMs < startedAtMs || message.monoMs > systemClock.monoMs()) {
        child?.kill('SIGKILL');
        return exited(OTHER_CLOCK);
      }
      state = 'trusted';
      if (file === undefined) listener.message({ type: 'log', level: 'warn', message: NO_FILE });
    };
    child?.on('message', (batch: (ToApp | Greeting)[]) => batch.forEach(receive));
    // With a callback, sending on a closed channel raises no error.
    const outbox = new Outbox<ToKeeper>((batch) => child?.send(batch, () => {}), nextTick);
    return {
      send: (message) =>
        outbox.post(message, message.type === 'call' || message.type === 'running'),
      peek: () => (state === 'trusted' && file !== undefined ? readDeadlines(file) : {}),
      setHolding: (isHolding) => {
        if (state !== 'gone' && file !== undefined) writeHolding(file, isHolding);
      },
      kill: () => void child?.kill('SIGKILL'),
    };
  };
}

/**
 * Undefined if the process cannot start, for want of memory or file descriptors. `exited` is then
 * called with the reason.
 */
function start(
  settings: KeeperSettings,
  file: number | undefined,
  exited: (reason: string) => void,
): ChildProcess | undefined {
  const { args, options } = keeperCommand(settings);
  const stdio: ('pipe' | 'ignore' | 'ipc' | number)[] = ['pipe', 'ignore', 'pipe', 'ipc'];
  if (file !== undefined) options.env!.ZK_KEEPER_DEADLINES = String(stdio.push(file) - 1);
  let child: ChildProcess;
  try {
    child = spawn(process.execPath, args, { ...options, stdio });
  } catch (error) {
    soon(() => exited(messageOf(error)));
    return undefined;
  }
  child.on('error', (error) => exited(error.message));
  if (child.pid === undefined) return undefined;

  // If the child ends before it has read its script, the 'close' event reports that.
  child.stdin?.on('error', () => {}).end(KEEPER_SOURCE);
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

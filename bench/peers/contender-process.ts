/**
 * Drives one contender, whatever its language, by lines on its standard streams.
 *
 * It is started with `<address> <group> <probeMs>`, and obeys `hooks` (release at shutdown), `close`
 * and `throw`. It says `up` when booted, `ready` when it leads or is next in line, `hooked`,
 * `led <before> <after>` each time that its probe finds it leading, and `lost` when it no longer does.
 * The times bracket the reading, in milliseconds on the monotonic clock that the processes of a Linux host share.
 */
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { until } from '../../scripts/wait';
import type { Link } from '../../test/support/link';

/** Longer than the longest session that a stock server grants. */
const PATIENCE_MS = 90_000;

export class ContenderProcess {
  /** It led by this time. */
  firstLedAtMs: number | undefined;
  /** It still led at this time. */
  lastLedAtMs = -Infinity;
  private readonly said = new Set<string>();
  private readonly child: ChildProcessWithoutNullStreams;
  private readonly exited: Promise<unknown>;
  private stderr = '';

  constructor(
    [command, ...args]: string[],
    readonly link: Link,
    group: string,
    probeMs: number,
  ) {
    // In a process group of its own, which stands for its host.
    this.child = spawn(command!, [...args, link.connect, group, String(probeMs)], {
      detached: true,
    });
    this.exited = once(this.child, 'close');
    this.child.stderr.on('data', (chunk: Buffer) => (this.stderr += chunk.toString()));
    createInterface(this.child.stdout).on('line', (line) => {
      const [word, before, after] = line.split(' ');
      this.said.add(word!);
      if (word !== 'led') return;
      this.firstLedAtMs ??= Number(after);
      this.lastLedAtMs = Number(before);
    });
  }

  get hasLost(): boolean {
    return this.said.has('lost');
  }

  tell(command: 'hooks' | 'close' | 'throw'): void {
    this.child.stdin.write(`${command}\n`);
  }

  async hear(word: 'up' | 'ready' | 'hooked' | 'led'): Promise<void> {
    const what = `"${word}" from ${this.child.spawnargs.join(' ')}`;
    await until(() => this.said.has(word) || this.hasExited, { timeoutMs: PATIENCE_MS, what });
    if (!this.said.has(word)) throw new Error(`No ${what}, which exited: ${this.stderr}`);
  }

  signalApp(signal: NodeJS.Signals): void {
    this.child.kill(signal);
  }

  signalHost(signal: NodeJS.Signals): void {
    if (!this.hasExited) process.kill(-this.child.pid!, signal);
  }

  async dispose(): Promise<void> {
    this.signalHost('SIGKILL');
    this.link.close();
    await this.exited;
  }

  private get hasExited(): boolean {
    return (this.child.exitCode ?? this.child.signalCode) !== null;
  }
}

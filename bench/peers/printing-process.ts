import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { until } from '../../scripts/wait';

process.setMaxListeners(0);

/** A peer that prints a word for each event. */
export class PrintingProcess {
  private readonly lines: { word: string; atMs: number }[] = [];
  private readonly child;

  constructor([command, ...args]: string[]) {
    this.child = spawn(command!, args, { stdio: ['ignore', 'pipe', 'ignore'] });
    createInterface(this.child.stdout).on('line', (word) =>
      this.lines.push({ word, atMs: performance.now() }),
    );
    process.on('exit', this.kill);
  }

  get words(): string[] {
    return this.lines.map(({ word }) => word);
  }

  count(word: string): number {
    return this.lines.filter((line) => line.word === word).length;
  }

  /** When it first printed the word. */
  async said(word: string): Promise<number> {
    return (
      await until(() => this.lines.find((line) => line.word === word), { timeoutMs: 120_000 })
    ).atMs;
  }

  readonly kill = (): void => {
    process.off('exit', this.kill);
    this.child.kill('SIGKILL');
  };
}

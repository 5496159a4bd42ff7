import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { until } from '../../../scripts/wait';

/** A command that runs `../app`, with the events that all of its processes printed. */
export class AppProcess {
  readonly events: any[] = [];
  readonly child;
  readonly exited;
  output = '';
  private hasExited = false;

  constructor(cwd: string, [command, ...args]: string[], env) {
    this.child = spawn(command!, args, { cwd, env: { ...process.env, ...env }, detached: true });
    for (const stream of [this.child.stdout, this.child.stderr]) {
      createInterface(stream).on('line', (line) => {
        this.output += `${line}\n`;
        const event = /event (\{.*\})$/.exec(line)?.[1];
        if (event) this.events.push(JSON.parse(event));
      });
    }
    this.exited = once(this.child, 'close').finally(() => (this.hasExited = true));
  }

  all(type: string, matches = (_event) => true) {
    return this.events.filter((event) => event.type === type && matches(event));
  }

  /** Waits for the first such event. */
  async event(type: string, matches?) {
    const find = () => this.all(type, matches)[0];
    await until(() => find() ?? this.hasExited, { timeoutMs: 120_000 }).catch(() => {});
    if (!find()) throw new Error(`No "${type}" ${matches ?? 'event'} in:\n${this.output}`);
    return find();
  }

  async dispose() {
    try {
      if (!this.hasExited) process.kill(-this.child.pid, 'SIGKILL');
    } catch {
      // Its last process has just ended.
    }
    await this.exited;
  }
}

import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { systemClock } from '#lib/support/clock';
import { until } from '../../scripts/wait';
import { ROOT } from './paths';

export function isAlive(pid) {
  const state = processField(pid, 'state');
  return state !== '' && !state.startsWith('Z');
}

/** A column of `ps`, or `environ`. */
export function processField(pid, field) {
  const columns = field === 'environ' ? ['eww'] : ['-o', `${field}=`, '-p'];
  try {
    return execFileSync('ps', [...columns, String(pid)], { encoding: 'utf8' }).trim();
  } catch {
    return '';
  }
}

/** They are in process groups of their own, so a Ctrl-C would leave the frozen ones behind. */
const running = new Set<ReplicaProcess>();
process.on('exit', () => {
  for (const replica of running) replica.signalHost('SIGKILL');
});

/** Drives `fixtures/replica.ts`. Its events carry `at`, on the clock that all processes here share. */
export class ReplicaProcess {
  events = [];
  output = '';
  child;
  exited;
  hasExited = false;
  /** The relay that it reaches ZooKeeper through, if it has one. */
  link;
  private calls = 0;

  constructor(
    readonly id: string,
    config,
    /** `wrapper` is a command that starts Node.js. */
    { env = {}, execArgv = [], wrapper = [] as string[] } = {},
  ) {
    // In a process group of its own, which its keeper shares.
    const json = JSON.stringify({ ...config, setUp: config.setUp?.toString() });
    this.child = fork(join(ROOT, 'build/test/fixtures/replica.js'), [json], {
      detached: true,
      silent: true,
      execPath: wrapper[0] ?? process.execPath,
      execArgv: wrapper[0] ? [...wrapper.slice(1), process.execPath, ...execArgv] : execArgv,
      env: { ...process.env, ...env },
    });
    this.child.on('message', (event) => this.events.push({ ...event, replica: id }));
    for (const stream of [this.child.stdout, this.child.stderr]) {
      stream.on('data', (chunk) => (this.output += chunk));
    }
    this.child.on('exit', () => this.noteDeath());
    this.exited = once(this.child, 'close').finally(() => {
      this.hasExited = true;
      running.delete(this);
    });
    running.add(this);
  }

  async ready() {
    await until(() => this.last('ready') ?? this.last('failed') ?? this.hasExited, {
      timeoutMs: 120_000,
    });
    if (!this.last('ready')) throw new Error(this.last('failed')?.message ?? this.output);
    return this;
  }

  all(type, job?) {
    return this.events.filter((event) => event.type === type && (job ?? event.job) === event.job);
  }

  last(type) {
    return this.events.findLast((event) => event.type === type);
  }

  /** What the library logged above debug level. */
  get logs() {
    return this.all('log')
      .filter(({ context, level }) => context === 'ZkLeader' && level !== 'debug')
      .map(({ message }) => message);
  }

  /** As it last announced. */
  get isLeader() {
    return !this.hasExited && this.last('role')?.isLeader === true;
  }

  /** Runs `action(scope, argument)` in the app. It is sent as source, so it closes over nothing. */
  async run(action, argument?) {
    const id = this.post(action, argument);
    const { value, error } = await until(() =>
      this.events.findLast((event) => event.type === 'result' && event.id === id),
    );
    if (error !== undefined) throw new Error(error);
    return value;
  }

  /** Like `run`, for an action that may never answer. */
  post(action, argument?) {
    this.child.send({ id: ++this.calls, source: String(action), argument }, () => {});
    return this.calls;
  }

  /** Waits for the app's own connection, which comes back at another moment than the keeper's. */
  reconnected() {
    return until(() =>
      this.run(({ jobs }) =>
        jobs.replica.records.client.sync('/').then(
          () => true,
          () => false,
        ),
      ),
    );
  }

  /** Ends the session of a linked replica from outside, and waits until it has another. */
  async expireSession(inspector) {
    const keepersTicket = () => this.run(({ leader }) => leader.replica.link.ticket);
    const ticket = await until(keepersTicket);
    this.link.silence();
    await inspector.expire(ticket);
    this.link.heal();
    await until(async () => ((await keepersTicket()) ?? ticket).id !== ticket.id);
    await until(() =>
      this.run(
        async ({ leader }, id) => (await leader.members()).some((member) => member.id === id),
        this.id,
      ),
    );
  }

  keeperPid() {
    const rows = execFileSync('ps', ['-A', '-o', 'pid=,ppid=,state='], { encoding: 'utf8' });
    const keeper = rows
      .split('\n')
      .map((row) => row.trim().split(/\s+/))
      .find(([, parent, state]) => Number(parent) === this.child.pid && !state.startsWith('Z'));
    return keeper && Number(keeper[0]);
  }

  /** To the app alone. */
  signal(signal) {
    this.child.kill(signal);
    if (signal === 'SIGKILL') this.noteDeath();
  }

  /** To the app and its keeper, as when a host is lost or frozen. */
  signalHost(signal) {
    try {
      process.kill(-this.child.pid, signal);
    } catch (error) {
      if (error.code !== 'ESRCH') throw error;
    }
    if (signal === 'SIGKILL') this.noteDeath();
  }

  private noteDeath() {
    this.events.push({ type: 'halted', at: systemClock.monoMs(), replica: this.id });
  }
}

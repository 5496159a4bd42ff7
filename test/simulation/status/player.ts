/**
 * Holds the status to "green means done", and a handler to its rate limit. A web replica with no work reads the status every few
 * seconds, while the workers come and go. The rules see only the calls and the handlers.
 */
import { Violation } from '../checker';
import { type VirtualApp, VirtualGroup } from '../virtual-group';
import { DECLARED, TASK } from './script';

const LOOK_EVERY_MS = 7000;
const DECLARED_EVERY_MS = 20_000;
/** The minute, and a little for the reading. */
const PATIENCE_MS = 61_000;
/** Until a dead host's session has expired, nobody can know that its runs are over. */
const EXPIRY_MS = 10_000;
const DRAIN_MS = 8000;

/** What its caller knows of a job, a schedule or the task. */
interface Known {
  /** Its ticks after this have yet to be served. */
  servedMs: number;
  tickAfter(ms: number): number;
  isPaused: boolean;
  /** When each trigger that has not started was made. */
  triggers: number[];
  runs: any[];
}

const multiplesOf = (everyMs: number) => (ms) => (Math.floor(ms / everyMs) + 1) * everyMs;
const isTickOf = (job: Known, ms: number) => job.tickAfter(ms - 1) === ms;
/** The name under which the status reports a job's trouble. */
const subjectOf = (name: string) => (name.includes(':') ? 'report' : name);

export class StatusPlayer {
  private readonly group: VirtualGroup;
  private web!: VirtualApp;
  private workers: VirtualApp[] = [];
  private readonly known = new Map<string, Known>();
  /** Of the handler, also those of schedules that are gone. */
  private readonly handlerRuns: any[] = [];
  private handler = { isPaused: false, changedAtMs: 0 };
  private behaviour = 'fine';
  /** When replicas have come or gone. */
  private readonly changes: { from: number; to: number }[] = [];
  private looks = 0;

  constructor(
    private readonly script,
    dist: string,
    print?: (line: string) => void,
  ) {
    this.group = new VirtualGroup({ dist, seed: script.noise });
    if (print) this.group.trace = (line) => print(`${this.group.nowMs % 1e7} ${line}`);
  }

  async play() {
    const { group, script } = this;
    this.web = await group.add();
    await this.deploy({ isRolling: false, downMs: 0, isBare: false });
    for (const { afterMs, step } of script.steps) {
      await this.watch(afterMs);
      group.trace(`STEP ${JSON.stringify(step)}`);
      await this.perform(step).catch((error) => {
        if (!/UnknownJob|InvalidRequest/.test(error.name)) throw error;
      });
    }
    await this.watch(90_000);
    this.checkRate();
    return { looks: this.looks };
  }

  /** "A change of owners may exceed it for one window." */
  private checkRate() {
    const { max = Infinity, perMs = 0 } = this.script.rateLimit ?? {};
    for (const [index, { from: to }] of this.handlerRuns.entries()) {
      const { from = -Infinity } = this.handlerRuns[index - max] ?? {};
      const hasChanged = this.changes.some(
        (change) => change.from <= to && from <= change.to + perMs,
      );
      if (to - from < perMs && !hasChanged)
        throw new Violation('no more start than the rate limit allows', `at ${to % 1e7} ms`);
    }
  }

  private async perform({ op, name, prefix, ...step }) {
    const { web, known, group } = this;
    const job = known.get(name);
    switch (op) {
      case 'store':
        await this.perform({ op: 'unschedule', name, prefix });
        return this.store(prefix, step);
      case 'unschedule':
        return this.unschedule(prefix);
      case 'deploy':
        return this.deploy(step);
      case 'kill':
        for (const app of this.workers.splice(0)) this.kill(app, step.what);
        return group.pass(EXPIRY_MS);
      case 'behave':
        return void (this.behaviour = step.as);
      case 'retry':
        return web.call('retry', { handler: 'report' });
      case 'pause handler':
      case 'resume handler':
        await web.call(op.split(' ')[0], { handler: 'report' });
        if (this.handler.isPaused === (op === 'pause handler')) return undefined;
        return void (this.handler = { isPaused: op === 'pause handler', changedAtMs: group.nowMs });
      case 'trigger':
        job?.triggers.push(group.nowMs);
        return web.call(op, name).catch(() => job?.triggers.pop());
      default:
        await web.call(op, name);
        if (!job) return undefined;
        if (op === 'prune') return void known.delete(name);
        // Ticks are skipped in a pause, and dropped by a cancel.
        if (op === 'cancel' || job.isPaused) job.servedMs = group.nowMs + 1000;
        if (op === 'cancel') job.triggers = [];
        else job.isPaused = op === 'pause';
        return undefined;
    }
  }

  private async store(prefix: string, { count, everyMs }: any) {
    const { group, web } = this;
    for (let index = 0; index < count; index++) {
      const at = group.nowMs + 1000;
      const timing = everyMs ? { everyMs, startAt: new Date(at) } : { at: new Date(at) };
      const tickAfter = (ms) =>
        ms < at ? at : everyMs ? at + multiplesOf(everyMs)(ms - at) : Infinity;
      await web.call('schedule', prefix + index, { handler: 'report', ...timing });
      this.learn(prefix + index, tickAfter);
    }
  }

  private async unschedule(prefix: string) {
    const names = [...this.known.keys()].filter((name) => name.startsWith(prefix));
    const count = await this.web.call('unschedule', { prefix });
    for (const name of names) this.known.delete(name);
    const left = await this.web.call('list');
    const stored = left.filter(({ handler }) => handler).map(({ name }) => name);
    const others = [...this.known.keys()].filter((name) => name.includes(':'));
    if (count !== names.length || stored.toSorted().join() !== others.toSorted().join())
      throw new Violation('a prefix removes its schedules and no others', prefix);
  }

  private learn(name: string, tickAfter: Known['tickAfter']) {
    const servedMs = this.group.nowMs;
    this.known.set(name, { servedMs, tickAfter, isPaused: false, triggers: [], runs: [] });
  }

  private readonly work = async ({ job: name, scheduledAt, signal }, app: VirtualApp) => {
    const { group, behaviour } = this;
    const job = this.known.get(name);
    const tick = +scheduledAt;
    const run = { app, tick, from: group.nowMs, to: Infinity, hasFailed: false };
    group.trace(`${app.member.id}: START ${name} ${tick % 1e7}`);
    if (!job && name !== DECLARED) throw new Error('It has started after it was removed.');
    if (name !== DECLARED) this.handlerRuns.push(run);
    job?.runs.push(run);
    if (job && !isTickOf(job, tick)) job.triggers.shift();
    await app.sleep(behaviour === 'hanging' ? Infinity : this.script.workMs, signal);
    // "An aborted run is `interrupted` or `cancelled` if the handler had read its `signal`."
    const isCancelled = /cancelled/.test(signal.reason?.message);
    Object.assign(run, { to: group.nowMs, hasFailed: behaviour === 'failing' && !isCancelled });
    if (behaviour === 'failing') throw new Error('on purpose');
  };

  private readonly consume = async ({ signal }, app: VirtualApp) => {
    const run = { app, from: this.group.nowMs, to: Infinity };
    this.known.get(TASK)?.runs.push(run);
    await app.sleep(Infinity, signal);
    run.to = this.group.nowMs;
  };

  private kill(app: VirtualApp, what: 'app' | 'host' = 'app') {
    app.kill(what);
    const runs = [...this.handlerRuns, ...[...this.known.values()].flatMap((job) => job.runs)];
    for (const run of runs) if (run.app === app) run.to = Math.min(run.to, this.group.nowMs);
  }

  private async deploy({ isRolling, downMs, isBare }: any) {
    const { group, script } = this;
    const { options, concurrency, rateLimit } = script;
    const code = isBare || {
      handlers: { report: { ...options, concurrency, rateLimit, run: this.work } },
      jobs: { [DECLARED]: { ...options, cron: '*/20 * * * * *', run: this.work } },
      tasks: { [TASK]: { run: this.consume } },
    };
    const old = this.workers.splice(0);
    const change = { from: group.nowMs, to: Infinity };
    this.changes.push(change);
    const close = async () => {
      await group.finish(Promise.all(old.map((app) => app.replica.close(DRAIN_MS))));
      for (const app of old) this.kill(app);
    };
    if (!isRolling) await close().then(() => this.watch(downMs));
    if (!isBare && !this.known.has(DECLARED)) this.learn(DECLARED, multiplesOf(DECLARED_EVERY_MS));
    if (!isBare && !this.known.has(TASK)) this.learn(TASK, () => Infinity);
    while (this.workers.length < script.workers) this.workers.push(await group.add(code));
    if (isRolling) await this.watch(downMs).then(close);
    change.to = group.nowMs;
  }

  private async watch(ms: number) {
    const { group } = this;
    const untilMs = group.nowMs + ms;
    do {
      await this.look();
      await group.pass(Math.max(Math.min(LOOK_EVERY_MS, untilMs - group.nowMs), 0));
    } while (group.nowMs < untilMs);
  }

  private async look() {
    const { group, script } = this;
    const nowMs = group.nowMs;
    const { master, summary, troubles } = await this.web.status();
    const refuse = (rule: string, detail: string) => {
      throw new Violation(rule, `${detail}, at ${nowMs % 1e7} ms`);
    };
    this.looks++;
    group.trace(`STATUS ${summary.join(' ')}`);
    const error = group.errors.find((line) => !/on purpose/.test(line));
    if (error) refuse('no errors', error);
    if (script.isHarmless && !(master && troubles.every(this.isJustified)))
      refuse('no false alarm', summary.join(' '));
    for (const [name, job] of this.known) {
      // Other trouble must not be all that keeps the status from being green.
      if (troubles.some((trouble) => trouble.name === subjectOf(name))) continue;
      const last = job.runs.findLast(({ to }) => to <= group.nowMs);
      const isNewest = last && job.runs.every(({ tick }) => tick <= last.tick);
      if (last?.hasFailed && last.to < nowMs - 1000 && isNewest && !job.isPaused)
        refuse('green means that no newest tick has failed', name);
      if (nowMs - this.standsStillSinceMs(name, job) > PATIENCE_MS)
        refuse('green means that no work stands still', name);
    }
  }

  /** The trouble that the docs allow in a harmless history. */
  private readonly isJustified = ({ kind, problem }): boolean => {
    // "Work has been due for a minute, and no replica can run it": it was waiting for its replica's turn.
    const { options, rateLimit } = this.script;
    const hasLongTurns = options.placement === 'spread' && rateLimit?.perMs > PATIENCE_MS;
    return problem === 'unowned' && kind === 'handler' && hasLongTurns && this.workers.length === 0;
  };

  private standsStillSinceMs(name: string, job: Known): number {
    const last = job.runs.at(-1);
    if (name === TASK) return job.isPaused ? Infinity : Math.max(last?.to ?? 0, job.servedMs);
    const isStored = name !== DECLARED;
    const isHeld = job.isPaused || (isStored && this.handler.isPaused);
    const tickAfter = (ms) => (isHeld ? Infinity : job.tickAfter(Math.max(ms, job.servedMs)));
    const isRunning = last?.to === Infinity;
    const servedMs = isRunning ? last.from : (last?.to ?? 0);
    const changedAtMs = isStored ? this.handler.changedAtMs : 0;
    const dueMs = Math.max(Math.min(tickAfter(servedMs), job.triggers[0] ?? Infinity), changedAtMs);
    // "Behind a run of its own job, work may wait for a minute plus the time that the run before took."
    const { from = 0, to = 0 } = job.runs.at(-2) ?? {};
    if (isRunning) return Math.max(dueMs, servedMs + to - from);
    if (!isStored) return Math.max(dueMs, servedMs);

    // "No run has started or ended there for a minute plus the longest of its schedules' last runs."
    const ended = this.handlerRuns.filter(({ to }) => to < Infinity);
    const longestMs = Math.max(0, ...ended.map(({ from, to }) => to - from));
    const movedMs = Math.max(this.handlerRuns.at(-1)?.from ?? 0, ...ended.map((run) => run.to));
    // "The wait that a rate limit makes comes on top. If replicas share the limit, that is [...] the
    // time between two starts on one replica, plus that time with twice as many replicas."
    const { max = 1, perMs = 0 } = this.script.rateLimit ?? {};
    const alive = this.group.apps.filter(({ process }) => process.isAlive).length;
    const gapOf = (members) => 1.03 * perMs * Math.ceil(members / max);
    const isShared = this.script.options.placement === 'spread';
    const gapMs = isShared ? gapOf(alive) + gapOf(2 * alive) : gapOf(1);
    return Math.max(dueMs, movedMs + longestMs) + gapMs;
  }
}

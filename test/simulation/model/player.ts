/**
 * Plays a script against `JobsService` and `LockService`, and writes down what a user could: each
 * call with its result, what the handlers saw, and when something was wrong with the machines.
 */
import { suffer } from '../faults';
import { type VirtualApp, VirtualGroup } from '../virtual-group';
import { Backups } from './backups';
import { checkRules } from './rules';
import {
  NAMES,
  MAX_SCHEDULES,
  MISSED_WITHIN_MS,
  POSTPONED_MS,
  REMEMBERED_FOR_MS,
  RETRIES,
  SHIFTY,
} from './script';

const LIMITS = {
  'jobs/limits': { MAX_SCHEDULES, MAX_IMPORTED: 3 * MAX_SCHEDULES },
  'jobs/state/expiry': { REMEMBERED_FOR_MS },
  'zookeeper/limits': {
    SERVER_MAX_BYTES: 12_000,
    MAX_CALLER_BYTES: 3000,
    MAX_STRAY_BYTES: 1000,
    MAX_COMMANDS: 8,
    MAX_STACKS: 2,
  },
};
/** So that schedules wait in their queue unread, as in a burst of thousands. */
const SHORT_QUEUES = { 'jobs/stored/handler-queue': { MAX_READ_AHEAD: 1 } };
/** A session's expiry, a lease and the wait for a retry. */
const RECOVERY_MS = 9000;
/** A write that got no reply may land this much later. */
const LATE_MS = 8000;

export class Player {
  readonly log = {
    calls: [],
    runs: [],
    tasks: [],
    holds: [],
    troubles: [],
    kinds: [],
    endMs: 0,
    /** What `list` gave at the very end, and when it was called. */
    last: { jobs: [], from: 0 },
  };
  private readonly group: VirtualGroup;
  /** The first never joins, as a web server or a script would not. */
  private readonly apps: VirtualApp[] = [];
  private readonly backups: Backups;
  private kind: string;
  private isCalm = false;
  private count = 0;
  /** A lock of a dead app would keep `AsyncLocalStorage` on, which slows all later histories. */
  private readonly over: any = {};

  constructor(
    private readonly script,
    dist: string,
    print?: (line: string) => void,
  ) {
    this.group = new VirtualGroup({ dist, seed: script.noise });
    this.backups = new Backups(this.group);
    this.kind = script.kind;
    this.over.promise = new Promise((resolve) => (this.over.resolve = resolve));
    if (print)
      this.group.trace = (line) =>
        print(`${this.group.timeline.now.toFixed(0).padStart(10)} ${line}`);
  }

  async play() {
    const { group, script, log } = this;
    const restore = group.limit(script.noise % 2 ? { ...LIMITS, ...SHORT_QUEUES } : LIMITS);
    try {
      await this.deploy({ kind: this.kind, downMs: 0 });
      for (const { afterMs, on, step } of script.steps) {
        await group.pass(afterMs);
        await this.perform(step, on % this.apps.length);
      }
      await this.calmDown();
    } catch (error) {
      // A server that has been harmed serves nobody, so the script cannot go on.
      if (group.harms.length === 0) throw error;
    } finally {
      restore();
      this.over.resolve();
    }
    checkRules({ ...log, options: script.options, errors: group.errors, harms: group.harms });
    return { calls: log.calls.length, runs: log.runs.length };
  }

  private perform(step, on: number): unknown {
    const { group, log } = this;
    const { op, name, handler, choice } = step;
    const pick = (list) => list[choice % list.length];
    const schedules = log.calls.filter((call) => call.op === 'schedule');
    const store = ({ name: job, options }, index = 0) =>
      this.call(on + index, { op: 'schedule', name: job, options }, ({ jobs }) =>
        jobs.schedule(job, options),
      );
    switch (op) {
      case 'schedule':
        return store({ name, options: this.optionsOf(step) });
      case 'schedule many':
        return NAMES.forEach((each, index) =>
          store({ name: each, options: this.optionsOf(step) }, index),
        );
      case 'schedule new':
        return [0, 1].forEach((index) =>
          store({ name: `new ${this.count}`, options: this.optionsOf(step) }, index),
        );
      case 'repeat':
        return schedules.length > 0 && store(pick(schedules));
      case 'repeat all':
        return new Map(schedules.map((call) => [call.name, call])).forEach((call) => store(call));
      case 'trigger': {
        const data = `trigger ${++this.count}`;
        return this.call(on, { op, name, data }, ({ jobs }) => jobs.trigger(name, { data }));
      }
      case 'rerun': {
        const failed = log.runs.filter(
          ({ outcome, attempt }) => outcome === 'failed' && attempt > RETRIES,
        );
        const run = pick(failed.length > 0 && choice % 4 ? failed : log.runs);
        for (let time = 0; run && time < step.times; time++) {
          const options = { scheduledAt: new Date(run.tick), fresh: step.isFresh };
          const call = { op, name: run.name, tick: run.tick, isFresh: step.isFresh };
          this.call(on, call, ({ jobs }) => jobs.trigger(run.name, options));
        }
        return undefined;
      }
      case 'pause':
        group.timeline.after(
          step.forMs,
          () => this.isCalm || this.perform({ op: 'resume', name }, on),
        );
        return this.call(on, { op, name }, ({ jobs }) => jobs.pause(name));
      case 'hold':
        group.timeline.after(
          step.forMs,
          () => this.isCalm || this.perform({ op: 'release', handler }, on),
        );
        return this.call(on, { op, handler }, ({ jobs }) => jobs.pause({ handler }));
      case 'release':
        return this.call(on, { op, handler }, ({ jobs }) => jobs.resume({ handler }));
      case 'retry':
        for (let time = 0; time < step.times; time++) {
          const since = step.isAll ? new Date(0) : undefined;
          this.call(on + time, { op, handler, isAll: step.isAll }, ({ jobs }) =>
            jobs.retry({ handler, since }),
          );
        }
        return undefined;
      case 'prune':
        return this.call(on, { op }, ({ jobs }) => jobs.prune());
      case 'export':
        return this.call(on, { op }, (app) =>
          app.jobs.serve({ subject: op }, () => this.backups.save(app)),
        );
      case 'import':
        return this.restore(on, schedules);
      case 'move':
        return this.deploy({ kind: this.kind, ...step, isMove: true });
      case 'lock':
        for (let time = 0; time < step.times; time++) this.lock(on, 'lock', step);
        return undefined;
      case 'lock many':
        for (let count = 0; count < 170; count++)
          this.lock(on, `invoice:${'0'.repeat(40)}${count}`, { holdMs: 2000 });
        return group.pass(300).then(() => this.crash(on, { what: 'app', downMs: 0 }));
      case 'fault':
        this.trouble(step, (step.durationMs ?? 0) + (step.thenCutMs ?? 0), this.apps[on]);
        return suffer(group, this.apps[on].member, step);
      case 'crash':
        return this.crash(on, step);
      case 'night':
        return this.deploy({ kind: this.kind, ...step, downMs: this.nightMs(step.downMs) });
      case 'deploy':
        return this.deploy({ kind: this.kind, ...step });
      default:
        return this.call(on, { op, name }, ({ jobs }) => jobs[op](name));
    }
  }

  /** To its user, an import into a group that has gone on repeats the calls that stored and paused them. */
  private restore(on: number, schedules) {
    for (const item of this.backups.schedules) {
      const { name, paused } = item.record;
      const { options } = schedules.find((call) => JSON.stringify(call.options.data) === item.data);
      let loading;
      const load = (app) => (loading ??= this.backups.loaderOf(app, item));
      this.call(on, { op: 'schedule', name, options, isImport: true }, load);
      if (paused) this.call(on, { op: 'pause', name, options }, load);
    }
  }

  /** Under 'all', a day of frequent ticks is owed after a night, and running those would take too long. */
  private nightMs(downMs: number): number {
    const isFrequent = this.log.calls.some(({ options }) => options?.everyMs && !options.endAt);
    return isFrequent && this.script.options.missed === 'all' ? Math.min(downMs, 100_000) : downMs;
  }

  private optionsOf({ timing: { inMs, isDaily, everyMs, startInMs, endInMs }, handler, isLarge }) {
    const { nowMs } = this.group;
    const [startAt, endAt] = [startInMs, endInMs].map((ms) =>
      ms === undefined ? ms : new Date(nowMs + ms),
    );
    const tick = new Date(Math.ceil((nowMs + 500) / 4000) * 4000);
    const cron = `${tick.getUTCSeconds()} ${tick.getUTCMinutes()} ${tick.getUTCHours()} * * *`;
    const timing = isDaily
      ? { cron, timeZone: 'UTC' }
      : everyMs
        ? { everyMs, startAt, endAt }
        : { at: new Date(nowMs + inMs) };
    return { handler, ...timing, data: `schedule ${++this.count}`.padEnd(isLarge ? 200 : 0) };
  }

  /** A call is `ok`, `refused`, or `open` if it may or may not have happened. */
  private call(on: number, fields, action: (app: VirtualApp) => Promise<unknown>) {
    const { group } = this;
    const app = this.apps[on % this.apps.length];
    if (!app.process.isAlive) return;
    const call = { ...fields, app, from: group.nowMs, to: Infinity, result: 'open' };
    const show = (word) => group.trace(`${app.member.id}: CALL ${word} ${shown(fields)}`);
    const end = (result, outcome) => {
      Object.assign(call, outcome, { result, to: group.nowMs + (result === 'open' ? LATE_MS : 0) });
      show(`${result} ${outcome.error?.message.slice(-150) ?? ''}`);
    };
    this.log.calls.push(call);
    show('made');
    app.process.deliver(() =>
      action(app).then(
        (value) => end('ok', { value }),
        (error) =>
          end(error.name === 'UnavailableError' && error.mayHaveHappened ? 'open' : 'refused', {
            error,
          }),
      ),
    );
  }

  private lock(on: number, name: string, { holdMs, waitMs, abortMs }: any) {
    const id = ++this.count;
    const caller = new AbortController();
    if (abortMs !== undefined) this.apps[on].process.clock.after(abortMs, () => caller.abort());
    const work =
      (app) =>
      async ({ signal, fencingToken }) => {
        const hold = this.begin(this.log.holds, app, signal, { id, name, fencingToken });
        if (holdMs > 0) await Promise.race([app.sleep(holdMs, signal), this.over.promise]);
        hold.to = this.group.nowMs;
        return id;
      };
    this.call(on, { op: 'lock', name, id, waitMs }, (app) =>
      app.locks.withLock(name, work(app), { waitMs, signal: caller.signal }),
    );
  }

  private begin(list, app: VirtualApp, signal, fields) {
    const { group } = this;
    const entry = { ...fields, app, from: group.nowMs, to: Infinity, abortedAt: Infinity };
    group.trace(`${app.member.id}: START ${shown(fields)}`);
    signal.addEventListener('abort', () => (entry.abortedAt = group.nowMs));
    list.push(entry);
    return entry;
  }

  private readonly work = (handler: string) => async (given, app: VirtualApp) => {
    const { group, script } = this;
    const { job: name, attempt, data, lastCheckpoint, signal } = given;
    const fields = {
      name,
      handler,
      tick: +given.scheduledAt,
      attempt,
      retriesLeft: given.retriesLeft,
      shard: given.shard?.index,
      data,
      lastCheckpoint,
    };
    const run = this.begin(this.log.runs, app, signal, fields);
    if (!this.isCalm && handler !== 'declared') {
      const progress = ++this.count;
      await given.checkpoint(progress).then(
        () => (run.checkpoint = progress),
        () => {},
      );
      await app.sleep(script.workMs * (0.5 + group.timeline.random()), signal);
    }
    const fails =
      !this.isCalm &&
      group.timeline.random() * script.failsOneIn > script.failsOneIn - 1 &&
      script.failsOneIn > 0;
    const postpones =
      !this.isCalm &&
      handler !== 'declared' &&
      attempt < 3 &&
      script.postponesOneIn > 0 &&
      group.timeline.random() < 1 / script.postponesOneIn;
    Object.assign(run, {
      to: group.nowMs,
      outcome: signal.aborted
        ? 'aborted'
        : postpones
          ? 'postponed'
          : fails
            ? 'failed'
            : 'succeeded',
    });
    group.trace(`${app.member.id}: END ${shown(name)} ${run.outcome}`);
    if (postpones)
      throw new (group.library.load('jobs/retry.errors').RetryAfterError)(POSTPONED_MS);
    if (fails) throw new Error('on purpose');
  };

  private boot(index: number) {
    const { group, script, kind } = this;
    const options = { ...script.options, retries: RETRIES };
    const consume = async ({ signal }, app) => {
      const task = this.begin(this.log.tasks, app, signal, { name: SHIFTY });
      await app.sleep(Infinity, signal);
      task.to = group.nowMs;
    };
    this.apps[index] = group.start({
      autoJoin: index > 0,
      skewMs: Math.round(group.timeline.random() * 100) - 50,
      handlers: {
        strict: { ...options, missedWithinMs: MISSED_WITHIN_MS, run: this.work('strict') },
        patient: { ...options, run: this.work('patient') },
      },
      jobs:
        kind === 'job' ? { [SHIFTY]: { cron: '*/2 * * * * *', run: this.work('declared') } } : {},
      tasks: kind === 'task' ? { [SHIFTY]: { run: consume } } : {},
    });
  }

  private trouble(step, durationMs: number, app?: VirtualApp) {
    const { nowMs } = this.group;
    this.group.trace(`FAULT on ${app?.member.id}: ${JSON.stringify(step)}`);
    // A mishap waits for its write.
    const to = step.kind === 'mishap' ? Infinity : nowMs + durationMs + RECOVERY_MS;
    this.log.troubles.push({ ...step, app, from: nowMs, to });
  }

  /** Nothing that a dead app began goes on. */
  private bury(app: VirtualApp) {
    const { calls, runs, tasks, holds } = this.log;
    const { nowMs } = this.group;
    for (const each of [...runs, ...tasks, ...holds])
      if (each.app === app) each.to = Math.min(each.to, nowMs);
    for (const call of calls) if (call.app === app) call.to = Math.min(call.to, nowMs + LATE_MS);
  }

  private async crash(on: number, step) {
    const app = this.apps[on];
    this.trouble({ ...step, op: 'crash' }, step.downMs, app);
    app.kill(step.what);
    this.bury(app);
    await this.group.pass(step.downMs);
    this.boot(on);
  }

  private async deploy({ kind, downMs, isRolling = false, isMove = false }) {
    const { group, log, apps } = this;
    const deploy = { op: 'deploy', downMs, from: group.nowMs, to: Infinity };
    const indexes = Array.from({ length: this.script.workers + 1 }, (_, index) => index);
    const close = async (app) => {
      await group.finish(
        Promise.race([
          app.close(500),
          new Promise((resolve) => group.timeline.after(20_000, resolve)),
        ]),
      );
      app.kill();
      this.bury(app);
    };
    group.trace(`DEPLOY ${JSON.stringify({ kind, downMs, isRolling, isMove })}`);
    log.troubles.push(deploy);
    if (kind !== this.kind || log.kinds.length === 0) log.kinds.push({ kind, deploy });
    this.kind = kind;
    if (!isRolling) {
      for (const app of apps) await close(app);
      if (isMove) await this.backups.move();
      await group.pass(downMs);
    }
    for (const index of indexes) {
      const old = isRolling && apps[index];
      this.boot(index);
      if (old) await group.pass(downMs / 4).then(() => close(old));
    }
    await group.until(() => apps.some((app) => app.isLeader));
    await group.pass(200);
    deploy.to = group.nowMs;
  }

  /** Ends the faults and the pauses, and gives all that is owed its time. */
  private async calmDown() {
    const { group, log, apps } = this;
    this.isCalm = true;
    log.endMs = group.nowMs;
    for (const { member } of apps) member.endMishaps();
    const faults = log.troubles.filter(({ op }) => op !== 'deploy');
    for (const fault of faults) fault.to = Math.min(fault.to, group.nowMs + RECOVERY_MS + LATE_MS);
    await group.until(
      () =>
        [...faults, ...log.calls].every(({ to }) => to <= group.nowMs) ||
        group.nowMs > log.endMs + 300_000,
    );
    for (const name of new Set(log.calls.flatMap((call) => (call.op === 'pause' ? call.name : []))))
      this.perform({ op: 'resume', name }, 0);
    for (const handler of new Set(
      log.calls.flatMap((call) => (call.op === 'hold' ? call.handler : [])),
    ))
      this.perform({ op: 'release', handler }, 0);
    const isBusy = ({ owner, running, waitingTriggers, dueSince, lastRun }) =>
      owner &&
      (lastRun?.outcome === 'postponed' ||
        +running?.scheduledAt <= log.endMs ||
        waitingTriggers.length > 0 ||
        +dueSince <= log.endMs + 2000);
    // A job whose replicas have died twice waits for minutes.
    for (let round = 0; round < 400; round++) {
      await group.pass(round === 0 ? 5000 : 3000);
      log.last = { from: group.nowMs, jobs: await group.finish(apps[0].jobs.list()) };
      if (!log.last.jobs.some(isBusy)) break;
    }
  }
}

/** For the trace, in which a name of 200 control characters is its first. */
function shown(value) {
  return JSON.stringify(value).replace(/(\\u000.)\1+/g, '$1');
}

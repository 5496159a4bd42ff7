/** The guarantees, checked from outside the code under test. */
import { storedHistoryOf } from '../support/records';
import { scheduleOf } from './schedules';
import { EPOCH_MS } from './timeline';

export class Violation extends Error {
  constructor(
    readonly guarantee: string,
    detail: string,
  ) {
    super(`${guarantee}: ${detail}`);
  }
}

export class Checker {
  /** Guarantees 3 to 5 assume that ZooKeeper keeps the jobs' and the members' znodes. */
  jobDataWasLost = false;
  /** Then ticks fall due that nobody could have been there for. */
  clockJumped = false;
  readonly totals = { terms: 0, runs: 0 };
  private violation: Violation | undefined;
  /** Those that have been master, and may still be. */
  private readonly claimants = new Set<any>();
  private lastTerm = 0;
  private readonly tokens = new Map<string, number>();
  private readonly starts = new Map<string, number>();
  private readonly shutdowns = new Map<string, number>();
  private readonly checkpoints = new Map<string, number>();
  private readonly live = new Set<any>();
  private readonly jobs = new Map<string, any>();

  constructor(private readonly world) {}

  follow(id, app, leadership) {
    const claimant = { id, app, leadership };
    let token;
    leadership.on('change', () => {
      if (leadership.token === token) return;
      token = leadership.token;
      if (token === undefined) return;
      this.totals.terms++;
      this.claimants.add(claimant);
      if (token <= this.lastTerm) this.fail('fencing', `term ${token} came after ${this.lastTerm}`);
      this.lastTerm = token;
    });
  }

  get masters() {
    const masters = [];
    for (const claimant of this.claimants) {
      const { app, leadership } = claimant;
      if (!app.isAlive) this.claimants.delete(claimant);
      else if (leadership.isLeader || leadership.isDraining) masters.push(claimant.id);
    }
    return masters;
  }

  /** After every event. */
  readonly check = () => {
    if (this.claimants.size > 1 && this.masters.length > 1)
      this.fail('one master', this.masters.join(' and '));
    if (this.violation) throw this.violation;
  };

  logged(message: string | Error) {
    if (!String(message).includes('on purpose')) this.fail('no errors', String(message));
  }

  /** An operator ended the session before its time, which no runner can foresee. */
  excuseRunsOf(member) {
    this.world.excusedUntil.set(member, this.world.timeline.now + 4000);
    for (const other of this.live) if (other.member === member) other.isExcused = true;
    this.world.extras.excuse(member, 'partitions');
  }

  /** Gives the function to call when the handler returns. */
  started(member, app, run) {
    const { job, shard, attempt, fencingToken } = run;
    const tick = run.scheduledAt.getTime();
    const lock = `${job}/${shard?.index}`;
    const key = `${lock} tick ${tick - EPOCH_MS} attempt ${attempt}`;
    this.world.trace(`${member.id}: starts ${key}, token ${fencingToken}`);
    this.totals.runs++;
    const isExcused = this.world.timeline.now < (this.world.excusedUntil.get(member) ?? 0);

    if (!this.jobDataWasLost) {
      const last = this.tokens.get(lock) ?? 0;
      if (fencingToken <= last && !isExcused)
        this.fail('fencing', `${key} has ${fencingToken} after ${last}`);
      const triggers = this.jobs.get(job)?.triggers.get(tick)?.size ?? 0;
      const count = (this.starts.get(key) ?? 0) + 1;
      const isTick =
        tick % 1000 === 0 && scheduleOf(this.world.scenario, Number(job.at(-1))).has(tick);
      if (count > (isTick ? 1 : triggers)) this.fail('one start per tick', key);
      const spared = this.shutdowns.get(`${lock} ${tick}`) ?? 0;
      if (attempt > this.world.scenario.jobs[job.at(-1)].retries + 1 + spared)
        this.fail('one start per tick', key);
      this.starts.set(key, count);
      for (const other of this.live) {
        const isSibling = other.tick === tick && other.run.shard?.index !== shard?.index;
        // A paused process cannot abort anything; that is what the token is for.
        const isHarmless = other.run.signal.aborted || !other.app.isAlive || other.app.isPaused;
        if (other.run.job !== job || isSibling || isHarmless || other.isExcused || isExcused)
          continue;
        if (other.wasSuspended) continue;
        this.fail('no overlap', `${key} began during ${other.key}`);
      }
    }
    this.tokens.set(lock, Math.max(fencingToken, this.tokens.get(lock) ?? 0));
    const entry = { member, app, run, tick, key, isExcused };
    this.live.add(entry);
    this.jobOf(job).startedAtMs = this.world.timeline.now;
    this.jobOf(job).started.add(tick);
    return () => {
      this.live.delete(entry);
      if (!/shutting down/.test(run.signal.reason?.message)) return;
      this.shutdowns.set(`${lock} ${tick}`, (this.shutdowns.get(`${lock} ${tick}`) ?? 0) + 1);
    };
  }

  /** Stores the attempt's number, which no later attempt may be without. */
  checkpointing({ job, shard, scheduledAt, attempt, lastCheckpoint = 0, checkpoint }) {
    const key = `${job}/${shard?.index} ${+scheduledAt}`;
    const isLost = attempt > 1 && lastCheckpoint < (this.checkpoints.get(key) ?? 0);
    if (isLost && !this.jobDataWasLost) this.fail('checkpoints last', key);
    checkpoint(attempt).then(
      () => this.checkpoints.set(key, attempt),
      () => {},
    );
  }

  /** Its timers stood still, so after waking it is a frozen handler until the next one fires. */
  suspended(member) {
    for (const other of this.live) if (other.member === member) other.wasSuspended = true;
    this.world.extras.suspended(member);
  }

  /** Every write that the server applied. */
  stored({ op, path, data }) {
    const name = /\/(?:jobs|schedules)\/(job\d)$/.exec(path)?.[1];
    if (op === 'delete' || !data || !name) return;
    const record = JSON.parse(data);
    const job = this.jobOf(name);
    job.firstThrough ??= record.through;
    job.record = record;
    for (const { id, at } of record.requests ?? [])
      job.triggers.set(at, (job.triggers.get(at) ?? new Set()).add(id));
    // One write adds a few entries at most.
    for (const entry of storedHistoryOf(record).slice(0, 6)) {
      if (entry.trigger === undefined) job.entries.set(`${entry.tick} ${entry.outcome}`, entry);
    }
  }

  /** What is still amiss, now that the faults are over. */
  unrecovered(): [guarantee: string, detail: string] | undefined {
    const { jobs, calmFromMs } = this.world.scenario;
    if (this.masters.length !== 1) return ['a master emerges', `there are ${this.masters.length}`];
    const isBehind = ({ startedAtMs = 0, record = undefined as any }) =>
      startedAtMs < calmFromMs + 2000 || !(record?.history[0]?.tick > EPOCH_MS + calmFromMs);
    const behind = jobs.findIndex((_, index) => isBehind(this.jobOf(`job${index}`)));
    return behind < 0
      ? this.world.extras.unrecovered()
      : ['jobs carry on', `job${behind} has not caught up`];
  }

  checkEnd() {
    const { scenario } = this.world;
    const problem = this.unrecovered();
    if (problem) this.fail(...problem);
    for (const [index, { missed }] of scenario.jobs.entries()) {
      const name = `job${index}`;
      const { firstThrough, record, entries, started } = this.jobOf(name);
      if (this.jobDataWasLost || !record) continue;

      const all = [...entries.values()];
      const first = Math.max(Math.floor(firstThrough / 1000) * 1000 + 1000, EPOCH_MS - 5000);
      for (let tick = first; tick <= EPOCH_MS + scenario.calmFromMs; tick += 1000) {
        if (!scheduleOf(scenario, index).has(tick)) continue;
        const outcomes = all
          .filter((entry) => entry.tick <= tick && tick <= (entry.lastTick ?? entry.tick))
          .map(({ outcome, error }) => (error === 'paused' ? 'paused' : outcome));
        const ran = outcomes.includes('succeeded');
        const isOwed = missed === 'all' && !this.clockJumped && !started.has(tick);
        const isExplained =
          outcomes.includes('interrupted') ||
          outcomes.includes('paused') ||
          outcomes.includes('cancelled') ||
          record.shards;
        if (outcomes.length === 0 || (ran && !started.has(tick)) || (isOwed && !isExplained)) {
          this.fail(
            'no silent loss',
            `${name} tick ${tick - EPOCH_MS} is recorded as [${outcomes.join()}]`,
          );
        }
      }
    }
    this.check();
  }

  private jobOf(name: string) {
    if (!this.jobs.has(name))
      this.jobs.set(name, { entries: new Map(), triggers: new Map(), started: new Set() });
    return this.jobs.get(name);
  }

  fail(guarantee: string, detail: string) {
    this.violation ??= new Violation(
      guarantee,
      `${detail}, at ${this.world.timeline.now.toFixed(1)} ms`,
    );
  }
}

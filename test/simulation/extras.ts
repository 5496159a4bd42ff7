/** Tasks, locks, a schedule that comes and goes, and cancelling, beside a history's jobs. */
import { Member } from './member';
import { EPOCH_MS } from './timeline';

const TASK = 'task';
const FLEETING = 'fleeting';
/** A task takes this long to return after its abort. */
const LINGER_MS = 150;

const kindOf = ({ count }) => (count ? 'partitions' : 'locks');

/** Its signal keeps the first reason, which on waking from a freeze may be a shutdown. */
function hasLostClaim({ member, signal }): boolean {
  const isItsLostClaim = ({ isLost, work }) => isLost && work?.subject.signal === signal;
  return (
    /cut off|expired/.test(signal.reason?.message) || member.replica.claims.all.some(isItsLostClaim)
  );
}

export class Extras {
  /** In half of the histories, since they double the time of one. */
  readonly isOn: boolean;
  /** The partitions that run, and the holders of the lock. */
  private readonly holders = new Set<any>();
  private readonly tokens = new Map<string, number>();
  private readonly fleetingStarts = new Set<string>();
  private readonly excusedUntil = new Map<string, number>();
  private lockedAtMs = 0;
  /** Until when a call that stores the fleeting schedule may yet take effect. */
  private storingUntilMs = 0;
  private storing = 0;
  private removedAtZxid = Infinity;

  constructor(private readonly world) {
    this.isOn = world.scenario.noise % 4 < 2 && world.scenario.replicas.length <= 10;
  }

  /** Call before the replica opens. */
  equip(member, app, replica, extraPartitions: number) {
    if (!this.isOn) return;
    const { library, scenario } = this.world;
    const partitions = 1 + (scenario.noise % 3) + extraPartitions;
    replica.tasks.add({ name: TASK, partitions, handler: (run) => this.consume(member, app, run) });
    replica.jobs.stored.handle(
      library.defineHandler('', { name: FLEETING }, (run) => this.fleet(run)),
    );
    void this.contend(member, app, replica);
  }

  /** The follower dies under a visitor's lock, for which the fault's target then waits. */
  visit(fault) {
    const { timeline, ensemble } = this.world;
    const visitor = new Member(this.world, 'visitor', { leaseMs: 2000, drift: -9, skewMs: 0 });
    const take = (member, work) => {
      const { app, replica } = member;
      const hold = async ({ signal, fencingToken }) => {
        const leave = this.enter({ member, app, signal, fencingToken, what: "the visitor's lock" });
        await work(signal);
        leave();
      };
      app?.deliver(() => void replica.locks.withLock({ name: 'visit' }, hold).catch(() => {}));
    };
    const holdOn = (signal) => {
      // A lock that came late would put the death after the end of the faults.
      if (timeline.now > fault.atMs + 500) return undefined;
      timeline.after(fault.heldMs, () => {
        this.world.trace(`FAULT: ${JSON.stringify(fault)}`);
        ensemble.killFollower(fault.durationMs);
        take(this.world.targetOf(fault), () => {});
      });
      return new Promise((resolve) => signal.addEventListener('abort', resolve));
    };
    timeline.at(fault.atMs - fault.idleMs, () => {
      const { replica } = visitor.create({ servers: [{ host: 'sim', port: 1 }] });
      replica.open();
      // The app's own connection is to be idle too, and is opened only by a request.
      replica.records.client.stat('/').catch(() => {});
    });
    timeline.at(fault.atMs, () => take(visitor, holdOn));
  }

  /** An operator's request, which comes with a fault. */
  operate(replica, choice: number, job: string): Promise<unknown> | undefined {
    const { library, timeline, ensemble } = this.world;
    if (!this.isOn) return undefined;
    if (choice % 5 === 0) return library.cancelJob(replica, job);
    if (choice % 5 < 3) {
      this.storing++;
      this.removedAtZxid = Infinity;
      const options = { handler: FLEETING, everyMs: 1000, data: 'x'.repeat(choice % 250) };
      const stored = replica.schedules.store(library.defineSchedule(FLEETING, options));
      return stored
        .then(
          () => (this.storingUntilMs = timeline.now),
          () => (this.storingUntilMs = Infinity),
        )
        .finally(() => this.storing--);
    }
    const askedAtMs = timeline.now;
    return library.unscheduleJob(replica, FLEETING).then(() => {
      if (this.storing === 0 && this.storingUntilMs < askedAtMs) this.removedAtZxid = ensemble.zxid;
    });
  }

  /** What is still amiss, now that the faults are over. */
  unrecovered(): [string, string] | undefined {
    if (!this.isOn) return undefined;
    const running = [...this.holders].filter(
      ({ count, app, signal }) => count && app.isAlive && !signal.aborted,
    );
    if (running.length === 0 || running.length < running[0].count)
      return ['every partition runs', `${running.length} do`];
    if (this.lockedAtMs < this.world.scenario.calmFromMs + 2000)
      return ['locks carry on', 'nobody gets the lock'];
    return undefined;
  }

  /** What it holds is a frozen holder until it has noticed. */
  suspended(member) {
    for (const holder of this.holders) if (holder.member === member) holder.isExcused = true;
  }

  /** An operator has ended the session that has these. */
  excuse(member, kind: 'locks' | 'partitions') {
    this.excusedUntil.set(`${member.id} ${kind}`, this.world.timeline.now + 4000);
    for (const holder of this.holders)
      if (holder.member === member && kindOf(holder) === kind) holder.isExcused = true;
  }

  private async consume(member, app, { partition, signal, fencingToken }) {
    const { timeline, scenario } = this.world;
    const leave = this.enter({
      member,
      app,
      signal,
      fencingToken,
      what: `partition ${partition.index}`,
      count: partition.count,
    });
    const fails = timeline.now < scenario.calmFromMs - 2000 && timeline.random() < 0.1;
    await new Promise((resolve) => {
      if (fails) app.clock.after(300, resolve);
      signal.addEventListener('abort', () => app.clock.after(LINGER_MS, resolve));
    });
    leave();
    if (fails) throw new Error('on purpose');
  }

  private async contend(member, app, replica) {
    const pause = (ms) => new Promise((resolve) => app.clock.after(ms, resolve));
    const work = async ({ signal, fencingToken }) => {
      const leave = this.enter({ member, app, signal, fencingToken, what: 'the lock' });
      this.lockedAtMs = this.world.timeline.now;
      await pause(300);
      leave();
    };
    for (let turn = 0; !replica.closedSignal.aborted; turn++) {
      await pause(500);
      await replica.locks
        .withLock({ name: 'lock', waitMs: turn % 3 ? undefined : 200 }, work)
        .catch(() => {});
    }
  }

  private enter(holder) {
    const { checker, timeline } = this.world;
    const { member, what, fencingToken, count } = holder;
    this.world.trace(`${member.id}: takes ${what}, token ${fencingToken}`);
    holder.isExcused =
      timeline.now < (this.excusedUntil.get(`${member.id} ${kindOf(holder)}`) ?? 0);
    if (!checker.jobDataWasLost && !holder.isExcused) {
      if (fencingToken < (this.tokens.get(what) ?? 0))
        checker.fail('fencing', `${what} has ${fencingToken}`);
      for (const other of this.holders) {
        // A claim that is given up freely stands until its work has returned.
        const isLost = other.signal.aborted && hasLostClaim(other);
        if (isLost || !other.app.isAlive || other.app.isPaused || other.isExcused) continue;
        if (other.what === what)
          checker.fail(count ? 'one runner for a partition' : 'one holder of a lock', what);
        if (count && other.count && other.count !== count)
          checker.fail('one count of partitions', what);
      }
    }
    this.tokens.set(what, Math.max(fencingToken, this.tokens.get(what) ?? 0));
    this.holders.add(holder);
    return () => this.holders.delete(holder);
  }

  private fleet({ scheduledAt, fencingToken, data }) {
    const { checker } = this.world;
    const key = `${FLEETING} ${scheduledAt - EPOCH_MS}`;
    this.world.trace(`starts ${key}, token ${fencingToken}`);
    if (checker.jobDataWasLost) return;
    if (fencingToken > this.removedAtZxid) checker.fail('no tick after unschedule', key);
    if (this.fleetingStarts.has(key)) checker.fail('one start per tick', key);
    if (typeof data !== 'string') checker.fail('data arrives', key);
    this.fleetingStarts.add(key);
  }
}

/** Plays one scenario: boots the replicas, injects the faults, and lets things calm down. */
import { Checker } from './checker';
import { Ensemble } from './ensemble';
import { Extras } from './extras';
import { suffer } from './faults';
import { Member, ROOT_PATH } from './member';
import { SESSION_TIMEOUT_MS } from './scenario';
import { isStored } from './schedules';
import { Timeline } from './timeline';

/** A session's expiry, a lease, a retry's wait, and a few ticks. */
const CALM_MS = SESSION_TIMEOUT_MS + 8000;

export class World {
  readonly timeline;
  readonly ensemble;
  readonly checker = new Checker(this);
  readonly extras: Extras;
  readonly members: Member[];
  readonly scenario;
  readonly excusedUntil = new Map();
  /** The one kind of clock fault that each host may have: suspended and set back, both clocks lie. */
  private readonly clockFaults = new Map();
  /** The longest wait that a job has logged, after its replicas died twice in a row. */
  private heldMs = 0;
  /** The member that has lost a connection for good. The jobs have to carry on without it. */
  private severed: Member | undefined;
  private readonly pausedJobs = new Set<string>();

  constructor(
    readonly library,
    scenario,
    private readonly print?: (line: string) => void,
  ) {
    const calmFromMs = Math.max(
      ...scenario.faults.map(
        ({ atMs, durationMs = 0, thenCutMs = 0, heldMs = 0 }) =>
          atMs + durationMs + thenCutMs + heldMs,
      ),
    );
    this.scenario = { ...scenario, calmFromMs };
    this.extras = new Extras(this);
    this.timeline = new Timeline(scenario.noise);
    this.ensemble = new Ensemble(this.timeline);
    this.ensemble.onWrite = (write) => this.checker.stored(write);
    this.ensemble.onHarm = (detail) => this.checker.fail('a good guest', detail);
    // A deleted lease takes with it how long its holder counts, so then all must count alike.
    const losesLease = scenario.faults.some(
      ({ kind, path }) => kind === 'delete' && /^(\/lease)?$/.test(path),
    );
    this.members = scenario.replicas.map(
      (traits, index) =>
        new Member(this, `r${index}`, losesLease ? { ...traits, leaseMs: 2000 } : traits),
    );
  }

  trace(line: string) {
    this.heldMs = Math.max(
      this.heldMs,
      1000 * Number(/waits (\d+) s: the replicas/.exec(line)?.[1] ?? 0),
    );
    this.print?.(`${this.timeline.now.toFixed(1).padStart(9)} ${line}`);
  }

  async play() {
    const { timeline, scenario, checker } = this;
    for (const [index, member] of this.members.entries()) {
      timeline.at(scenario.replicas[index].startMs, () => member.boot());
    }
    for (const fault of scenario.faults) {
      if (fault.kind === 'follower') this.extras.visit(fault);
      else if (fault.kind !== 'sever') timeline.at(fault.atMs, () => this.inject(fault));
    }
    // Faults that wait for a step or a write come a little after their time, and runs go on.
    const longestMs = Math.max(...scenario.jobs.map(({ workMs }) => workMs), 2000);
    timeline.at(scenario.calmFromMs + 1000, () => {
      for (const member of this.members) member.endMishaps();
    });
    const limitMs = scenario.calmFromMs + longestMs + CALM_MS;
    for (let endMs = scenario.calmFromMs + 3000; endMs <= limitMs + this.heldMs; endMs += 500) {
      await timeline.runUntil(endMs, checker.check);
      if (!checker.unrecovered()) break;
    }
    checker.checkEnd();
    return checker.totals;
  }

  /** Is told of each run as it starts. */
  runs(member: Member, workMs: number) {
    const { timeline, scenario } = this;
    const fault = scenario.faults.find(({ kind }) => kind === 'sever');
    const isDue = fault?.atMs <= timeline.now && timeline.now < fault.atMs + fault.durationMs / 2;
    if (!isDue || this.severed) return;
    this.severed = member;
    timeline.after((Math.min(workMs, fault.durationMs / 2) * fault.percentOfRun) / 100, () => {
      this.trace(`FAULT on ${member.id}: ${JSON.stringify(fault)}`);
      suffer(this, member, { kind: 'cut', connection: fault.connection, durationMs: 1e9 });
    });
  }

  targetOf({ target }): Member {
    const { members, checker } = this;
    return (
      members.find(({ id }) => target === 'master' && checker.masters.includes(id)) ??
      members[(Number(target) || 0) % members.length]
    );
  }

  private inject(fault) {
    const { timeline, ensemble, checker, members } = this;
    const { kind, durationMs, what } = fault;
    const member = this.targetOf(fault);
    const { app, keeper, replica, host } = member;
    if (!app?.isAlive) return;
    this.trace(`FAULT on ${member.id}: ${JSON.stringify(fault)}`);
    const later = (action) => timeline.after(durationMs, action);
    const inApp = (action) => app.deliver(() => void action()?.catch(() => {}));
    const job = `job${fault.atMs % this.scenario.jobs.length}`;

    // A request to the next replica, at the moment of the fault.
    const next = members[(members.indexOf(member) + (fault.atMs % 2)) % members.length];
    next.app?.deliver(
      () => void this.extras.operate(next.replica, fault.atMs, job)?.catch(() => {}),
    );

    switch (kind) {
      case 'crash':
        if (what !== 'keeper') member.killApp();
        if (what !== 'app') member.killKeeper();
        if (what !== 'keeper') later(() => member.boot());
        return;
      case 'suspend':
        if (this.clockFaults.has(member)) return;
        this.clockFaults.set(member, kind);
        host.suspend(durationMs);
        app.pause(durationMs);
        keeper.pause(durationMs);
        return checker.suspended(member);
      case 'jump':
        if (this.clockFaults.get(member) === 'suspend') return;
        this.clockFaults.set(member, kind);
        checker.clockJumped = true;
        host.wallOffsetMs += fault.byMs;
        return later(() => (host.wallOffsetMs -= fault.byMs));
      case 'delete':
        checker.jobDataWasLost ||= /^(\/members|\/jobs)?$/.test(fault.path);
        return ensemble.deleteAll(ROOT_PATH + fault.path);
      case 'step-down':
        member.drainMs = durationMs;
        return inApp(() => replica.leadership.stepDown('simulated'));
      case 'leave':
        inApp(() => replica.leadership.leave('simulated'));
        return later(() => inApp(() => replica.leadership.join()));
      case 'redeploy':
        return inApp(async () => {
          await replica.close(1000);
          if (!app.isAlive) return;
          member.killApp();
          timeline.at(fault.atMs + durationMs, () => member.boot());
        });
      case 'trigger':
        return inApp(() =>
          this.library.triggerJob(replica, job, fault.atMs % 2 ? { data: '1' } : {}),
        );
      case 'pause-job':
        inApp(() => this.library.setPaused(replica, job, true));
        if (!this.pausedJobs.has(job)) later(() => this.keepResumed(job));
        return this.pausedJobs.add(job);
      default:
        if (kind === 'expire' && fault.connection !== 'app') checker.excuseRunsOf(member);
        if (kind === 'expire' && fault.connection !== 'keeper') this.extras.excuse(member, 'locks');
        return suffer(this, member, fault);
    }
  }

  /** Either request may be delayed or fail, so the operator looks again until the end. */
  private keepResumed(job: string) {
    const parent = isStored(this.scenario, Number(job.at(-1))) ? 'schedules' : 'jobs';
    const data = this.ensemble.read('get', `${ROOT_PATH}/${parent}/${job}`)?.data;
    const { app, replica } =
      this.members.find((member) => member.app?.isAlive && member !== this.severed) ?? {};
    if (data && JSON.parse(data).paused)
      app?.deliver(() => void this.library.setPaused(replica, job, false).catch(() => {}));
    this.timeline.after(500, () => this.keepResumed(job));
  }
}

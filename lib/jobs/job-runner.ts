import { EventEmitter } from 'node:events';
import type { MemberContext } from '../claims/member-context';
import { CommandFollower } from '../group/commands';
import { keyOf } from '../group/placement';
import { InvalidRequestError, LimitError } from '../support/call-errors';
import type { Cancel } from '../support/clock';
import { Roster } from '../support/roster';
import { SerialLoop } from '../support/serial-loop';
import { listed, quoted } from '../support/text';
import { nodeName } from '../zookeeper/node-name';
import type { JobContext, RunHandle, RunInterceptor } from './context';
import { type Job, MAX_JOBS } from './job';
import type { JobEvent } from './job.types';
import { DeclaredJobLoop } from './loop/declared-job-loop';
import { BROKEN_CLOCK_MS } from './record/plan';
import type { JobRecord } from './record/records';
import { logEvent } from './run/job-log';
import { StoredJobs } from './stored/stored-jobs';
import { Agenda } from './time/agenda';
import { type JobClock, JobTime, type TimeOf } from './time/job-time';

/** The jobs of one replica. A change wakes only the loops that it concerns. */
export class JobRunner extends EventEmitter<{ event: [JobEvent]; 'record added': [] }> {
  readonly interceptors: RunInterceptor[] = [];
  private readonly loops = new Map<string, DeclaredJobLoop>();
  /** The loop behind each key that this replica announces. */
  private readonly byKey = new Map<string, DeclaredJobLoop>();
  readonly stored: StoredJobs;
  private readonly context: JobContext;
  readonly timeOf: TimeOf;
  private readonly commands: CommandFollower;
  private stopWatchingTime: Cancel | undefined;
  private isStopped = false;

  constructor(member: MemberContext, jobClock?: JobClock) {
    super();
    const { link, records, leadership, view, clock, layout, log, onError } = member;
    const { client, runClient, pacer } = records;
    const agenda = new Agenda(clock);
    const time = new JobTime(clock);
    this.timeOf = jobClock?.nowMs ?? (() => time.nowMs());
    this.context = {
      ...member,
      client,
      runClient,
      isWorking: () => member.isWorking() && !records.isCutOff,
      time,
      timeOf: this.timeOf,
      waitOf: jobClock?.waitMs ?? ((_, ms): number => ms),
      agenda,
      interceptors: this.interceptors,
      liveRuns: new Roster(),
      loopOf: (step, owner) =>
        new SerialLoop(agenda, step, onError, (begin) =>
          pacer.enqueue(owner?.isUrgent === false ? 'background' : 'due', begin),
        ),
      recordAdded: () => this.emit('record added'),
      emit: (event) => {
        logEvent(log, event);
        this.emit('event', event);
      },
    };
    const isConcerned = (): boolean =>
      this.loops.size + this.context.liveRuns.size > 0 || this.stored.catalog.isOpen;
    this.commands = new CommandFollower(client, layout, clock, isConcerned, ({ names }) =>
      this.reload(names),
    );
    member.closed.addEventListener('abort', () => this.commands.loop.stop());
    this.stored = new StoredJobs(this.context, this.commands);
    leadership.on('change', () => this.wake('all'));
    records.on('cut off', () => {
      // The commands of the last seconds have not come through.
      for (const run of this.context.liveRuns) run.reload();
      this.wake('all');
    });
    view.on('change', (keys) => this.wake(keys));
    let { session } = link.view;
    link.on('change', () => {
      // If this member's node was gone, the jobs' may be too.
      if (session !== link.view.session) {
        this.reload();
        this.stored.follow();
      }
      ({ session } = link.view);
    });
  }

  get jobs(): Job[] {
    return [...this.loops.values()].map(({ job }) => job);
  }

  /** Tells the group which jobs this replica can run. */
  keys(isWithdrawn: boolean): string[] {
    return isWithdrawn
      ? this.jobs.map(({ name }) => keyOf(name, 'disabled'))
      : [...this.stored.keys, ...this.byKey.keys()];
  }

  announces(key: string): boolean {
    return this.byKey.has(key) || this.stored.keys.has(key);
  }

  /** Whether this replica declares jobs or handlers. */
  get hasWork(): boolean {
    return this.loops.size > 0 || this.stored.hasHandlers;
  }

  /** A job that is declared here. */
  find(name: string): Job | undefined {
    return this.loops.get(name)?.job;
  }

  /** Whether this replica could run the declared job, or else the schedules of that handler. */
  canRun({ name, handler }: { name: string; handler?: string }): boolean {
    return (
      (handler === undefined ? this.find(name) : this.stored.handlerOf(handler))?.enabled === true
    );
  }

  /** Whether this replica has called the handler under that claim. */
  hasStarted(claimId: string): boolean {
    return this.context.claims.all.some(({ id, work }) => id === claimId && work);
  }

  /** Its attempts on this replica. */
  runsOf(name: string): RunHandle[] {
    return [...this.context.liveRuns].filter(({ job }) => job.name === name);
  }

  /** The record of a job, for when ZooKeeper has none yet. */
  firstRecord(name: string): JobRecord | undefined {
    return this.loops.get(name)?.firstRecord;
  }

  add(job: Job): void {
    if (this.isStopped) {
      this.context.log.warn(`Job ${quoted(job.name)} will not run here: the app is shutting down.`);
    }
    if (this.find(job.name)) {
      throw new InvalidRequestError('name', `A job named ${quoted(job.name)} exists already.`);
    }
    if (this.loops.size >= MAX_JOBS) {
      throw new LimitError(
        `Job ${quoted(job.name)} is one too many: the limit is ${MAX_JOBS} jobs.`,
      );
    }
    const loop = new DeclaredJobLoop(this.context, job);
    this.loops.set(job.name, loop);
    this.announce(loop, true);
    if (!this.context.isWorking()) return;
    this.commands.loop.wake();
    loop.loop.wake();
  }

  update(job: Job): void {
    const loop = this.loops.get(job.name);
    if (!loop) return;
    this.announce(loop, false);
    loop.update(job);
    this.announce(loop, true);
  }

  /** A run under way finishes. */
  remove(name: string): void {
    const loop = this.loops.get(name);
    if (!loop) return;
    loop.stop();
    this.loops.delete(name);
    this.announce(loop, false);
  }

  /** Has these jobs, or every job, read the record again. */
  reload(names?: readonly string[]): void {
    const named = new Set(names);
    for (const name of names ?? this.loops.keys()) this.loops.get(name)?.reload();
    this.stored.reload(names?.map(nodeName));
    for (const run of this.context.liveRuns) if (!names || named.has(run.job.name)) run.reload();
  }

  /** Has the job look at the time, and resolves once it has nothing left to do. */
  async settle(name: string): Promise<void> {
    const { stored, context } = this;
    const mayBeStored = stored.catalog.isOpen && !this.loops.has(name);
    await (mayBeStored ? stored.catalog : this.commands).catchUp();
    const loop =
      mayBeStored && context.isWorking() ? stored.loopOf(nodeName(name)) : this.loops.get(name);
    loop?.loop.wake();
    await loop?.idle();
  }

  start(): void {
    this.stopWatchingTime ??= this.context.time.onJump((byMs) => {
      // The times in the lines may have been worked out on a clock that was wrong.
      if (Math.abs(byMs) > BROKEN_CLOCK_MS / 2) this.stored.reload();
      this.wake('all');
    });
    this.commands.loop.wake();
    this.stored.start();
    this.wake('all');
  }

  /** Starts nothing new. Resolves once the next owner can know which ticks have waited. */
  stop(): Promise<void> {
    this.isStopped = true;
    this.stopWatchingTime?.();
    for (const loop of this.loops.values()) loop.stop();
    return this.stored.stop();
  }

  /** Call at the end of a shutdown. */
  warnOfUnregistered(): void {
    const unheard = [...this.loops.values()].filter((loop) => loop.hasUnregisteredTick);
    if (unheard.length === 0) return;
    const names = listed(unheard.map(({ job }) => job.name));
    this.context.log.warn(
      `Shutting down before ZooKeeper has heard of the ticks that are due for ${names}.`,
    );
  }

  private announce(loop: DeclaredJobLoop, isOn: boolean): void {
    const { name, key, enabled, shards } = loop.job;
    const keys = [enabled ? key : keyOf(name, 'disabled')];
    if (enabled && shards !== undefined) keys.push(keyOf(name, `${shards} shards`));
    for (const each of keys) {
      if (isOn) this.byKey.set(each, loop);
      else this.byKey.delete(each);
    }
    this.context.keysChanged();
  }

  private wake(keys: string[] | 'all'): void {
    const loops = keys === 'all' ? this.loops.values() : keys.map((key) => this.byKey.get(key));
    for (const each of loops) each?.loop.wake();
    if (keys === 'all' || keys.some((key) => this.stored.keys.has(key))) this.stored.follow();
  }
}

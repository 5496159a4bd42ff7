import { EventEmitter } from 'node:events';
import type { MemberContext } from '../claims/member-context';
import { CommandFollower } from '../group/commands';
import { keyOf, shardsKeyOf } from '../group/placement';
import { InvalidRequestError, LimitError } from '../support/call-errors';
import type { Cancel } from '../support/clock';
import { Roster } from '../support/roster';
import { SerialLoop } from '../support/serial-loop';
import { listed, quoted } from '../support/text';
import { nodeName } from '../zookeeper/node-name';
import type { JobContext, RunHandle, RunInterceptor } from './context';
import { DeclaredJob } from './declared-job';
import type { Job } from './job';
import type { JobEvent } from './job.types';
import { BROKEN_CLOCK_MS, MAX_JOBS } from './limits';
import { logEvent } from './run/job-log';
import { Overruns } from './run/overruns';
import type { JobRecord } from './state/record';
import { Scheduler } from './stored/scheduler';
import { HostJobClock, type JobClock } from './time/job-time';

/** The jobs of one replica. A change wakes only the jobs that it concerns. */
export class JobRunner extends EventEmitter<{ event: [JobEvent]; 'record added': [] }> {
  readonly interceptors: RunInterceptor[] = [];
  private readonly declared = new Map<string, DeclaredJob>();
  /** The job behind each key that this replica announces. */
  private readonly byKey = new Map<string, DeclaredJob>();
  readonly stored: Scheduler;
  private readonly context: JobContext;
  readonly time: JobClock;
  private readonly commands: CommandFollower;
  private stopWatchingTime: Cancel | undefined;
  private isStopped = false;

  constructor(member: MemberContext, jobClock?: JobClock) {
    super();
    const { link, records, leadership, view, clock, layout, log, onError } = member;
    const { client, runClient, pacer } = records;
    const hostTime = new HostJobClock(clock);
    this.time = jobClock ?? hostTime;
    this.context = {
      ...member,
      client,
      runClient,
      isWorking: () => member.isWorking() && !records.isCutOff,
      hostTime,
      time: this.time,
      overruns: new Overruns(clock, log),
      interceptors: this.interceptors,
      liveRuns: new Roster(),
      loopOf: (step, laneOf) =>
        new SerialLoop(clock, step, onError, (begin) => pacer.enqueue(laneOf?.() ?? 'due', begin)),
      recordAdded: () => this.emit('record added'),
      emit: (event) => {
        logEvent(log, event);
        this.emit('event', event);
      },
    };
    const isConcerned = (): boolean =>
      this.declared.size + this.context.liveRuns.size > 0 || this.stored.catalog.isOpen;
    this.commands = new CommandFollower(client, layout, clock, isConcerned, ({ names }) =>
      this.reload(names),
    );
    member.closed.addEventListener('abort', () => this.commands.loop.stop());
    this.stored = new Scheduler(this.context, this.commands);
    leadership.on('change', () => this.wake('all'));
    records.on('cut off', () => {
      // The commands of the last seconds have not come through.
      for (const run of this.context.liveRuns) run.reload();
      this.wake('all');
    });
    view.on('change', (keys) => this.wake(keys));
    let { session } = link.view;
    link.on('change', () => {
      // A new session means that this member's znode was gone, so the jobs' znodes may be gone too.
      if (session !== link.view.session) {
        this.reload();
        this.stored.follow();
      }
      ({ session } = link.view);
    });
  }

  get jobs(): Job[] {
    return [...this.declared.values()].map(({ job }) => job);
  }

  /** The keys by which this replica tells the group which jobs it can run. */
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
    return this.declared.size > 0 || this.stored.hasHandlers;
  }

  /** A job that is declared here. */
  find(name: string): Job | undefined {
    return this.declared.get(name)?.job;
  }

  /**
   * Whether this replica could run the declared job `name`, or the schedules of `handler` if a
   * handler is given.
   */
  canRun({ name, handler }: { name: string; handler?: string }): boolean {
    return handler === undefined
      ? this.find(name)?.enabled === true
      : this.stored.handlerOf(handler) !== undefined;
  }

  /** Whether this replica has called the handler under that claim. */
  hasStarted(claimId: string): boolean {
    return this.context.claims.all.some(({ id, work }) => id === claimId && work);
  }

  /** The job's attempts that are under way on this replica. */
  runsOf(name: string): RunHandle[] {
    return [...this.context.liveRuns].filter(({ job }) => job.name === name);
  }

  /** The record of a job, for when ZooKeeper has none yet. */
  firstRecord(name: string): JobRecord | undefined {
    return this.declared.get(name)?.firstRecord;
  }

  add(job: Job): void {
    if (this.isStopped) {
      this.context.log.warn(`Job ${quoted(job.name)} will not run here: the app is shutting down.`);
    }
    if (this.find(job.name)) {
      throw new InvalidRequestError('name', `A job named ${quoted(job.name)} exists already.`);
    }
    if (this.declared.size >= MAX_JOBS) {
      throw new LimitError(
        `Job ${quoted(job.name)} is one too many: the limit is ${MAX_JOBS} jobs.`,
      );
    }
    const declared = new DeclaredJob(this.context, job);
    this.declared.set(job.name, declared);
    this.announce(declared, true);
    if (!this.context.isWorking()) return;
    this.commands.loop.wake();
    declared.wake();
  }

  update(job: Job): void {
    const declared = this.declared.get(job.name);
    if (!declared) return;
    this.announce(declared, false);
    declared.update(job);
    this.announce(declared, true);
  }

  /** Takes the job off this replica. A run under way finishes. */
  remove(name: string): void {
    const declared = this.declared.get(name);
    if (!declared) return;
    declared.stop();
    this.declared.delete(name);
    this.announce(declared, false);
  }

  /** Makes the named jobs read their records again, or all jobs if there are no names. */
  reload(names?: readonly string[]): void {
    const named = new Set(names);
    for (const name of names ?? this.declared.keys()) this.declared.get(name)?.reload();
    this.stored.reload(names?.map(nodeName));
    for (const run of this.context.liveRuns) if (!names || named.has(run.job.name)) run.reload();
  }

  /**
   * Wakes the job so that it checks what is due, and resolves once the job has nothing left to do.
   */
  async settle(name: string): Promise<void> {
    const { stored, context } = this;
    const mayBeStored = stored.catalog.isOpen && !this.declared.has(name);
    await (mayBeStored ? stored.catalog : this.commands).catchUp();
    const source =
      mayBeStored && context.isWorking() ? stored.jobOf(nodeName(name)) : this.declared.get(name);
    source?.wake();
    await source?.idle();
  }

  start(): void {
    this.stopWatchingTime ??= this.context.hostTime.onJump((jumpMs) => {
      // The times in the queues may have been worked out on a clock that was wrong.
      if (jumpMs > BROKEN_CLOCK_MS / 2) this.stored.reload();
      this.wake('all');
    });
    this.commands.loop.wake();
    this.stored.start();
    this.wake('all');
  }

  /** Starts nothing new. */
  stop(): void {
    this.isStopped = true;
    this.stopWatchingTime?.();
    for (const declared of this.declared.values()) declared.stop();
    this.stored.stop();
  }

  /** Call at the end of a shutdown. */
  warnOfUnregistered(): void {
    const unheard = [...this.declared.values()].filter((declared) => declared.hasUnregisteredTick);
    if (unheard.length === 0) return;
    const names = listed(unheard.map(({ job }) => job.name));
    this.context.log.warn(
      `Shutting down before ZooKeeper has heard of the ticks that are due for ${names}.`,
    );
  }

  private announce(declared: DeclaredJob, isOn: boolean): void {
    const { name, key, enabled, shards } = declared.job;
    const keys = [enabled ? key : keyOf(name, 'disabled')];
    if (enabled && shards !== undefined) keys.push(shardsKeyOf(name, shards));
    for (const each of keys) {
      if (isOn) this.byKey.set(each, declared);
      else this.byKey.delete(each);
    }
    this.context.keysChanged();
  }

  private wake(keys: string[] | 'all'): void {
    const jobs = keys === 'all' ? this.declared.values() : keys.map((key) => this.byKey.get(key));
    for (const each of jobs) each?.wake();
    if (keys === 'all' || keys.some((key) => this.stored.keys.has(key))) this.stored.follow();
  }
}

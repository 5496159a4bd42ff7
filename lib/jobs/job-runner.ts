import { EventEmitter } from 'node:events';
import type { MemberContext } from '../claims/member-context';
import { keyOf } from '../group/placement';
import type { Cancel } from '../support/clock';
import { SerialLoop } from '../support/serial-loop';
import { listed, quoted } from '../support/text';
import { Sweeper } from './admin/prune';
import type { JobContext, RunInterceptor } from './context';
import { type Job, MAX_JOBS } from './job';
import type { JobEvent } from './job.types';
import { DeclaredJobLoop } from './loop/declared-job-loop';
import type { JobRecord } from './record/records';
import { logEvent } from './run/job-log';
import { StoredJobs } from './stored/stored-jobs';
import { Agenda } from './time/agenda';
import type { JobTime } from './time/job-time';

/** The jobs of one replica. A change wakes only the loops that it concerns. */
export class JobRunner extends EventEmitter<{ event: [JobEvent] }> {
  readonly interceptors: RunInterceptor[] = [];
  private readonly loops = new Map<string, DeclaredJobLoop>();
  /** The loop behind each key that this replica announces. */
  private readonly byKey = new Map<string, DeclaredJobLoop>();
  readonly stored: StoredJobs;
  private readonly context: JobContext;
  private readonly sweeper: Sweeper;
  private stopWatchingTime: Cancel | undefined;
  private isStopped = false;

  constructor(member: MemberContext, time: JobTime) {
    super();
    const { link, leadership, view, clock, log, onError } = member;
    const agenda = new Agenda(clock);
    this.sweeper = new Sweeper(member);
    this.context = {
      ...member,
      time,
      agenda,
      interceptors: this.interceptors,
      liveRuns: new Set(),
      loopOf: (step, isUrgent) =>
        new SerialLoop(agenda, step, onError, (begin) =>
          link.pacer.enqueue(isUrgent?.() === false ? 'background' : 'due', begin),
        ),
      recordAdded: this.sweeper.loop.wake,
      emit: (event) => {
        logEvent(log, event);
        this.emit('event', event);
      },
    };
    this.stored = new StoredJobs(this.context);
    leadership.on('change', () => this.wake('all'));
    view.on('change', (keys) => this.wake(keys));
    let { session } = link.view;
    link.on('change', () => {
      // If this member's node was gone, the jobs' may be too.
      if (session !== link.view.session) this.reload();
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

  /** A job that is declared here, or a stored schedule whose handler is. */
  find(name: string): Job | undefined {
    return this.loops.get(name)?.job ?? this.stored.jobNamed(name);
  }

  nowMs(name: string): number {
    return this.context.time.nowMs(name);
  }

  /** Whether this replica has called the handler under that claim. */
  hasStarted(claimId: string): boolean {
    return this.context.claims.all.some(({ id, work }) => id === claimId && work);
  }

  /** The record of a job, for when ZooKeeper has none yet. */
  firstRecord(name: string): JobRecord | undefined {
    return this.loops.get(name)?.firstRecord;
  }

  add(job: Job): void {
    if (this.isStopped) {
      this.context.log.warn(`Job ${quoted(job.name)} will not run here: the app is shutting down.`);
    }
    if (this.find(job.name)) throw new Error(`A job named ${quoted(job.name)} exists already.`);
    if (this.loops.size >= MAX_JOBS) {
      throw new Error(`Job ${quoted(job.name)} is one too many: the limit is ${MAX_JOBS} jobs.`);
    }
    const loop = new DeclaredJobLoop(this.context, job);
    this.loops.set(job.name, loop);
    this.announce(loop, true);
    if (this.context.isWorking()) loop.loop.wake();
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
    this.stored.reload(names);
    for (const run of this.context.liveRuns) if (!names || named.has(run.job)) run.reload();
  }

  /** Has the job look at the time, and resolves once it has nothing left to do. */
  async settle(name: string): Promise<void> {
    const loop = this.loops.get(name) ?? this.stored.find(name);
    loop?.loop.wake();
    await loop?.idle();
  }

  start(): void {
    this.stopWatchingTime ??= this.context.time.onJump(() => this.wake('all'));
    this.stored.start();
    this.wake('all');
  }

  /** Starts nothing new. */
  stop(): void {
    this.isStopped = true;
    this.stopWatchingTime?.();
    this.sweeper.loop.stop();
    this.stored.stop();
    for (const loop of this.loops.values()) loop.stop();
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
    if (keys !== 'all' && !keys.some((key) => this.stored.keys.has(key))) return;
    for (const { loop } of this.stored.loops.values()) loop.wake();
  }
}

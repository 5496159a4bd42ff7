import { EventEmitter, setMaxListeners } from 'node:events';
import { type Cancel, within } from '../support/clock';
import { messageOf } from '../support/errors';
import { onceInARow } from '../support/log';
import { listed, quoted } from '../support/text';
import { hasCode } from '../zookeeper/protocol';
import type { JobContext, RunInterceptor } from './context';
import { type Job, MAX_JOBS } from './job';
import { logEvent } from './job-log';
import { JobLoop } from './job-loop';
import type { JobEvent, JobRun } from './job.types';
import { type LiveRun, LiveRuns } from './live-runs';
import { keyOf } from './placement';
import { PlacementView } from './placement-view';
import type { JobRecord } from './records';

export type RunnerParts = Pick<
  JobContext,
  'link' | 'leadership' | 'clock' | 'time' | 'layout' | 'log' | 'memberId' | 'leaseMs'
> & { readonly holder: string };

/** For an aborted handler to return, and for outcomes to reach a ZooKeeper that is in trouble. */
const ABORT_GRACE_MS = 1000;
const OUTCOME_WAIT_MS = 3000;

/** The jobs of one replica. */
export class JobRunner extends EventEmitter<{ event: [JobEvent] }> {
  readonly interceptors: RunInterceptor[] = [];
  private readonly loops = new Map<string, JobLoop>();
  private readonly context: JobContext;
  private readonly closed = new AbortController();
  private phase: 'booting' | 'withdrawn' | 'working' | 'stopped' = 'booting';
  private needsAllMembers = false;
  private cancelPublish: Cancel | undefined;

  constructor(parts: RunnerParts) {
    super();
    setMaxListeners(0, this.closed.signal);
    const { link, leadership, layout, clock, log } = parts;
    const logError = onceInARow((message) => log.error(message));
    const onError = (error: unknown): void => {
      if (!hasCode(error, 'disconnected')) logError(messageOf(error));
    };
    const view = new PlacementView(link, layout, clock, {
      needs: (masterKeys) => this.needs(masterKeys),
      changed: () => this.wakeAll(),
      onError,
    });
    this.context = {
      ...parts,
      view,
      onError,
      runs: new LiveRuns(link, clock, parts.holder),
      interceptors: this.interceptors,
      closed: this.closed.signal,
      isWorking: () => this.phase === 'working' && leadership.isCompeting,
      demandAllMembers: () => {
        if (!this.needsAllMembers) view.loop.wake();
        this.needsAllMembers = true;
      },
      emit: (event) => {
        logEvent(log, event);
        this.emit('event', event);
      },
    };
    leadership.on('change', () => this.wakeAll());
    let { session } = link.view;
    link.on('change', () => {
      view.loop.wake();
      // If this member's node was gone, the jobs' may be too.
      if (session !== link.view.session) this.reload();
      ({ session } = link.view);
    });
  }

  get jobs(): Job[] {
    return [...this.loops.values()].map(({ job }) => job);
  }

  /** Whether a claim of this replica is open. */
  get isBusy(): boolean {
    return this.context.runs.all.length > 0;
  }

  /** The jobs with a handler here that is stuck. ZooKeeper may not know, if this replica is cut off. */
  get stuck(): string[] {
    return this.context.runs.all.flatMap(({ handling }) =>
      handling?.isStuck ? [handling.run.job] : [],
    );
  }

  find(name: string): Job | undefined {
    return this.loops.get(name)?.job;
  }

  /** The record of a job, for when ZooKeeper has none yet. */
  firstRecord(name: string): JobRecord | undefined {
    return this.loops.get(name)?.firstRecord;
  }

  add(job: Job): void {
    if (this.phase === 'stopped') {
      this.context.log.warn(`Job ${quoted(job.name)} will not run here: the app is shutting down.`);
    }
    if (this.loops.has(job.name))
      throw new Error(`A job named ${quoted(job.name)} exists already.`);
    if (this.loops.size >= MAX_JOBS) {
      throw new Error(`Job ${quoted(job.name)} is one too many: the limit is ${MAX_JOBS} jobs.`);
    }
    this.loops.set(job.name, new JobLoop(this.context, job));
    this.changed();
  }

  update(job: Job): void {
    this.loops.get(job.name)?.update(job);
    this.changed();
  }

  /** A run under way finishes. */
  remove(name: string): void {
    this.loops.get(name)?.stop();
    this.loops.delete(name);
    this.changed();
  }

  /** Has a job, or every job, read its record again. */
  reload(name?: string): void {
    const loops = name === undefined ? this.loops.values() : [this.loops.get(name)];
    for (const loop of loops) loop?.reload();
  }

  async idle(name: string): Promise<void> {
    await this.loops.get(name)?.idle();
  }

  /** Tells the group which jobs this replica can run. */
  publish(): void {
    this.cancelPublish?.();
    this.cancelPublish = undefined;
    if (this.phase === 'stopped') return;
    const keys = [...this.loops.values()].map(({ job: { name, enabled, shards }, key }) => {
      if (!enabled || this.phase === 'withdrawn') return keyOf(name, 'disabled');
      return shards === undefined ? key : key + keyOf(name, `${shards} shards`);
    });
    this.context.link.setJobs(keys.join(''));
    this.context.view.loop.wake();
    this.wakeAll();
  }

  /** Leaves the jobs to the others until `start`. */
  withdraw(): void {
    this.phase = 'withdrawn';
    this.publish();
  }

  start(): void {
    if (this.phase === 'stopped') return;
    this.phase = 'working';
    this.publish();
  }

  /**
   * Starts nothing new, lets runs finish, and aborts those that outlast `timeoutMs`. `caller` is not
   * waited for. Gives the claims that are still open because their handlers have not returned.
   */
  async drain(timeoutMs: number, caller?: JobRun): Promise<LiveRun[]> {
    const { runs, clock, view, log } = this.context;
    this.phase = 'stopped';
    this.cancelPublish?.();
    view.loop.stop();
    for (const loop of this.loops.values()) loop.stop();

    const others = runs.all.filter(({ handling }) => handling && handling.run !== caller);
    const ended = Promise.all(others.map(async ({ handling }) => handling?.ended));
    if (!(await within(clock, timeoutMs, ended))) {
      runs.abort('the app is shutting down', others);
      await within(clock, ABORT_GRACE_MS, ended);
    }
    const outcomes = runs.all.filter(({ handling }) => !handling).map(({ settled }) => settled);
    await within(clock, OUTCOME_WAIT_MS, Promise.all(outcomes));
    const unheard = [...this.loops.values()].filter((loop) => loop.hasUnregisteredTick);
    if (unheard.length > 0) {
      const names = listed(unheard.map(({ job }) => job.name));
      log.warn(`Shutting down before ZooKeeper has heard of the ticks that are due for ${names}.`);
    }
    const unfinished = others.flatMap(({ handling }) => (handling ? [handling.run.job] : []));
    if (unfinished.length > 0) {
      log.warn(`Shutting down while runs ignore their abort: ${listed(unfinished)}.`);
    }
    return runs.all.filter(({ handling }) => handling);
  }

  dispose(): void {
    this.closed.abort();
    this.context.runs.dispose();
  }

  private changed(): void {
    this.cancelPublish ??= this.context.clock.after(0, () => this.publish());
  }

  private wakeAll(): void {
    if (this.phase === 'working') for (const { loop } of this.loops.values()) loop.wake();
  }

  private needs(masterKeys: ReadonlySet<string> | undefined): 'nobody' | 'master' | 'all' {
    if (this.loops.size === 0) return 'nobody';
    const isShared = ({ job, key }: JobLoop): boolean =>
      job.enabled &&
      (job.placement === 'spread' || job.shards !== undefined || masterKeys?.has(key) === false);
    return this.needsAllMembers || [...this.loops.values()].some(isShared) ? 'all' : 'master';
  }
}

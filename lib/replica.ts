import { setMaxListeners } from 'node:events';
import { Claims, SHUTTING_DOWN } from './claims/claims';
import type { MemberContext } from './claims/member-context';
import type { GroupAccess } from './group/access';
import { commandSince, EditAnnouncer } from './group/commands';
import { type Layout, layoutOf } from './group/layout';
import { PlacementView } from './group/placement-view';
import type { FailingTask } from './group/records';
import { JobAdmin } from './jobs/admin/job-admin';
import { JobRunner } from './jobs/job-runner';
import { Namesake } from './jobs/stored/namesake';
import { ScheduleWriter } from './jobs/stored/schedule-writer';
import { JobTime } from './jobs/time/job-time';
import type { KeeperSettings, Launcher } from './keeper/messages';
import { KeeperLink } from './link/keeper-link';
import { Leadership } from './link/leadership';
import { Locks } from './locks/locks';
import type { Cancel, Clock } from './support/clock';
import { messageOf } from './support/errors';
import { type Log, onceInARow } from './support/log';
import { type NextStep, SerialLoop } from './support/serial-loop';
import { listed, MAX_LISTED } from './support/text';
import { until } from './support/wait';
import { TaskRunner } from './tasks/task-runner';
import { hasCode, type Stat } from './zookeeper/protocol';
import { WatchCache } from './zookeeper/watch-cache';

/** All that differs between production, `standalone`, the testing module and the simulation. */
export interface Runtime {
  readonly launcher: Launcher;
  readonly clock: Clock;
  readonly time?: JobTime;
}

/** One member of a group, without Nest: its keeper, its leadership, its claims and their users. */
export class Replica {
  readonly clock: Clock;
  readonly layout: Layout;
  readonly link: KeeperLink;
  readonly leadership: Leadership;
  readonly claims: Claims;
  readonly view: PlacementView;
  readonly access: GroupAccess;
  readonly jobs: JobRunner;
  readonly admin: JobAdmin;
  readonly schedules: ScheduleWriter;
  readonly tasks: TaskRunner;
  readonly locks: Locks;
  private readonly cache: WatchCache;
  private readonly closed = new AbortController();
  private readonly commandLoop: SerialLoop;
  private readonly failing = new Map<object, FailingTask>();
  private lastCommand: Stat | undefined;
  private phase: 'booting' | 'withdrawn' | 'working' | 'stopped' = 'booting';
  private cancelPublish: Cancel | undefined;

  constructor(
    readonly settings: KeeperSettings,
    { launcher, clock, time = new JobTime(clock) }: Runtime,
    readonly log: Log,
  ) {
    setMaxListeners(0, this.closed.signal);
    const logError = onceInARow((message) => log.error(message));
    const onError = (error: unknown): void => {
      if (!hasCode(error, 'disconnected')) logError(messageOf(error));
    };
    const layout = (this.layout = layoutOf(settings.root));
    const link = (this.link = new KeeperLink(launcher, clock, settings, log));
    const leadership = (this.leadership = new Leadership(link, clock, settings, log));
    const cache = (this.cache = new WatchCache(link.client));
    const claims = (this.claims = new Claims(link, cache, layout, clock, settings.holder));
    const view = (this.view = new PlacementView(link, cache, layout, clock, onError));
    const edits = new EditAnnouncer(link.client, layout);
    const context: MemberContext = {
      link,
      leadership,
      claims,
      view,
      edits,
      clock,
      layout,
      log,
      onError,
      memberId: settings.member.id,
      leaseMs: settings.leaseMs,
      closed: this.closed.signal,
      isWorking: () => this.phase === 'working' && leadership.isCompeting,
      keysChanged: () => this.publishSoon(),
    };
    this.clock = clock;
    this.access = { client: link.client, bulkClient: link.backgroundClient, edits, layout, clock };
    this.jobs = new JobRunner(context, time);
    this.admin = new JobAdmin(this.access, this.jobs);
    this.schedules = new ScheduleWriter(this.access, time, this.jobs);
    this.tasks = new TaskRunner(context, (name) => new Namesake(context, name, 'task'));
    this.locks = new Locks(context);

    // The keeper reports whatever keeps this member from reading.
    const ignore = (): void => {};
    this.commandLoop = new SerialLoop(clock, () => this.obeyCommands(), ignore);
    link.client.onChange(layout.commands, this.commandLoop.wake);
  }

  /** Aborted once the keeper is closed. */
  get closedSignal(): AbortSignal {
    return this.closed.signal;
  }

  /** Starts the keeper. The replica competes after `leadership.join()`. */
  open(): void {
    this.publish();
    this.link.open();
  }

  /** Leaves the work to the others until `start`. */
  withdraw(): void {
    this.phase = 'withdrawn';
    this.publish();
  }

  start(): void {
    if (this.phase === 'stopped') return;
    this.phase = 'working';
    this.publish();
    this.jobs.start();
    this.tasks.follow();
  }

  /**
   * Hands over, drains the work and stops the keeper. Work that has not returned, that of `callers`
   * among it, keeps its claims: the keeper then stays until it does, or until the process ends.
   */
  async close(drainTimeoutMs: number, callers?: readonly object[]): Promise<void> {
    const { claims, link, log } = this;
    this.phase = 'stopped';
    this.view.loop.stop();
    this.jobs.stop();
    this.tasks.follow();
    this.locks.stop('draining');
    const [unfinished] = await Promise.all([
      claims.drain(drainTimeoutMs, callers),
      this.leadership.leave(SHUTTING_DOWN),
    ]);
    this.locks.stop('closed');
    this.jobs.warnOfUnregistered();
    if (unfinished.length > 0) {
      log.warn(`Shutting down while runs ignore their abort: ${listed(unfinished)}.`);
    }
    const working = claims.all.filter(({ work }) => work);
    const isOver = (): boolean => !working.some((claim) => claims.has(claim));
    const closed = until([claims], isOver).then(async () => {
      this.commandLoop.stop();
      this.tasks.stop();
      await link.close();
      this.closed.abort(new Error('The app has shut down.'));
      claims.dispose();
    });
    if (working.length === 0) await closed;
  }

  /** Tells the group that a `whileLeader` task is failing, or that it no longer is. */
  reportFailure(task: object, failure: FailingTask | undefined): void {
    if (failure) this.failing.set(task, failure);
    if (failure || this.failing.delete(task)) this.publishSoon();
  }

  private publishSoon(): void {
    this.cancelPublish ??= this.clock.after(0, () => this.publish());
  }

  private publish(): void {
    this.cancelPublish?.();
    this.cancelPublish = undefined;
    if (this.closed.signal.aborted) return;
    const { jobs, tasks, phase, failing } = this;
    this.link.setNews({
      jobs: [...tasks.keys, ...jobs.keys(phase === 'withdrawn')].join(''),
      failing: failing.size > 0 ? [...failing.values()].slice(0, MAX_LISTED) : undefined,
    });
  }

  private async obeyCommands(): Promise<NextStep> {
    const znode = await this.cache.expect(this.layout.commands);
    const last = this.lastCommand;
    this.lastCommand = znode?.stat;
    if (!znode || znode.stat.mzxid === last?.mzxid) return undefined;
    const { jobs, handover } = commandSince(last, znode);
    this.jobs.reload(jobs);
    this.tasks.reload(jobs);
    this.schedules.room.forget(jobs);
    if (handover !== undefined && handover === this.leadership.token) {
      void this.leadership.stepDown('an operator asked for a handover');
    }
    return undefined;
  }
}

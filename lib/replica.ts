import { setMaxListeners } from 'node:events';
import { Claims, SHUTTING_DOWN } from './claims/claims';
import type { MemberContext } from './claims/member-context';
import type { GroupAccess } from './group/access';
import { Budget } from './group/budget';
import { type Command, CommandFollower } from './group/commands';
import { type Layout, layoutOf } from './group/layout';
import { PlacementView } from './group/placement-view';
import type { FailingTask } from './group/records';
import { Stacks } from './group/stacks';
import { JobRunner } from './jobs/job-runner';
import { Namesake } from './jobs/namesake';
import type { JobClock } from './jobs/time/job-time';
import type { KeeperSettings, Launcher } from './keeper/messages';
import { KeeperLink } from './link/keeper-link';
import { Leadership } from './link/leadership';
import { type AppNetwork, RecordsLink } from './link/records-link';
import { Locks } from './locks/locks';
import { UnavailableError } from './support/call-errors';
import type { Cancel, Clock } from './support/clock';
import { messageOf } from './support/errors';
import { type Log, onceInARow } from './support/log';
import { listed, MAX_LISTED } from './support/text';
import { until } from './support/wait';
import { TaskRunner } from './tasks/task-runner';
import { Collector } from './work/collector';
import { countGroup } from './work/footprint';
import { JobAdmin } from './work/job-admin';
import { ScheduleWriter } from './work/schedule-writer';
import { hasCode } from './zookeeper/protocol';
import { WatchCache } from './zookeeper/watch-cache';

/** All that differs between production, `standalone`, the testing module and the simulation. */
export interface Runtime extends AppNetwork {
  readonly launcher: Launcher;
  /** By default, all jobs follow the host's clock. */
  readonly jobClock?: JobClock;
}

/** One member of a group, without Nest: its keeper, its leadership, its claims and their users. */
export class Replica {
  readonly clock: Clock;
  readonly layout: Layout;
  readonly link: KeeperLink;
  readonly records: RecordsLink;
  readonly leadership: Leadership;
  readonly claims: Claims;
  readonly view: PlacementView;
  readonly access: GroupAccess;
  readonly jobs: JobRunner;
  readonly admin: JobAdmin;
  readonly schedules: ScheduleWriter;
  readonly tasks: TaskRunner;
  readonly locks: Locks;
  private readonly collector: Collector;
  private readonly closed = new AbortController();
  /**
   * Follows the commands on the keeper's connection. They serve handovers and tasks, and also the
   * runs under way while the app's own connection is cut off.
   */
  private readonly commands: CommandFollower;
  private readonly failing = new Map<object, FailingTask>();
  private phase: 'booting' | 'withdrawn' | 'working' | 'stopped' = 'booting';
  private cancelPublish: Cancel | undefined;

  constructor(
    readonly settings: KeeperSettings,
    runtime: Runtime,
    readonly log: Log,
  ) {
    const { launcher, clock } = runtime;
    const closed = this.closed.signal;
    setMaxListeners(0, closed);
    const logError = onceInARow((message) => log.error(message));
    const onError = (error: unknown): void => {
      if (!hasCode(error, 'disconnected')) logError(messageOf(error));
    };
    const layout = (this.layout = layoutOf(settings.root));
    const link = (this.link = new KeeperLink(launcher, clock, settings, log));
    const leadership = (this.leadership = new Leadership(link, clock, settings, log));
    const records = (this.records = new RecordsLink(runtime, settings, layout, link, log, onError));
    const cache = new WatchCache(link.client);
    const claims = (this.claims = new Claims(link, records, cache, layout, clock, settings.holder));
    const view = (this.view = new PlacementView(link, cache, layout, clock, onError));
    const { client, backgroundClient: bulkClient } = records;
    const count = (): Promise<number> => client.persist(() => countGroup(this.access), closed);
    const budget = new Budget({
      client: records.runClient,
      layout,
      clock,
      closed,
      onError,
      count,
      log,
    });
    const context: MemberContext = {
      link,
      leadership,
      claims,
      view,
      records,
      budget,
      stacks: new Stacks({ client, layout }, clock, onError),
      clock,
      layout,
      log,
      onError,
      memberId: settings.member.id,
      leaseMs: settings.leaseMs,
      closed,
      isWorking: () => this.phase === 'working' && leadership.isCompeting,
      keysChanged: () => this.publishSoon(),
    };
    this.clock = clock;
    // A server in memory has no brief outages, so a call does not wait for its connection.
    const patienceMs = runtime.isInMemory ? 0 : undefined;
    this.access = { client, bulkClient, budget, layout, clock, patienceMs };
    this.jobs = new JobRunner(context, runtime.jobClock);
    this.admin = new JobAdmin(this.access, this.jobs);
    this.collector = new Collector(context, this.access, this.jobs);
    this.schedules = new ScheduleWriter(this.access, this.jobs, this.collector);
    this.tasks = new TaskRunner(
      context,
      (name) => new Namesake(context, link.client, name, 'task'),
    );
    this.locks = new Locks(context);

    const isConcerned = (): boolean =>
      leadership.token !== undefined || this.tasks.loops.size > 0 || records.isCutOff;
    this.commands = new CommandFollower(link.client, layout, clock, isConcerned, this.obey);
    leadership.on('change', this.commands.loop.wake);
    records.on('cut off', () => {
      this.publish();
      this.commands.loop.wake();
    });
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

  /**
   * Opens the app's own connection if this replica has jobs, handlers or tasks, which will need it.
   * Gives the error's message if the server is too old.
   */
  async checkServer(): Promise<string | undefined> {
    const check =
      this.jobs.hasWork || this.tasks.loops.size > 0
        ? this.records.client.get(this.layout.usage)
        : undefined;
    return check?.then(
      () => undefined,
      (error: unknown) => (hasCode(error, 'too-old') ? error.message : undefined),
    );
  }

  /** Leaves this replica's jobs to the other replicas until `start` is called. */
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
   * Hands over the leadership, drains the work and stops the keeper. `callers` are the runs and
   * locks from within which the shutdown was called, and the drain does not wait for them. Any work
   * that has not returned keeps its claims, and the keeper then stays until that work returns or
   * the process ends.
   */
  async close(drainTimeoutMs: number, callers?: readonly object[]): Promise<void> {
    const { claims, link, log } = this;
    this.phase = 'stopped';
    this.view.loop.stop();
    this.jobs.stop();
    this.collector.stop();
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
      this.commands.loop.stop();
      this.tasks.stop();
      await Promise.all([link.close(), this.records.close()]);
      this.closed.abort(new UnavailableError('The app has shut down.'));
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
    this.link.setOffer({
      jobs: [...tasks.keys, ...jobs.keys(phase === 'withdrawn' || this.records.isCutOff)].join(''),
      failing: failing.size > 0 ? [...failing.values()].slice(0, MAX_LISTED) : undefined,
    });
  }

  private readonly obey = ({ names, handover }: Command): void => {
    this.tasks.reload(names);
    if (this.records.isCutOff) this.jobs.reload(names);
    if (handover !== undefined && handover === this.leadership.token) {
      void this.leadership.stepDown('an operator asked for a handover');
    }
  };
}

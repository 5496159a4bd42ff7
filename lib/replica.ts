import { type Layout, layoutOf } from './election/layout';
import { CommandsRecord } from './election/records';
import { JobAdmin } from './jobs/job-admin';
import { JobRunner } from './jobs/job-runner';
import { JobTime } from './jobs/job-time';
import type { JobRun } from './jobs/job.types';
import { Leadership } from './keeper/leadership';
import { KeeperLink } from './keeper/link';
import type { KeeperSettings, Launcher } from './keeper/messages';
import type { Clock } from './support/clock';
import type { Log } from './support/log';
import { type NextStep, SerialLoop } from './support/serial-loop';
import type { Stat, Znode } from './zookeeper/protocol';
import { decode } from './zookeeper/record';
import { Watched, watchNode } from './zookeeper/watched';

/** All that differs between production, `standalone`, the testing module and the simulation. */
export interface Runtime {
  readonly launcher: Launcher;
  readonly clock: Clock;
  readonly time?: JobTime;
}

/** One member of a group, without Nest: its keeper, its leadership and its jobs. */
export class Replica {
  readonly layout: Layout;
  readonly link: KeeperLink;
  readonly leadership: Leadership;
  readonly jobs: JobRunner;
  readonly admin: JobAdmin;
  readonly clock: Clock;
  private readonly commandLoop: SerialLoop;
  private readonly commands: Watched<Znode | undefined>;
  private lastCommand: Stat | undefined;

  constructor(
    readonly settings: KeeperSettings,
    { launcher, clock, time = new JobTime(clock) }: Runtime,
    readonly log: Log,
  ) {
    const layout = layoutOf(settings.root);
    const link = new KeeperLink(launcher, clock, settings, log);
    const leadership = new Leadership(link, clock, settings, log);
    const { holder, leaseMs, member } = settings;
    const parts = { link, leadership, clock, time, layout, log, holder, leaseMs };
    const jobs = new JobRunner({ ...parts, memberId: member.id });
    this.clock = clock;
    this.layout = layout;
    this.link = link;
    this.leadership = leadership;
    this.jobs = jobs;
    this.admin = new JobAdmin(link.client, layout, clock, {
      all: () => jobs.jobs.map(({ name }) => jobs.firstRecord(name)!),
      find: (name) => jobs.firstRecord(name),
    });

    // The keeper reports whatever keeps this member from reading.
    const ignore = (): void => {};
    this.commandLoop = new SerialLoop(clock, () => this.obeyCommands(), ignore);
    const load = (): Promise<Znode | undefined> => watchNode(link.client, layout.commands);
    this.commands = new Watched(link.client, layout.commands, load, this.commandLoop.wake);
  }

  /** Starts the keeper. The replica competes after `leadership.join()`. */
  open(): void {
    this.jobs.publish();
    this.link.open();
  }

  /**
   * Hands over, drains the jobs and stops the keeper. Handlers that have not returned, `caller`
   * among them, keep their locks: the keeper then stays until they do, or until the process ends.
   */
  async close(drainTimeoutMs: number, caller?: JobRun): Promise<void> {
    this.commandLoop.stop();
    const [alive] = await Promise.all([
      this.jobs.drain(drainTimeoutMs, caller),
      this.leadership.leave('the app is shutting down'),
    ]);
    const closed = Promise.all(alive.map(({ settled }) => settled)).then(async () => {
      await this.link.close();
      this.jobs.dispose();
    });
    if (alive.length === 0) await closed;
  }

  private async obeyCommands(): Promise<NextStep> {
    const znode = await this.commands.read();
    const last = this.lastCommand;
    this.lastCommand = znode?.stat;
    if (!znode || znode.stat.mzxid === last?.mzxid) return undefined;

    const { record } = decode(CommandsRecord, znode.data);
    // A watch reports several writes as one, and only the last of them names its job.
    const isNext = znode.stat.czxid === last?.czxid && znode.stat.version === last.version + 1;
    this.jobs.reload(isNext ? record?.job : undefined);
    if (record?.handover !== undefined && record.handover === this.leadership.token) {
      void this.leadership.stepDown('an operator asked for a handover');
    }
    return undefined;
  }
}

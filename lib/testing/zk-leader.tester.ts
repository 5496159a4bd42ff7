import { EventEmitter } from 'node:events';
import { Inject, Injectable } from '@nestjs/common';
import type { JobEvent, JobHistoryEntry } from '../jobs/job.types';
import type { Schedule } from '../jobs/time/schedule';
import { LeaderService } from '../leader.service';
import { OVERRIDE } from '../nest/tokens';
import { Replica } from '../replica';
import { unknownAmong } from '../support/call-errors';
import { sleep } from '../support/clock';
import { listed, quoted } from '../support/text';
import { until } from '../support/wait';
import type { ManualNetwork } from './manual-network';
import type { ManualTime } from './manual-time';

/**
 * After this many postponements in a row, a job's next attempt waits for a `tick` or a `settle`.
 */
const MAX_POSTPONED = 100;

/** Drives the app under test. */
@Injectable()
export class ZkLeaderTester {
  private readonly postponed = new Map<string, number>();
  private wasCompeting = false;

  /** @internal */
  constructor(
    private readonly replica: Replica,
    private readonly leader: LeaderService,
    @Inject(OVERRIDE) private readonly override: { time: ManualTime; network: ManualNetwork },
  ) {
    replica.jobs.on('event', (event) => {
      if (event.type !== 'ended' || event.outcome !== 'postponed') return;
      const count = (this.postponed.get(event.job) ?? 0) + 1;
      this.postponed.set(event.job, count);
      if (count >= MAX_POSTPONED) override.time.held.add(event.job);
    });
  }

  async becomeMaster(): Promise<void> {
    await this.leader.join();
    await this.leader.awaitLeadership();
  }

  /** As a standby the replica runs no job, and skips gated calls. */
  becomeStandby(): Promise<void> {
    return this.leader.leave();
  }

  /**
   * Moves the job's time to its next tick, or to `at`, and waits for the run, with its shards and
   * retries. Gives the history entry of the last attempt, or undefined if nothing happened, as on a
   * standby.
   */
  async tick(name: string, at?: Date): Promise<JobHistoryEntry | undefined> {
    const { jobs } = this.replica;
    if (this.override.network.isDown) return undefined;
    await jobs.settle(name);
    const { schedule } = await this.find(name);
    if (!schedule) {
      throw unknownAmong(
        name,
        jobs.jobs.map((known) => known.name),
      );
    }
    const { time } = this.override;
    const nowMs = time.nowMs(name);
    const untilMs = at?.getTime() ?? schedule.next(nowMs);
    if (!(untilMs > nowMs && untilMs < Infinity)) {
      throw new Error(`Job ${quoted(name)} needs a tick after ${new Date(nowMs).toISOString()}.`);
    }

    let last: JobHistoryEntry | undefined;
    const note = (event: JobEvent): void => {
      if (event.type !== 'ended' || event.job !== name || event.shard) return;
      const { type: _type, job: _job, ...entry } = event;
      last = entry;
    };
    jobs.on('event', note);
    try {
      await this.settle(name);
      last = undefined;
      time.set(name, untilMs);
      await this.settle(name);
      return last;
    } finally {
      jobs.off('event', note);
    }
  }

  /**
   * Waits until every partition of the task has been started. A partition that has failed starts
   * again at once, without its wait.
   */
  async startTask(name: string): Promise<void> {
    const { tasks } = this.replica;
    const task = tasks.loops.get(name);
    if (!task) {
      throw new Error(
        `There is no task ${quoted(name)}. Known tasks: ${listed([...tasks.loops.keys()])}.`,
      );
    }
    for (const partition of task.partitions.values()) partition.restarts.hurry();
    await this.quiet();
    await task.loop.idle();
  }

  /**
   * Waits for the job's work that is due already, such as a trigger or a schedule whose `at` is
   * past.
   */
  async settle(name: string): Promise<void> {
    const { jobs, clock, link } = this.replica;
    const { time, network } = this.override;
    const release = clock.hold();
    this.postponed.delete(name);
    time.held.delete(name);
    const settled = new AbortController();
    // An outcome cannot be stored during an outage.
    const outage = until([link], () => network.isDown, settled);
    try {
      do {
        await this.quiet();
        if (network.isDown) return;
        await Promise.race([jobs.settle(name), outage]);
        await sleep(clock, 1);
      } while (this.leader.isLeader && !time.held.has(name) && (await this.find(name)).hasWork);
    } finally {
      settled.abort();
      release();
    }
  }

  /**
   * Ends the job's run as the death of its replica would: it is recorded as `interrupted`, and is
   * retried if the job has retries. The handler is aborted, and whatever it does next is ignored.
   *
   * @example
   * const ticking = tester.tick('billing');
   * await firstCheckpoint;
   * await tester.interrupt('billing');
   * expect(await ticking).toMatchObject({ outcome: 'succeeded', attempt: 2 });
   */
  async interrupt(name: string): Promise<void> {
    await this.quiet();
    const ended = this.replica.jobs.runsOf(name).filter((run) => run.disown());
    if (ended.length === 0) throw new Error(`Job ${quoted(name)} has no run to interrupt.`);
    const deaths = new EventEmitter();
    let count = 0;
    const note = (event: JobEvent): void => {
      if (event.type !== 'ended' || event.job !== name || event.outcome !== 'interrupted') return;
      count++;
      deaths.emit('change');
    };
    this.replica.jobs.on('event', note);
    // A standby records nothing.
    const isRecorded = (): boolean => count >= ended.length || !this.leader.isLeader;
    await until([deaths, this.replica.leadership], isRecorded);
    this.replica.jobs.off('event', note);
  }

  /**
   * Plays an outage of ZooKeeper, until `reconnect`. The replica is a standby, its work is aborted,
   * and calls reject at once with `UnavailableError`.
   *
   * @example
   * await tester.disconnect();
   * await request(server).put('/reports/acme').expect(503);
   */
  async disconnect(): Promise<void> {
    const { network } = this.override;
    if (network.isDown) return;
    this.wasCompeting = this.replica.leadership.isCompeting;
    await this.leader.leave();
    network.cut();
    await this.quiet();
  }

  /** Ends the outage. The replica has its role again. */
  async reconnect(): Promise<void> {
    const { link, records, clock } = this.replica;
    if (!this.override.network.isDown) return;
    this.override.network.isDown = false;
    const isBack = (): unknown => link.client.connected && link.view.session && !records.isDown;
    await until([link, records], isBack).finally(clock.hold());
    if (this.wasCompeting) await this.becomeMaster();
  }

  /** `schedule` is undefined unless the app has the job, or its handler. */
  private async find(name: string): Promise<{ schedule?: Schedule; hasWork: boolean }> {
    const { jobs, admin } = this.replica;
    const { kind, stored, declared } = await admin.lookUp(name);
    const record = (kind === 'stored' ? stored : declared)?.record;
    const handler = record?.definition.handler;
    if (!record || !jobs.canRun({ name, handler })) {
      return { schedule: jobs.find(name)?.schedule, hasWork: false };
    }
    const isPaused =
      record.pausedAt !== undefined || jobs.stored.handlerOf(handler)?.handlerState.pause.isPaused;
    return {
      schedule: jobs.find(name)?.schedule ?? record.definition.schedule,
      hasWork:
        record.run !== undefined ||
        record.owed.some(({ trigger }) => trigger !== undefined || !isPaused),
    };
  }

  /**
   * Waits a few turns of the event loop. In memory, that is enough for everything to finish except
   * users' code and timed waits.
   */
  private async quiet(): Promise<void> {
    for (let turn = 0; turn < 3; turn++) await sleep(this.replica.clock, 0);
  }
}

import { Inject, Injectable } from '@nestjs/common';
import type { JobEvent, JobHistoryEntry } from '../jobs/job.types';
import { UnknownJobError } from '../work/errors';
import { tryParse } from '../jobs/record/plan';
import { isUnfinished } from '../jobs/record/triggers';
import type { Schedule } from '../jobs/time/schedule';
import { LeaderService } from '../leader.service';
import { OVERRIDE } from '../nest/tokens';
import { Replica } from '../replica';
import { sleep } from '../support/clock';
import { listed, quoted } from '../support/text';
import type { ManualTime } from './manual-time';

/** Drives the app under test. */
@Injectable()
export class ZkLeaderTester {
  /** @internal */
  constructor(
    private readonly replica: Replica,
    private readonly leader: LeaderService,
    @Inject(OVERRIDE) private readonly override: { time: ManualTime },
  ) {}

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
   * retries. Gives its last entry, or undefined if nothing happened, as on a standby.
   */
  async tick(name: string, at?: Date): Promise<JobHistoryEntry | undefined> {
    const { jobs } = this.replica;
    await jobs.settle(name);
    const { schedule } = await this.find(name);
    if (!schedule) {
      throw new UnknownJobError(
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
   * Waits until every partition of the task has been started. One that has failed starts again at
   * once, without its wait.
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

  /** Waits for what the job has due already, such as a trigger or a schedule whose `at` is past. */
  async settle(name: string): Promise<void> {
    const { jobs, clock } = this.replica;
    const release = clock.hold();
    try {
      do {
        await this.quiet();
        await jobs.settle(name);
        await sleep(clock, 1);
      } while (this.leader.isLeader && (await this.find(name)).hasWork);
    } finally {
      release();
    }
  }

  /** `schedule` is undefined unless the app has the job, or its handler. */
  private async find(name: string): Promise<{ schedule?: Schedule; hasWork: boolean }> {
    const { jobs, admin } = this.replica;
    const { kind, stored, declared } = await admin.lookUp(name);
    const record = (kind === 'stored' ? stored : declared)?.record;
    const canRun = record !== undefined && jobs.canRun(record);
    const schedule = jobs.find(name)?.schedule ?? (canRun ? tryParse(record.schedule) : undefined);
    return { schedule, hasWork: canRun && isUnfinished(record) };
  }

  /** In memory, all but users' code and waits is done within a few turns. */
  private async quiet(): Promise<void> {
    for (let turn = 0; turn < 3; turn++) await sleep(this.replica.clock, 0);
  }
}

import { Injectable } from '@nestjs/common';
import { type Observable, Subject } from 'rxjs';
import type { CronTime, MasterCronOptions } from './decorators/master-cron.decorator';
import { patiently } from './group/access';
import { defineJob } from './jobs/define-job';
import type { JobEvent, JobHandler, JobHistoryEntry, JobStatus } from './jobs/job.types';
import { JobRegistry } from './nest/job-registry';
import { Lifecycle } from './nest/lifecycle';
import { Replica } from './replica';
import { describeJobs } from './status/job-status';
import { readSnapshot } from './status/snapshot';
import { milliseconds, parseOptions, show } from './support/validation';

/**
 * The group's jobs, from any replica. A call that needs ZooKeeper rejects after 5 s without it.
 *
 * @example
 * await jobs.pause('Invoices.send');
 */
@Injectable()
export class JobsService {
  /** The starts and outcomes on this replica. Completes at shutdown. */
  readonly events$: Observable<JobEvent>;

  /** @internal */
  constructor(
    private readonly replica: Replica,
    private readonly registry: JobRegistry,
    lifecycle: Lifecycle,
  ) {
    const events = new Subject<JobEvent>();
    replica.jobs.on('event', (event) => events.next(event));
    lifecycle.closed$.subscribe({ complete: () => events.complete() });
    this.events$ = events.asObservable();
  }

  /** Every job of the group, by name. */
  async list(): Promise<JobStatus[]> {
    const { access, jobs, clock } = this.replica;
    const snapshot = await patiently(access, () => readSnapshot(access.bulkClient, access.layout));
    const stored = new Set(snapshot.jobs.map(({ name }) => name));
    const unwritten = jobs.jobs.flatMap(({ name }) =>
      stored.has(name) ? [] : jobs.firstRecord(name)!,
    );
    return describeJobs({ ...snapshot, jobs: [...snapshot.jobs, ...unwritten] }, clock.wallMs());
  }

  /** Recent ticks, newest first: of the job, or of one of its shards. The last failure has its stack. */
  history(job: string, { shard }: { shard?: number } = {}): Promise<JobHistoryEntry[]> {
    return this.replica.admin.history(job, shard);
  }

  /** Has the job's owner run it once, under its lock, even while paused. Does not wait for the run. */
  trigger(job: string): Promise<void> {
    return this.replica.admin.trigger(job);
  }

  /** For the whole group, and across restarts. A run under way finishes. */
  pause(job: string): Promise<void> {
    return this.replica.admin.pause(job);
  }

  /** The ticks of the pause are not made up for. */
  resume(job: string): Promise<void> {
    return this.replica.admin.resume(job);
  }

  /**
   * Adds a job to this replica. Add it on each replica that should be able to run it.
   *
   * @example
   * jobs.add(`report:${tenant.id}`, tenant.cron, (run) => reports.send(tenant, run));
   */
  add(
    name: string,
    cronTime: CronTime,
    handler: JobHandler,
    options: Omit<MasterCronOptions, 'name' | 'initialDelay'> = {},
  ): void {
    const subject = `Job ${show(name)}`;
    const job = defineJob(subject, cronTime, { ...options, name }, handler);
    if (job.initialDelay) throw new Error(`${subject}: add it later, in place of "initialDelay".`);
    this.registry.add(job);
  }

  /** Removes a job from this replica, if it is there. A run under way finishes. */
  remove(name: string): void {
    this.registry.remove(name);
  }

  /** Deletes the znodes of jobs that no replica knows, 30 days after their last write by default. */
  async prune(options: { olderThanMs?: number } = {}): Promise<string[]> {
    const fields = { olderThanMs: milliseconds(0, Number.MAX_SAFE_INTEGER) };
    return this.replica.admin.prune(parseOptions('prune', fields, options).olderThanMs);
  }
}

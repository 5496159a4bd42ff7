import { Injectable } from '@nestjs/common';
import { type Observable, Subject } from 'rxjs';
import * as v from 'valibot';
import type { CronTime, MasterCronOptions } from './decorators/master-cron.decorator';
import { retryBriefly } from './group/access';
import { defineJob } from './jobs/define-job';
import type {
  JobEvent,
  JobHandler,
  JobHistoryEntry,
  JobStatus,
  ScheduleOptions,
  TriggeredRun,
  TriggerOptions,
} from './jobs/job.types';
import { DATE, defineSchedule } from './jobs/stored/define-schedule';
import { JobRegistry } from './nest/job-registry';
import { Lifecycle } from './nest/lifecycle';
import { Replica } from './replica';
import { describeJobs } from './status/job-status';
import { readWork } from './status/snapshot';
import { smallJson } from './support/json';
import { flag, milliseconds, NAME, parseOptions, show, SIGNAL } from './support/validation';
import { withAnySignal } from './support/wait';
import { setPaused } from './work/pause';
import { pruneGroup } from './work/prune';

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
    const snapshot = await retryBriefly(access, () => readWork(access.bulkClient, access.layout));
    const written = new Set(snapshot.jobs.flatMap(({ name, handler }) => (handler ? [] : name)));
    const unwritten = jobs.jobs.flatMap(({ name }) =>
      written.has(name) ? [] : jobs.firstRecord(name)!,
    );
    return describeJobs({ ...snapshot, jobs: [...snapshot.jobs, ...unwritten] }, clock);
  }

  /** Recent ticks, newest first: of the job, or of one of its shards. The last failure has its stack. */
  history(job: string, { shard }: { shard?: number } = {}): Promise<JobHistoryEntry[]> {
    return this.replica.admin.history(job, shard);
  }

  /**
   * Has the job's owner run it once, after any run under way, even while paused. It resolves once
   * the request is stored. With `scheduledAt`, a tick that did not succeed carries on.
   *
   * @example
   * const run = await jobs.trigger('invoices', { data: { dryRun: true } });
   * const { outcome } = await run.ended();
   */
  async trigger(job: string, options: TriggerOptions = {}): Promise<TriggeredRun> {
    const { admin, closedSignal } = this.replica;
    const subject = `Job ${show(job)}`;
    const { data, scheduledAt, fresh } = parseOptions(
      subject,
      { data: v.unknown(), scheduledAt: DATE, fresh: flag },
      options,
    );
    const json = data === undefined ? undefined : smallJson(`${subject}: "data"`, data);
    const id = await admin.trigger(job, { tick: scheduledAt?.getTime(), data: json, fresh });
    return {
      ended: async (limits = {}) => {
        const { signal } = parseOptions(subject, { signal: SIGNAL }, limits);
        return withAnySignal([closedSignal, signal], (either) => admin.ended(job, id, either));
      },
    };
  }

  /**
   * Aborts the run under way, and drops its retries and all ticks and triggers that wait. With
   * `force`, the next run may start although this one has not returned.
   *
   * @example
   * await jobs.cancel('invoices');
   */
  async cancel(job: string, options: { force?: boolean } = {}): Promise<void> {
    const { force } = parseOptions(`Job ${show(job)}`, { force: flag }, options);
    return this.replica.admin.cancel(job, force);
  }

  /** For the whole group, and across restarts. A job's run finishes; a task is aborted. */
  pause(jobOrTask: string): Promise<void> {
    return setPaused(this.replica, jobOrTask, true, this.replica.tasks.loops.get(jobOrTask)?.task);
  }

  /** The ticks of the pause are not made up for, except that of a one-off. */
  resume(jobOrTask: string): Promise<void> {
    return setPaused(this.replica, jobOrTask, false, this.replica.tasks.loops.get(jobOrTask)?.task);
  }

  /**
   * Stores a job in ZooKeeper, or replaces the one of that name. It outlasts every replica.
   * Repeating a call changes nothing.
   *
   * @example
   * await jobs.schedule(`report:${id}`, { handler: 'report', cron: '0 8 * * 1', data: { id } });
   */
  async schedule(name: string, options: ScheduleOptions): Promise<void> {
    return this.replica.schedules.store(defineSchedule(name, options));
  }

  /**
   * Removes a stored schedule, with its history and its pause. A run under way finishes. False if
   * there was none.
   *
   * @example
   * await jobs.unschedule(`report:${id}`);
   */
  async unschedule(name: string): Promise<boolean> {
    parseOptions(`Schedule ${show(name)}`, { name: NAME }, { name: name ?? '' });
    return this.replica.admin.unschedule(name);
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
    if (this.replica.tasks.loops.has(job.name)) {
      throw new Error(`${subject}: a task has that name.`);
    }
    if (job.initialDelay) throw new Error(`${subject}: add it later, in place of "initialDelay".`);
    this.registry.add(job);
  }

  /** Removes a job from this replica, if it is there. A run under way finishes. */
  remove(name: string): void {
    this.registry.remove(name);
  }

  /** Deletes the znodes of jobs and tasks that no replica knows, 30 days after their last write by default. */
  async prune(options: { olderThanMs?: number } = {}): Promise<string[]> {
    const fields = { olderThanMs: milliseconds(0, Number.MAX_SAFE_INTEGER) };
    return pruneGroup(this.replica.access, parseOptions('prune', fields, options).olderThanMs);
  }
}

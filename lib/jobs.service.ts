import { Injectable } from '@nestjs/common';
import { type Observable, Subject } from 'rxjs';
import * as v from 'valibot';
import { ACTIONS } from './actions';
import type { Action, Outcome } from './actions/action';
import type { CronTime, MasterCronOptions } from './decorators/master-cron.decorator';
import { defineJob } from './jobs/define-job';
import { JOB_STATES } from './jobs/job';
import type {
  JobEvent,
  JobHandler,
  JobHistoryEntry,
  JobListOptions,
  JobStatus,
  RetryOptions,
  RetryTarget,
  ScheduleOptions,
  TriggeredRun,
  TriggerOptions,
} from './jobs/job.types';
import { MAX_SHARDS } from './jobs/limits';
import { DATE, defineSchedule } from './jobs/stored/define-schedule';
import { JobRegistry } from './nest/job-registry';
import { Lifecycle } from './nest/lifecycle';
import { Replica } from './replica';
import { JobLister } from './status/job-lister';
import { InvalidRequestError } from './support/call-errors';
import { smallJson } from './support/json';
import { quoted } from './support/text';
import {
  checkName,
  choice,
  flag,
  integer,
  milliseconds,
  NAME,
  objectOf,
  parseOptions,
  show,
  SIGNAL,
  text,
} from './support/validation';
import { withAnySignal } from './support/wait';
import { type Call, serveCall } from './work/calls';
import { pruneGroup } from './work/prune';
import { CAUSE } from './work/retry';
import { awaitTrigger } from './work/trigger';

const SCOPE_FIELDS = { handler: NAME, prefix: NAME };
const RETRY_FIELDS = { since: DATE, cause: CAUSE };
const LIST_FIELDS = {
  handler: NAME,
  prefix: text(200),
  state: choice(...JOB_STATES),
  limit: integer(1, Number.MAX_SAFE_INTEGER),
  after: text(200),
};

/**
 * The group's jobs, from any replica. Without ZooKeeper, a call rejects after 5 s with
 * `UnavailableError`.
 *
 * @example
 * await jobs.pause('Invoices.send');
 */
@Injectable()
export class JobsService {
  /** The starts and outcomes on this replica. Completes at shutdown. */
  readonly events$: Observable<JobEvent>;
  private readonly lister: JobLister;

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
    this.lister = new JobLister(replica.access, replica.jobs);
  }

  /**
   * One job, or undefined if there is none. It takes a few requests, however large the group is.
   *
   * @example
   * const { nextRunAt, state } = (await jobs.get(`report:${id}`)) ?? {};
   */
  async get(name: string): Promise<JobStatus | undefined> {
    return this.serve({ subject: subjectOf(name) }, () => this.lister.get(name));
  }

  /**
   * The group's jobs that match, in order of name.
   *
   * @example
   * const page = await jobs.list({ handler: 'report', state: 'failing', limit: 50, after: lastName });
   */
  async list(options: JobListOptions = {}): Promise<JobStatus[]> {
    const given = parseOptions('list', LIST_FIELDS, options);
    return this.serve({ subject: 'list' }, () => this.lister.list(given));
  }

  /**
   * Recent ticks, newest first: of the job, or of one of its shards. The last failure has its
   * stack.
   */
  async history(job: string, options: { shard?: number } = {}): Promise<JobHistoryEntry[]> {
    const subject = subjectOf(job);
    const { shard } = parseOptions(subject, { shard: integer(0, MAX_SHARDS - 1) }, options);
    return this.serve({ subject }, () => this.replica.admin.history(job, shard));
  }

  /**
   * Has the job's owner run the job once, after any run under way, even while the job is paused.
   * The promise resolves once the request is stored. With `scheduledAt`, that tick runs again, and
   * carries on where it stopped if it did not succeed.
   *
   * @example
   * const run = await jobs.trigger('invoices', { data: { dryRun: true } });
   * const { outcome } = await run.ended();
   */
  async trigger(job: string, options: TriggerOptions = {}): Promise<TriggeredRun> {
    const { replica } = this;
    const subject = subjectOf(job);
    const { data, scheduledAt, fresh } = parseOptions(
      subject,
      { data: v.unknown(), scheduledAt: DATE, fresh: flag },
      options,
    );
    const json = data === undefined ? undefined : smallJson(`${subject}: "data"`, data);
    const request = { job, tick: scheduledAt?.getTime(), data: json, fresh };
    const { id } = await this.perform(subject, ACTIONS.trigger, request);
    return {
      ended: async (limits = {}) => {
        const { signal } = parseOptions(subject, { signal: SIGNAL }, limits);
        return this.serve({ subject }, () =>
          withAnySignal([replica.closedSignal, signal], (either) =>
            awaitTrigger(replica, job, id, either),
          ),
        );
      },
    };
  }

  /**
   * Aborts the run under way, and drops its retries and all ticks and triggers that wait. With
   * `force`, the next run may start although the aborted run has not returned.
   *
   * @example
   * await jobs.cancel('invoices');
   */
  async cancel(job: string, options: { force?: boolean } = {}): Promise<void> {
    const subject = subjectOf(job);
    const { force } = parseOptions(subject, { force: flag }, options);
    await this.perform(subject, ACTIONS.cancel, { job, force });
  }

  /**
   * For each job that matches, runs the newest tick again if that tick failed, was interrupted or
   * was missed. The promise resolves once the requests are stored, and gives the number of ticks. A
   * retry by handler or prefix leaves out the jobs that are paused by name.
   *
   * @example
   * const count = await jobs.retry({ handler: 'report', cause: '3f9a1c2' });
   */
  async retry(target: string | RetryTarget, options: RetryOptions = {}): Promise<number> {
    if (typeof target !== 'object' || target === null) {
      const subject = subjectOf(target);
      const { since, cause } = parseOptions(subject, RETRY_FIELDS, options);
      const request = { job: target, sinceMs: since?.getTime(), cause };
      return (await this.perform(subject, ACTIONS.retry, request)).count;
    }
    const all = { ...objectOf('retry', options), ...objectOf('retry', target) };
    const { since, ...given } = parseOptions('retry', { ...SCOPE_FIELDS, ...RETRY_FIELDS }, all);
    demandScope('retry', given);
    const request = { ...given, sinceMs: since?.getTime() };
    return (await this.perform('retry', ACTIONS.retryMany, request)).count;
  }

  /**
   * Pauses a job, a task or a handler, for the whole group and across restarts. A job's run under
   * way finishes, but a task is aborted. The ticks of a paused handler wait, including the ticks of
   * schedules that are stored later.
   *
   * @example
   * await jobs.pause({ handler: 'report' });
   */
  pause(target: string | { handler: string }): Promise<void> {
    return this.setPaused(target, true);
  }

  /**
   * Ends a pause. The ticks that fell into a job's pause are not made up for, except the tick of a
   * one-off. The ticks that fell into a handler's pause are made up for.
   */
  resume(target: string | { handler: string }): Promise<void> {
    return this.setPaused(target, false);
  }

  /**
   * Stores a job in ZooKeeper, or replaces the one of that name. It outlasts every replica.
   * Repeating a call changes nothing.
   *
   * @example
   * await jobs.schedule(`report:${id}`, { handler: 'report', cron: '0 8 * * 1', data: { id } });
   */
  async schedule(name: string, options: ScheduleOptions): Promise<void> {
    const request = defineSchedule(name, options);
    return this.serve({ subject: `Schedule ${quoted(name)}`, isEdit: true }, () =>
      this.replica.schedules.store(request),
    );
  }

  /**
   * Removes a stored schedule, with its history and its pause. A run under way finishes. False if
   * there was none.
   *
   * @example
   * await jobs.unschedule(`report:${id}`);
   */
  unschedule(name: string): Promise<boolean>;
  /**
   * Removes the stored schedules of a handler, or the schedules whose names begin with a prefix.
   * Gives the number of schedules removed.
   *
   * @example
   * await jobs.unschedule({ prefix: `tenant:${id}:` });
   */
  unschedule(target: Pick<JobListOptions, 'handler' | 'prefix'>): Promise<number>;
  async unschedule(target: string | object): Promise<boolean | number> {
    if (typeof target !== 'object' || target === null) {
      const subject = subjectOf(target, 'Schedule');
      return (await this.perform(subject, ACTIONS.unschedule, { job: target })).removed;
    }
    const scope = parseOptions('unschedule', SCOPE_FIELDS, target);
    demandScope('unschedule', scope);
    return (await this.perform('unschedule', ACTIONS.unscheduleMany, scope)).count;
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
    const subject = subjectOf(name);
    const job = defineJob(
      subject,
      cronTime,
      { ...objectOf(subject, options ?? {}), name },
      handler,
    );
    if (this.replica.tasks.loops.has(job.name)) {
      throw new InvalidRequestError('name', `${subject}: a task has that name.`);
    }
    if (job.initialDelay) {
      throw new InvalidRequestError(
        'initialDelay',
        `${subject}: add it later, in place of "initialDelay".`,
      );
    }
    this.registry.add(job);
  }

  /** Removes a job from this replica, if it is there. A run under way finishes. */
  remove(name: string): void {
    checkName('Job', name);
    this.registry.remove(name);
  }

  /**
   * Deletes the znodes of jobs, tasks and unused handlers that no replica has, 30 days after their
   * last write by default. Given a name, it deletes that job or task at once, and rejects if a
   * replica can run the job or task.
   *
   * @example
   * await jobs.prune('Invoices.sendByFax');
   */
  async prune(target: string | { olderThanMs?: number } = {}): Promise<string[]> {
    if (typeof target === 'string') {
      await this.perform(subjectOf(target), ACTIONS.prune, { job: target });
      return [target];
    }
    const fields = { olderThanMs: milliseconds(0, Number.MAX_SAFE_INTEGER) };
    const { olderThanMs } = parseOptions('prune', fields, target);
    return this.serve({ subject: 'prune', isEdit: true }, () =>
      pruneGroup(this.replica.access, olderThanMs),
    );
  }

  private async setPaused(target: string | { handler: string }, isPaused: boolean): Promise<void> {
    if (typeof target === 'object' && target !== null) {
      const fields = { handler: v.nonOptional(NAME, 'not text.') };
      const { handler } = parseOptions(isPaused ? 'pause' : 'resume', fields, target);
      const action = isPaused ? ACTIONS.pauseHandler : ACTIONS.resumeHandler;
      await this.perform(`Handler ${quoted(handler)}`, action, { handler });
    } else {
      const request = { job: target, localTask: this.replica.tasks.loops.get(target)?.task };
      await this.perform(subjectOf(target), isPaused ? ACTIONS.pause : ACTIONS.resume, request);
    }
  }

  private async perform<Request, Result>(
    subject: string,
    action: Action<Request, Result>,
    request: Request,
  ): Promise<Outcome & Result> {
    const { replica } = this;
    const outcome = await this.serve({ subject, isEdit: true }, () =>
      action.perform(replica, request),
    );
    if (outcome.isPartial) replica.log.warn(outcome.text);
    return outcome;
  }

  private serve<T>(call: Call, work: () => Promise<T>): Promise<T> {
    return serveCall(this.replica.records.client, this.replica.closedSignal, call, work);
  }
}

/** Gives the words that a call's errors begin with. Throws if `name` is not a valid name. */
function subjectOf(name: string, noun = 'Job'): string {
  checkName(noun, name);
  return `${noun} ${show(name)}`;
}

function demandScope(subject: string, { handler, prefix }: JobListOptions): void {
  if ((handler ?? prefix) !== undefined) return;
  throw new InvalidRequestError('handler', `${subject}: give a name, a "handler" or a "prefix".`);
}

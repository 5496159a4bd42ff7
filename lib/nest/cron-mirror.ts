import { Inject, Injectable, Optional } from '@nestjs/common';
import { Cron, SchedulerRegistry } from '@nestjs/schedule';
import { CronJob } from 'cron';
import { hostZone, scheduleOf, type TimerOptions } from '../jobs/define-job';
import type { Job } from '../jobs/job';
import { Replica } from '../replica';
import { soon } from '../support/clock';
import { quoted } from '../support/text';

type RegisteredJob = ReturnType<SchedulerRegistry['getCronJob']>;

/** A provider whose methods Nest's scheduler discovers. Each app's has a prototype of its own. */
export const TIMER_BOARD = Symbol('timer board');

/**
 * Shows each job in `SchedulerRegistry`, and follows what users do to it there. Its timer only
 * wakes the job's loop, so the scheduler never calls a handler.
 */
@Injectable()
export class CronMirror {
  constructor(
    private readonly replica: Replica,
    @Inject(TIMER_BOARD) private readonly board: object,
    @Optional() @Inject(SchedulerRegistry) private readonly registry?: SchedulerRegistry,
  ) {}

  /** For a decorated method. Call before the scheduler's `onModuleInit`, and `follow` after boot. */
  declare(job: Job & TimerOptions): void {
    this.requireRegistry(job);
    this.replica.jobs.add(job);
    const { cronTime, ...options } = timerOf(job);
    const prototype = Reflect.getPrototypeOf(this.board)!;
    const key = `wake ${job.name}`;
    const descriptor = { value: (): void => this.replica.jobs.wake(job.name) };
    Cron(cronTime, { ...options, initialDelay: job.initialDelay })(prototype, key, descriptor);
    Object.defineProperty(prototype, key, descriptor);
  }

  /** For a job that is known only at run time. */
  add(job: Job & TimerOptions): void {
    const registry = this.requireRegistry(job);
    if (registry.doesExist('cron', job.name)) {
      throw new Error(`A job named ${quoted(job.name)} exists already.`);
    }
    if (job.initialDelay)
      throw new Error(`Job ${quoted(job.name)}: add it later, in place of "initialDelay".`);
    this.replica.jobs.add(job);
    const { disabled, ...options } = timerOf(job);
    const onTick = (): void => this.replica.jobs.wake(job.name);
    registry.addCronJob(job.name, CronJob.from({ ...options, onTick, start: !disabled }) as never);
    this.follow(job);
  }

  remove(name: string): void {
    this.replica.jobs.remove(name);
    if (this.registry?.doesExist('cron', name)) this.registry.deleteCronJob(name);
  }

  follow(job: Job): void {
    const { registry, replica } = this;
    // Not there under `cronJobs: false`.
    if (!registry?.doesExist('cron', job.name))
      return replica.jobs.update(job.name, { enabled: false });
    const timer = registry.getCronJob(job.name);
    if (!timer.isActive && !isOver(job)) replica.jobs.update(job.name, { enabled: false });

    let { cronTime } = timer;
    // Each timer would work out its next tick anew, which costs more than claiming this one.
    if (!cronTime.realDate) cronTime.getTimeout = () => job.schedule.next(Date.now()) - Date.now();
    const sync = (): void => {
      const current = replica.jobs.find(job.name);
      if (current?.handler !== job.handler) return;
      if (registry.doesExist('cron', job.name) && registry.getCronJob(job.name) !== timer) return;
      if (timer.cronTime !== cronTime) {
        ({ cronTime } = timer);
        replica.jobs.update(job.name, changedSchedule(job, timer));
      }
      if (timer.isActive === current.enabled) return;
      replica.jobs.update(job.name, { enabled: timer.isActive, enabledAtMs: Date.now() });
    };
    // `setTime` stops and starts, and each tick starts: only the state after all that counts.
    for (const method of ['start', 'stop'] as const) {
      const original = timer[method].bind(timer);
      timer[method] = ((): unknown => {
        soon(sync);
        return original();
      }) as never;
    }
  }

  private requireRegistry(job: Job): SchedulerRegistry {
    if (this.registry) return this.registry;
    throw new Error(`Job ${quoted(job.name)} needs ScheduleModule.forRoot() in the app's imports.`);
  }
}

/** `cron` refuses to start a timer for a date in the past, whose tick may still be owed. */
function isOver({ schedule }: Job): boolean {
  return schedule.next(Date.now() + 1000) === Infinity;
}

function timerOf(job: Job & TimerOptions): {
  cronTime: string | Date;
  timeZone: string;
  name: string;
  disabled: boolean;
  unrefTimeout?: boolean;
} {
  const { time, zone } = job.schedule.source;
  return {
    cronTime: typeof time === 'string' ? time : new Date(time),
    timeZone: zone,
    name: job.name,
    disabled: !job.enabled || isOver(job),
    unrefTimeout: job.unrefTimeout,
  };
}

function changedSchedule({ name }: Job, { cronTime }: RegisteredJob): Partial<Job> {
  // `CronTime` fills in the host's zone when it was given none.
  const timeZone = cronTime.timeZone === hostZone() ? undefined : cronTime.timeZone;
  const { source, utcOffset } = cronTime;
  return scheduleOf(`Job ${quoted(name)}`, source, { timeZone, utcOffset });
}

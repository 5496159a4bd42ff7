import { Inject, Injectable, Optional } from '@nestjs/common';
import { Cron, SchedulerRegistry } from '@nestjs/schedule';
import { CronJob } from 'cron';
import { hostZone, scheduleOf, type TimerOptions } from '../jobs/define-job';
import type { Job } from '../jobs/job';
import { Replica } from '../replica';
import { soon } from '../support/clock';
import { quoted } from '../support/text';

type Timer = ReturnType<SchedulerRegistry['getCronJob']>;

/** A provider whose methods Nest's scheduler discovers. Each app's has a prototype of its own. */
export const TIMER_BOARD = Symbol('timer board');

/**
 * Shows each job in `SchedulerRegistry`, and follows what users do to it there. Its timer only
 * wakes the job's loop, so the scheduler never calls a handler.
 */
@Injectable()
export class CronMirror {
  /** The jobs whose timers the registry has yet to be given. */
  private readonly awaited = new Map<string, Job & TimerOptions>();

  constructor(
    private readonly replica: Replica,
    @Inject(TIMER_BOARD) private readonly board: object,
    @Optional() @Inject(SchedulerRegistry) private readonly registry?: SchedulerRegistry,
  ) {
    if (!registry) return;
    // The one moment that comes before any start-up hook of the app can touch a timer.
    const register = registry.addCronJob.bind(registry);
    registry.addCronJob = (name, timer): void => {
      register(name, timer);
      const job = this.awaited.get(name);
      this.awaited.delete(name);
      if (job) this.follow(job, timer);
    };
  }

  /** For a decorated method. Call before the scheduler's `onModuleInit`. */
  declare(job: Job & TimerOptions): void {
    const { cronTime, onTick, ...options } = this.admit(job);
    const { initialDelay, enabled } = job;
    const prototype = Reflect.getPrototypeOf(this.board)!;
    const key = `wake ${job.name}`;
    const descriptor = { value: onTick };
    // The scheduler starts only a timer with a delay; `follow` starts the others.
    const disabled = !initialDelay || !enabled || isOver(job);
    Cron(cronTime, { ...options, initialDelay, disabled })(prototype, key, descriptor);
    Object.defineProperty(prototype, key, descriptor);
  }

  /** Call after the boot. Under `cronJobs: false` the scheduler has made no timers. */
  disableUnregistered(): void {
    for (const name of this.awaited.keys()) this.replica.jobs.update(name, { enabled: false });
    this.awaited.clear();
  }

  /** For a job that is known only at run time. */
  add(job: Job & TimerOptions): void {
    const name = quoted(job.name);
    if (this.registry?.doesExist('cron', job.name))
      throw new Error(`A job named ${name} exists already.`);
    if (job.initialDelay) throw new Error(`Job ${name}: add it later, in place of "initialDelay".`);
    const timer = CronJob.from(this.admit(job));
    this.registry?.addCronJob(job.name, timer as never);
  }

  remove(name: string): void {
    this.replica.jobs.remove(name);
    this.awaited.delete(name);
    if (this.registry?.doesExist('cron', name)) this.registry.deleteCronJob(name);
  }

  /** Gives the options of the job's timer. */
  private admit(job: Job & TimerOptions): {
    cronTime: string | Date;
    timeZone: string;
    name: string;
    unrefTimeout?: boolean;
    onTick: () => void;
  } {
    const { name, schedule, unrefTimeout } = job;
    if (!this.registry)
      throw new Error(`Job ${quoted(name)} needs ScheduleModule.forRoot() in the app's imports.`);
    this.replica.jobs.add(job);
    this.awaited.set(name, job);
    const { time, zone: timeZone } = schedule.source;
    const cronTime = typeof time === 'string' ? time : new Date(time);
    return { cronTime, timeZone, name, unrefTimeout, onTick: () => this.replica.jobs.wake(name) };
  }

  private follow(job: Job & TimerOptions, timer: Timer): void {
    const { jobs } = this.replica;
    let { cronTime } = timer;
    // Each timer would work out its next tick anew, which costs more than claiming this one.
    cronTime.getTimeout = (): number => {
      const nowMs = Date.now();
      const tick = job.schedule.next(nowMs);
      return tick === Infinity ? 0 : tick - nowMs;
    };
    if (job.enabled && !isOver(job)) {
      if (job.initialDelay) jobs.update(job.name, { enabled: false });
      else timer.start();
    }

    const sync = (): void => {
      const current = jobs.find(job.name);
      const registered = this.registry?.getCronJobs().get(job.name) ?? timer;
      if (!current || registered !== timer) return;
      if (timer.cronTime !== cronTime) {
        ({ cronTime } = timer);
        jobs.update(job.name, changedSchedule(job, timer));
      }
      if (timer.isActive === current.enabled) return;
      jobs.update(job.name, { enabled: timer.isActive, enabledAtMs: Date.now() });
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
}

/** A single tick that is past, or nearly, gets no timer. It may still be owed. */
function isOver({ schedule }: Job): boolean {
  return schedule.next(Date.now() + 1000) === Infinity;
}

function changedSchedule({ name }: Job, { cronTime }: Timer): Partial<Job> {
  // `CronTime` fills in the host's zone when it was given none.
  const timeZone = cronTime.timeZone === hostZone() ? undefined : cronTime.timeZone;
  const { source, utcOffset } = cronTime;
  return scheduleOf(`Job ${quoted(name)}`, source, { timeZone, utcOffset });
}

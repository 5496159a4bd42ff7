import { Inject, Injectable, Optional } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { SchedulerRegistry } from '@nestjs/schedule';
import type { Job } from '../jobs/job';
import { Replica } from '../replica';
import { InvalidRequestError } from '../support/call-errors';
import { type Cancel, soon } from '../support/clock';
import { quoted } from '../support/text';
import { JobHandle } from './job-handle';
import { isSwitchedOn } from './scheduler-internals';

/** Shows each job in `SchedulerRegistry`, and follows what users do to it there. */
@Injectable()
export class JobRegistry {
  private readonly handles = new Map<string, JobHandle>();
  /** The jobs that keep the process alive, as the timer of a `@Cron` does. */
  private readonly holders = new Set<string>();
  private readonly cancelDelays: Cancel[] = [];
  private release: Cancel | undefined;
  /**
   * True from the end of the boot until the shutdown. Jobs keep the process alive only in that
   * time, so that an app whose boot has failed can exit.
   */
  private isUp = false;

  constructor(
    private readonly replica: Replica,
    private readonly moduleRef: ModuleRef,
    @Optional() @Inject(SchedulerRegistry) private readonly registry?: SchedulerRegistry,
  ) {
    replica.jobs.on('event', (event) => {
      const handle = this.handles.get(event.job);
      if (event.type === 'started') handle?.noteStart();
      else if (event.type === 'ended' && handle?.runOnce) this.hold(event.job, false);
    });
  }

  /** Adds the jobs that decorated methods declare. */
  declare(jobs: Job[]): void {
    const off = new Set<string>();
    for (const job of jobs) {
      this.registryFor(job);
      const kind = job.schedule.everyMs ? 'intervals' : 'cronJobs';
      if (!isSwitchedOn(this.moduleRef, kind)) {
        off.add(kind);
        this.replica.jobs.add({ ...job, enabled: false });
        continue;
      }
      const isDelayed = job.enabled && Boolean(job.initialDelay);
      this.add({ ...job, enabled: job.enabled && !isDelayed, startsLater: isDelayed });
    }
    for (const kind of off) {
      this.replica.log.log(`Declared jobs are off here: ScheduleModule has ${kind}: false.`);
    }
  }

  /** Call when the app has bootstrapped, from which `initialDelay` counts. */
  start(): void {
    this.isUp = true;
    this.keepProcess();
    for (const [name, handle] of this.handles) {
      if (!handle.job.startsLater) continue;
      this.hold(name, !handle.job.unrefTimeout);
      const start = (): void => (this.handles.get(name) === handle ? handle.start() : undefined);
      this.cancelDelays.push(this.replica.clock.after(handle.job.initialDelay ?? 0, start));
    }
  }

  add(job: Job): void {
    const registry = this.registryFor(job);
    this.forgetIfDeleted(job.name);
    if (registry.doesExist('cron', job.name)) throw existsAlready(job);
    const handle = new JobHandle(job, this.follow);
    this.admit(handle, job);
    // The two packages may each have their own copy of `cron`.
    registry.addCronJob(job.name, handle as never);
  }

  remove(name: string): void {
    const handle = this.handles.get(name);
    if (handle && this.isListed(name)) this.registry?.deleteCronJob(name);
    this.handles.delete(name);
    this.hold(name, false);
    this.replica.jobs.remove(name);
  }

  close(): void {
    this.isUp = false;
    for (const cancel of this.cancelDelays) cancel();
    this.keepProcess();
  }

  private readonly follow = (handle: JobHandle, job: Job): void => {
    const current = this.handles.get(job.name);
    if (current === handle) {
      this.replica.jobs.update(job);
      // A date that has passed before a restart will not run, so no end will come.
      const isOver =
        job.restartedAtMs !== undefined && job.schedule.next(job.restartedAtMs) === Infinity;
      this.hold(job.name, job.enabled && !job.unrefTimeout && !isOver);
      // `deleteCronJob` stops the job and then deletes it, and only the stop is reported here.
      if (!job.enabled) soon(() => this.forgetIfDeleted(job.name));
    } else if (job.enabled) {
      if (current) throw existsAlready(job);
      this.admit(handle, job);
    }
  };

  private admit(handle: JobHandle, job: Job): void {
    this.replica.jobs.add(job);
    this.handles.set(job.name, handle);
    // A one-off whose date is past may have run already. No `ended` event would then come to
    // release the process, so such a job does not keep the process alive.
    const isAhead = !handle.runOnce || job.schedule.next(Date.now()) < Infinity;
    this.hold(job.name, job.enabled && !job.unrefTimeout && isAhead);
  }

  private forgetIfDeleted(name: string): void {
    if (this.handles.get(name)?.isActive === false && !this.isListed(name)) this.remove(name);
  }

  private isListed(name: string): boolean {
    return (this.registry?.getCronJobs().get(name) as unknown) === this.handles.get(name);
  }

  private hold(name: string, holds: boolean): void {
    if (holds) this.holders.add(name);
    else this.holders.delete(name);
    this.keepProcess();
  }

  private keepProcess(): void {
    if (this.holders.size > 0 && this.isUp) {
      return void (this.release ??= this.replica.clock.hold());
    }
    this.release?.();
    this.release = undefined;
  }

  private registryFor({ name }: Job): SchedulerRegistry {
    if (this.registry) return this.registry;
    throw new InvalidRequestError(
      'name',
      `Job ${quoted(name)} needs ScheduleModule.forRoot() in the app's imports.`,
    );
  }
}

function existsAlready({ name }: Job): Error {
  return new InvalidRequestError('name', `A job named ${quoted(name)} exists already.`);
}

import { CronJob, CronTime } from 'cron';
import type { Job } from '../jobs/job';
import { assertTicks, hostZone, scheduleOf } from '../jobs/time/parse-schedule';
import { quoted } from '../support/text';

const times = new WeakMap<JobHandle, CronTime>();

function nothing(): void {}

/** True for a schedule that `cron` cannot express. Its job's `cronTime` is then the next tick. */
function hasNoCronTime(schedule: Job['schedule'] | undefined): boolean {
  return Boolean(schedule?.everyMs ?? schedule?.isExtended);
}

function cronTimeOf({ schedule }: Job): CronTime {
  const { time, zone } = schedule.source;
  if (hasNoCronTime(schedule)) return new CronTime(new Date(schedule.next(Date.now())), zone);
  return new CronTime(typeof time === 'string' ? time : new Date(time), zone);
}

/** What `SchedulerRegistry` holds for a job: a `CronJob` that has no timer and calls no handler. */
export class JobHandle extends CronJob {
  private hasCallbacks?: boolean;
  private wasStopped?: boolean;

  constructor(
    public job: Job,
    /** Is called before the job changes, and may throw to refuse the change. */
    private readonly onChange: (handle: JobHandle, job: Job) => void,
  ) {
    // A date is the cheapest time that `CronJob` accepts. The real `CronTime` takes 3 KB, so it is
    // parsed only when `cronTime` is read.
    super(new Date(0), nothing, null, false, 'UTC');
    this.name = job.name;
    this.runOnce = typeof job.schedule.source.time === 'number';
    times.delete(this);
  }

  static {
    Object.defineProperty(JobHandle.prototype, 'cronTime', {
      get(this: JobHandle): CronTime {
        if (!times.has(this) || hasNoCronTime(this.job?.schedule)) {
          times.set(this, cronTimeOf(this.job));
        }
        return times.get(this)!;
      },
      set(this: JobHandle, time: CronTime): void {
        times.set(this, time);
      },
    });
  }

  override get isActive(): boolean {
    return this.job.enabled;
  }

  override start(): void {
    if (this.isActive) return;
    this.change({
      enabled: true,
      startsLater: false,
      restartedAtMs: this.wasStopped ? Date.now() : undefined,
    });
  }

  override stop(): undefined {
    this.wasStopped ||= this.isActive;
    this.change({ enabled: false });
  }

  override setTime(cronTime: CronTime): void {
    // `CronTime` fills in the host's zone when it was given none.
    const timeZone = cronTime.timeZone === hostZone() ? undefined : cronTime.timeZone;
    this.change(
      scheduleOf(this.subject, cronTime.source, { timeZone, utcOffset: cronTime.utcOffset }),
    );
    this.cronTime = cronTime;
    this.runOnce = cronTime.realDate;
  }

  /** This method cannot act as a trigger: code that calls it at boot does so on every replica. */
  override async fireOnTick(): Promise<void> {
    throw new Error(`${this.subject}: fireOnTick() runs nothing. Call JobsService.trigger().`);
  }

  override addCallback(callback: Parameters<CronJob['addCallback']>[0]): void {
    this.hasCallbacks = callback !== nothing;
    super.addCallback(callback);
  }

  /**
   * Call when a run starts. It updates `lastDate()`, and calls the callbacks of `addCallback()`.
   */
  noteStart(): void {
    this.lastExecution = new Date();
    if (this.hasCallbacks) void super.fireOnTick();
  }

  private get subject(): string {
    return `Job ${quoted(this.job.name)}`;
  }

  private change(fields: Partial<Job>): void {
    const job = { ...this.job, ...fields };
    assertTicks(this.subject, job);
    this.onChange(this, job);
    this.job = job;
  }
}

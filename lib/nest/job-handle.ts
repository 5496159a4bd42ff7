import { CronJob, type CronTime } from 'cron';
import { assertTicks, hostZone, scheduleOf } from '../jobs/define-job';
import type { Job } from '../jobs/job';
import { quoted } from '../support/text';

/** What `SchedulerRegistry` holds for a job: a `CronJob` that has no timer and calls no handler. */
export class JobHandle extends CronJob {
  constructor(
    public job: Job,
    /** Throws to refuse the change. */
    private readonly onChange: (handle: JobHandle, job: Job) => void,
  ) {
    const { time, zone } = job.schedule.source;
    super(typeof time === 'string' ? time : new Date(time), () => {}, null, false, zone);
    this.name = job.name;
  }

  override get isActive(): boolean {
    return this.job.enabled;
  }

  override start(): void {
    if (!this.isActive) this.change({ enabled: true, enabledAtMs: Date.now() });
  }

  override stop(): undefined {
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

  /** Code that calls this at boot does so on every replica, so it cannot stand for a trigger. */
  override async fireOnTick(): Promise<void> {
    throw new Error(`${this.subject}: fireOnTick() runs nothing. Call JobsService.trigger().`);
  }

  /** For `lastDate()` and the callbacks of `addCallback()`. */
  noteStart(): void {
    this.lastExecution = new Date();
    void super.fireOnTick();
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

import { JobTime } from '../jobs/time/job-time';

/** Each job's time stands still until a test moves it, so no tick comes by itself. */
export class ManualTime extends JobTime {
  private readonly times = new Map<string, number>();

  override nowMs(job: string): number {
    if (!this.times.has(job)) this.set(job, super.nowMs(job));
    return this.times.get(job)!;
  }

  set(job: string, nowMs: number): void {
    this.times.set(job, nowMs);
  }
}

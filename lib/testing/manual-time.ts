import type { JobClock } from '../jobs/time/job-time';

/**
 * Each job's time stands still until a test moves it, so no tick comes by itself. A further attempt
 * starts at once, without its wait.
 */
export class ManualTime implements JobClock {
  /**
   * The jobs whose further attempts do wait, since they would otherwise be postponed without end.
   */
  readonly held = new Set<string>();
  private readonly times = new Map<string, number>();

  readonly nowMs = (job: string): number => {
    if (!this.times.has(job)) this.set(job, Date.now());
    return this.times.get(job)!;
  };

  waitedUntilMs(job: string): number {
    return this.held.has(job) ? -Infinity : Infinity;
  }

  set(job: string, nowMs: number): void {
    this.times.set(job, nowMs);
  }
}

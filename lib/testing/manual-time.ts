/** Each job's time stands still until a test moves it, so no tick comes by itself. */
export class ManualTime {
  private readonly times = new Map<string, number>();

  readonly nowMs = (job: string): number => {
    if (!this.times.has(job)) this.set(job, Date.now());
    return this.times.get(job)!;
  };

  set(job: string, nowMs: number): void {
    this.times.set(job, nowMs);
  }
}

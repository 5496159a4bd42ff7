import type { Cancel, Clock } from '../../support/clock';
import type { Log } from '../../support/log';
import { quoted } from '../../support/text';
import type { Declaration } from '../job';
import { MAX_JOBS } from '../limits';
import type { Schedule } from '../time/schedule';

const FIRST_WARNING = 3;

/**
 * Warns of runs that last beyond their job's next tick. It warns during the run, since the skipped
 * ticks are recorded only after the run has ended.
 */
export class Overruns {
  /**
   * For each job, how many ticks have fallen due during its runs. A run during which no tick falls
   * due resets the count.
   */
  private readonly counts = new Map<string, { ticks: number; warnAt: number }>();

  constructor(
    private readonly clock: Clock,
    private readonly log: Log,
  ) {}

  /** Call as a run starts, and call the result when it has ended. */
  watch(
    { name, missed }: Pick<Declaration, 'name' | 'missed'>,
    schedule: Schedule,
    startedAtMs: number,
  ): Cancel {
    let cancel: Cancel | undefined;
    let hasOverrun = false;
    const awaitTickAfter = (afterMs: number): void => {
      const tick = schedule.next(afterMs);
      if (tick === Infinity) return;
      cancel = this.clock.after(tick - afterMs, () => {
        hasOverrun = true;
        this.count(name, missed === 'all' ? 'delayed' : 'skipped');
        awaitTickAfter(tick);
      });
    };
    if (typeof schedule.source.time === 'string') awaitTickAfter(startedAtMs);
    return () => {
      cancel?.();
      if (!hasOverrun) this.counts.delete(name);
    };
  }

  private count(name: string, fate: string): void {
    // Without this limit, the count of a job that was removed would stay for ever.
    if (this.counts.size > MAX_JOBS) this.counts.clear();
    const count = this.counts.get(name) ?? { ticks: 0, warnAt: FIRST_WARNING };
    this.counts.set(name, count);
    if (++count.ticks < count.warnAt) return;
    count.warnAt *= 10;
    this.log.warn(
      `Job ${quoted(name)} runs longer than its interval: ${count.ticks} ticks ${fate} so far. Run it less often, or set timeoutMs.`,
    );
  }
}

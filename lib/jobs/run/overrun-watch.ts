import type { Cancel } from '../../support/clock';
import { quoted } from '../../support/text';
import type { JobContext } from '../context';
import type { Job } from '../job';

const FIRST_WARNING = 3;

/** Warns of runs that outlast their ticks, while they last: the skips are recorded only after. */
export class OverrunWatch {
  private ticks = 0;
  private warnAt = FIRST_WARNING;

  constructor(private readonly context: JobContext) {}

  /** Watches one run, until the function that it returns is called. */
  start(job: Job, onTick: (tick: number) => void): Cancel {
    const { agenda, time, log } = this.context;
    const ticksBefore = this.ticks;
    let cancel: Cancel | undefined;
    const awaitTickAfter = (afterMs: number): void => {
      const tick = job.schedule.next(afterMs);
      if (tick === Infinity) return;
      cancel = agenda.after(tick - afterMs, () => {
        if (++this.ticks >= this.warnAt) {
          this.warnAt *= 10;
          const effect = job.missed === 'all' ? 'delayed' : 'skipped';
          log.warn(
            `Job ${quoted(job.name)} runs longer than its interval: ${this.ticks} ticks ${effect} so far. Run it less often, or set timeoutMs.`,
          );
        }
        onTick(tick);
        awaitTickAfter(tick);
      });
    };
    awaitTickAfter(time.nowMs(job.name));
    return () => {
      cancel?.();
      if (this.ticks > ticksBefore) return;
      this.ticks = 0;
      this.warnAt = FIRST_WARNING;
    };
  }
}

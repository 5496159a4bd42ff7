import type { Cancel } from '../../support/clock';
import { quoted } from '../../support/text';
import type { JobContext } from '../context';
import type { Job } from '../job';

const FIRST_WARNING = 3;

/** The ticks that fell due during a job's last runs, each of which had some. */
export interface Overruns {
  ticks: number;
  warnAt: number;
}

/**
 * Watches one run, until the function that it returns is called. It warns of runs that outlast their
 * ticks while they last, since the skips are recorded only after.
 */
export function watchOverruns(
  { agenda, timeOf, log }: JobContext,
  job: Job,
  memory: { overruns?: Overruns },
  onTick?: (tick: number) => void,
): Cancel {
  const ticksBefore = memory.overruns?.ticks;
  let cancel: Cancel | undefined;
  const awaitTickAfter = (afterMs: number): void => {
    const tick = job.schedule.next(afterMs);
    if (tick === Infinity) return;
    cancel = agenda.after(tick - afterMs, () => {
      const overruns = (memory.overruns ??= { ticks: 0, warnAt: FIRST_WARNING });
      if (++overruns.ticks >= overruns.warnAt) {
        overruns.warnAt *= 10;
        const effect = job.missed === 'all' ? 'delayed' : 'skipped';
        log.warn(
          `Job ${quoted(job.name)} runs longer than its interval: ${overruns.ticks} ticks ${effect} so far. Run it less often, or set timeoutMs.`,
        );
      }
      onTick?.(tick);
      awaitTickAfter(tick);
    });
  };
  awaitTickAfter(timeOf(job.name));
  return () => {
    cancel?.();
    if (memory.overruns?.ticks === ticksBefore) memory.overruns = undefined;
  };
}

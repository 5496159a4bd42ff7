import type { Cancel } from '../../support/clock';
import { quoted } from '../../support/text';
import type { JobContext } from '../context';
import type { Job } from '../job';
import type { JobRecord } from '../record/records';
import { isSameSource, type Schedule, tryParse } from '../time/schedule';

const FIRST_WARNING = 3;

/** The ticks that fell due during a job's last runs, each of which had some. */
export interface Overruns {
  ticks: number;
  warnAt: number;
}

/**
 * Watches the ticks that fall due during one run. It warns of runs that outlast their ticks while they
 * last, since the skips are recorded only after.
 */
export class OverrunWatch {
  private readonly startedAtMs: number;
  private readonly ticksBefore: number | undefined;
  private schedule: Schedule;
  private cancel: Cancel | undefined;

  constructor(
    private readonly context: JobContext,
    private readonly job: Job,
    private readonly memory: { overruns?: Overruns },
    /** Is told of each tick that waits for the run. */
    private readonly onWait?: (tick: number) => void,
  ) {
    this.startedAtMs = context.timeOf(job.name);
    this.ticksBefore = memory.overruns?.ticks;
    this.schedule = job.schedule;
    this.awaitTickAfter(this.startedAtMs);
  }

  /** A stored schedule may be given other times during its run. */
  follow({ handler, schedule: source, through }: JobRecord): void {
    if (handler === undefined || isSameSource(source, this.schedule.source)) return;
    this.cancel?.();
    this.schedule = tryParse(source) ?? this.schedule;
    this.awaitTickAfter(
      Math.max(through, this.startedAtMs - 1),
      this.context.timeOf(this.job.name),
    );
  }

  stop(): void {
    this.cancel?.();
    if (this.memory.overruns?.ticks === this.ticksBefore) this.memory.overruns = undefined;
  }

  private awaitTickAfter(afterMs: number, nowMs = afterMs): void {
    const tick = this.schedule.next(afterMs);
    if (tick === Infinity) return;
    this.cancel = this.context.agenda.after(Math.max(tick - nowMs, 0), () => {
      const isOneOff = typeof this.schedule.source.time === 'number';
      if (!isOneOff) this.count();
      if (isOneOff || this.job.missed === 'all') this.onWait?.(tick);
      this.awaitTickAfter(tick);
    });
  }

  private count(): void {
    const { name, missed } = this.job;
    const overruns = (this.memory.overruns ??= { ticks: 0, warnAt: FIRST_WARNING });
    if (++overruns.ticks < overruns.warnAt) return;
    overruns.warnAt *= 10;
    this.context.log.warn(
      `Job ${quoted(name)} runs longer than its interval: ${overruns.ticks} ticks ${missed === 'all' ? 'delayed' : 'skipped'} so far. Run it less often, or set timeoutMs.`,
    );
  }
}

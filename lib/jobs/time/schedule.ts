/**
 * Invariant: a schedule is one fixed set of instants. Whoever asks, from wherever, gets the same
 * ticks, which `cron` alone does not promise around a change of the clocks. So an expression only
 * matches local times, and this file turns those into instants.
 *
 * A job with fixed hours runs once in a repeated hour, and runs right after the jump if its hour is
 * skipped. A job that runs in every hour follows real time.
 */
import { HOUR_MS } from '../../support/clock';
import { Memo } from '../../support/memo';
import { MAX_JOBS } from '../limits';
import { CronPattern } from './cron-pattern';
import { ZoneOffsets } from './zone-offsets';

/** A cron expression in a zone, `every <n> ms`, or one instant in epoch milliseconds. */
export interface ScheduleSource {
  readonly time: string | number;
  readonly zone: string;
  /** `startAt` and `endAt` bound the ticks, both inclusive. An interval counts from `startAt`. */
  readonly startAt?: number;
  readonly endAt?: number;
}

export function isSameSource(a: ScheduleSource, b: ScheduleSource): boolean {
  // Earlier releases have stored each expression in lower case.
  const isSameTime = String(a.time).toLowerCase() === String(b.time).toLowerCase();
  return isSameTime && a.zone === b.zone && a.startAt === b.startAt && a.endAt === b.endAt;
}

export const MIN_INTERVAL_MS = 1000;
const INTERVAL = /^every (\d+) ms$/;
/** No zone changes its offset by more. */
const MAX_SHIFT_MS = 3 * HOUR_MS;
const MAX_GAPS = 3;
const MAX_COUNTED = 100;

/**
 * No tick lies between `fromMs` and `tick`, so `tick` is the next tick for any time from `fromMs`
 * until just before `tick`.
 */
interface Gap {
  readonly fromMs: number;
  readonly tick: number;
}

export class Schedule {
  private static readonly known = new Memo<string, Schedule>(MAX_JOBS);
  private readonly cron: CronPattern | undefined;
  /** Set for an interval, whose ticks are the multiples of this length. */
  readonly everyMs: number | undefined;
  private readonly offsets: ZoneOffsets;
  /** A cache of the gaps that were found last. As a rule they lie around the coming tick. */
  private gaps: Gap[] = [];

  /** Throws for a bad expression or zone. */
  static of({ time, zone, startAt, endAt }: ScheduleSource): Schedule {
    const whole = Schedule.known.get(`${zone} ${time}`, () => new Schedule({ time, zone }));
    return (startAt ?? endAt) === undefined
      ? whole
      : new Schedule({ time, zone, startAt, endAt }, whole);
  }

  /** `whole` is the same schedule without `startAt` and `endAt`. Many schedules can share it. */
  private constructor(
    readonly source: ScheduleSource,
    private readonly whole?: Schedule,
  ) {
    this.offsets = whole?.offsets ?? ZoneOffsets.of(source.zone);
    const everyMs = whole ? whole.everyMs : Number(INTERVAL.exec(String(source.time))?.[1]);
    if (everyMs! >= MIN_INTERVAL_MS) this.everyMs = everyMs;
    else if (typeof source.time === 'string') {
      this.cron = whole?.cron ?? new CronPattern(source.time);
    }
  }

  /** Whether the schedule has a `startAt` or an `endAt`, or syntax that `cron` lacks. */
  get isExtended(): boolean {
    return this.whole !== undefined || this.cron?.isExtended === true;
  }

  /** The first tick later than `afterMs`, or Infinity. */
  next(afterMs: number): number {
    const { cron, source, everyMs, whole } = this;
    if (whole) {
      const { startAt, endAt = Infinity } = source;
      const phaseMs = everyMs ? (startAt ?? 0) : 0;
      const tick = whole.next(Math.max(afterMs, (startAt ?? -Infinity) - 1) - phaseMs) + phaseMs;
      return tick <= endAt ? tick : Infinity;
    }
    if (everyMs) return (Math.floor(afterMs / everyMs) + 1) * everyMs;
    if (!cron) return Number(source.time) > afterMs ? Number(source.time) : Infinity;
    const secondMs = Math.floor(afterMs / 1000) * 1000;
    for (const gap of this.gaps) if (gap.fromMs <= secondMs && secondMs < gap.tick) return gap.tick;
    return this.findGap(cron, secondMs).tick;
  }

  /** The last tick in (afterMs, untilMs], found without walking a long gap. */
  last(afterMs: number, untilMs: number): number | undefined {
    if (untilMs <= afterMs) return undefined;
    let tick = this.next(afterMs);
    if (tick > untilMs) return undefined;
    // No tick lies in (highMs, untilMs].
    let highMs = untilMs;
    while (this.next(tick) <= highMs) {
      const middleMs = Math.floor((tick + highMs) / 2);
      const later = this.next(middleMs);
      if (later <= untilMs) tick = later;
      else highMs = middleMs;
    }
    return tick;
  }

  /** How many ticks lie in (afterMs, untilMs]; undefined when there are many. */
  count(afterMs: number, untilMs: number): number | undefined {
    let count = 0;
    for (let tick = this.next(afterMs); tick <= untilMs; tick = this.next(tick)) {
      if (++count > MAX_COUNTED) return undefined;
    }
    return count;
  }

  private findGap(cron: CronPattern, fromMs: number): Gap {
    const gap = { fromMs, tick: this.compute(cron, fromMs) };
    this.gaps = [gap, ...this.gaps.filter(({ tick }) => tick !== gap.tick).slice(0, MAX_GAPS - 1)];
    return gap;
  }

  private compute(cron: CronPattern, afterMs: number): number {
    let fromMs = afterMs;
    let offsetMs = this.offsets.at(fromMs);
    for (;;) {
      const localMs = cron.next(fromMs + offsetMs);
      if (localMs === Infinity) return Infinity;
      const tick = localMs - offsetMs;
      const changeMs = this.offsets.changeBetween(fromMs, tick, offsetMs);
      if (changeMs === undefined) {
        if (!this.isRepeated(tick, offsetMs) || cron.hasEveryHour) return tick;
        fromMs = tick;
        continue;
      }
      const shiftMs = this.offsets.at(changeMs) - offsetMs;
      if (tick < changeMs + shiftMs && !cron.hasEveryHour) return changeMs;
      fromMs = changeMs - 1000;
      offsetMs += shiftMs;
    }
  }

  private isRepeated(tick: number, offsetMs: number): boolean {
    const backMs = this.offsets.at(tick - MAX_SHIFT_MS) - offsetMs;
    return backMs > 0 && this.offsets.at(tick - backMs) !== offsetMs;
  }
}

/**
 * Undefined if the source cannot be parsed here. The replica that stored it may know zones or
 * syntax that this replica does not.
 */
export function tryParse(source: ScheduleSource): Schedule | undefined {
  try {
    return Schedule.of(source);
  } catch {
    return undefined;
  }
}

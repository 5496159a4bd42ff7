/**
 * Invariant: a schedule is one fixed set of instants. Whoever asks, from wherever, gets the same
 * ticks, which `cron` alone does not promise around a change of the clocks. So `cron` only matches
 * local times, and they are turned into instants here. A job with fixed hours runs once in a
 * repeated hour, and right after the jump for a skipped one. Any other follows real time.
 */
import { CronTime } from 'cron';
import { Info, type Zone } from 'luxon';
import { MAX_JOBS } from '../job';

/** A cron expression in a zone, `every <n> ms`, or one instant in epoch milliseconds. */
export interface ScheduleSource {
  readonly time: string | number;
  readonly zone: string;
}

export const MIN_INTERVAL_MS = 1000;
const INTERVAL = /^every (\d+) ms$/;
const HOUR_MS = 3_600_000;
/** No zone changes its offset twice within this time, nor by more than MAX_SHIFT_MS. */
const STRIDE_MS = 5 * 24 * HOUR_MS;
const MAX_SHIFT_MS = 3 * HOUR_MS;
const DAY_MS = 24 * HOUR_MS;
/** After 400 years, dates fall on the same weekdays again. */
const CALENDAR_CYCLE_MS = 146_097 * DAY_MS;
const MAX_REMEMBERED = 20_000;
const MAX_GAPS = 3;
const MAX_COUNTED = 100;

/** Computing a tick takes 0.1 ms, and many jobs share a schedule. */
function remembered<K, V>(cache: Map<K, V>, limit: number, key: K, compute: () => V): V {
  if (!cache.has(key)) {
    if (cache.size >= limit) cache.clear();
    cache.set(key, compute());
  }
  return cache.get(key)!;
}

/** No tick lies between these two, so `tick` is the answer for any time from `fromMs` up to it. */
interface Gap {
  readonly fromMs: number;
  readonly tick: number;
}

export class Schedule {
  private static readonly known = new Map<string, Schedule>();
  private static readonly ticks = new Map<string, number>();
  private static count = 0;
  private readonly cron: CronTime | undefined;
  /** Set for the multiples of an interval. */
  readonly everyMs: number | undefined;
  private readonly zone: Zone;
  private isNever = false;
  private readonly id = Schedule.count++;
  /** Those that were found last: the ones around the coming tick, as a rule. */
  private gaps: Gap[] = [];

  /** Throws for a bad expression or zone. */
  static of({ time, zone }: ScheduleSource): Schedule {
    const key = `${zone} ${time}`;
    return remembered(Schedule.known, MAX_JOBS, key, () => new Schedule({ time, zone }));
  }

  private constructor(readonly source: ScheduleSource) {
    this.zone = Info.normalizeZone(source.zone);
    if (!this.zone.isValid) throw new Error(`unknown time zone "${source.zone}"`);
    const everyMs = Number(INTERVAL.exec(String(source.time))?.[1]);
    if (everyMs >= MIN_INTERVAL_MS) this.everyMs = everyMs;
    else if (typeof source.time === 'string') this.cron = new CronTime(source.time, 'UTC');
  }

  /** The first tick later than `afterMs`, or Infinity. */
  next(afterMs: number): number {
    const { cron, source, everyMs } = this;
    if (everyMs) return (Math.floor(afterMs / everyMs) + 1) * everyMs;
    if (!cron) return Number(source.time) > afterMs ? Number(source.time) : Infinity;
    const secondMs = Math.floor(afterMs / 1000) * 1000;
    for (const gap of this.gaps) if (gap.fromMs <= secondMs && secondMs < gap.tick) return gap.tick;
    return this.findGap(cron, secondMs).tick;
  }

  /** Like `next`, and works out the tick after that too, so that nothing is left to do when it is due. */
  prepare(afterMs: number): number {
    const tick = this.next(afterMs);
    if (tick < Infinity) this.next(tick);
    return tick;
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

  private findGap(cron: CronTime, fromMs: number): Gap {
    const key = `${this.id} ${fromMs}`;
    const gap = {
      fromMs,
      tick: remembered(Schedule.ticks, MAX_REMEMBERED, key, () => this.compute(cron, fromMs)),
    };
    this.gaps = [gap, ...this.gaps.filter(({ tick }) => tick !== gap.tick).slice(0, MAX_GAPS - 1)];
    return gap;
  }

  private compute(cron: CronTime, afterMs: number): number {
    let fromMs = afterMs;
    let offsetMs = this.offsetAt(fromMs);
    for (;;) {
      const localMs = this.nextLocal(cron, fromMs + offsetMs);
      if (localMs === Infinity) return Infinity;
      const tick = localMs - offsetMs;
      const changeMs = this.changeBetween(fromMs, tick, offsetMs);
      if (changeMs === undefined) {
        if (!this.isRepeated(tick, offsetMs) || this.hasEveryHour(cron, localMs)) return tick;
        fromMs = tick;
        continue;
      }
      const shiftMs = this.offsetAt(changeMs) - offsetMs;
      if (tick < changeMs + shiftMs && !this.hasEveryHour(cron, localMs)) return changeMs;
      fromMs = changeMs - 1000;
      offsetMs += shiftMs;
    }
  }

  private nextLocal(cron: CronTime, localMs: number): number {
    if (this.isNever) return Infinity;
    // `cron` looks no further than eight years from the real clock, so a far date is asked for
    // some cycles earlier.
    const cycles = Math.ceil((localMs - Date.now() - 365 * DAY_MS) / CALENDAR_CYCLE_MS);
    const backMs = Math.max(cycles, 0) * CALENDAR_CYCLE_MS;
    try {
      return cron.getNextDateFrom(new Date(localMs - backMs), 'UTC').toMillis() + backMs;
    } catch {
      this.isNever = true;
      return Infinity;
    }
  }

  /** `toJSON` also gives `*` for hours 0 to 22, so the last hour is tried on a day with a tick. */
  private hasEveryHour(cron: CronTime, localTickMs: number): boolean {
    const dayEndMs = (Math.floor(localTickMs / DAY_MS) + 1) * DAY_MS;
    return cron.toJSON()[2] === '*' && this.nextLocal(cron, dayEndMs - HOUR_MS - 1000) < dayEndMs;
  }

  /** The first second in (fromMs, toMs] whose offset is not `offsetMs`. */
  private changeBetween(fromMs: number, toMs: number, offsetMs: number): number | undefined {
    for (let low = fromMs; low < toMs; low += STRIDE_MS) {
      let high = Math.min(low + STRIDE_MS, toMs);
      if (this.offsetAt(high) === offsetMs) continue;
      while (high - low > 1000) {
        const middle = low + Math.floor((high - low) / 2000) * 1000;
        if (this.offsetAt(middle) === offsetMs) low = middle;
        else high = middle;
      }
      return high;
    }
    return undefined;
  }

  private isRepeated(tick: number, offsetMs: number): boolean {
    const backMs = this.offsetAt(tick - MAX_SHIFT_MS) - offsetMs;
    return backMs > 0 && this.offsetAt(tick - backMs) !== offsetMs;
  }

  private offsetAt(ms: number): number {
    return this.zone.offset(ms) * 60_000;
  }
}

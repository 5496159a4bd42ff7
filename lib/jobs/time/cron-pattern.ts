/**
 * The local times that a cron expression matches. `cron` reads its fields. The search is done here,
 * since that of `cron` takes half a millisecond, which is a minute for a full group.
 */
import { CronTime } from 'cron';
import { Memo } from '../../support/memo';

const DAY_MS = 86_400_000;
/** From one 29 February to the next can be eight years. */
const HORIZON_DAYS = 9 * 366;

/** Second, minute, hour, day, month and weekday. */
const RANGES = [
  [0, 59],
  [0, 59],
  [0, 23],
  [1, 31],
  [1, 12],
  [0, 6],
] as const;
/** A Saturday, on which every field has its last value. */
const ALL_LAST_MS = Date.UTC(2022, 11, 31, 23, 59, 59);

type Values = readonly number[];

const fields = new Memo<string, Values>(10_000);

/** Rising. */
function valuesOf(text: string, index: number): Values {
  return fields.get(`${index} ${text}`, () => {
    const alone = new CronTime(
      RANGES.map((_, each) => (each === index ? text : '*')).join(' '),
      'UTC',
    );
    const list = alone.toJSON()[index]!;
    if (list !== '*') return list.split(',').map(Number);
    // It also gives `*` for all values but the last.
    const [first, last] = RANGES[index]!;
    const hasLast =
      alone.getNextDateFrom(new Date(ALL_LAST_MS - 1000), 'UTC').toMillis() === ALL_LAST_MS;
    return Array.from({ length: last - first + Number(hasLast) }, (_, step) => first + step);
  });
}

export class CronPattern {
  private readonly fields: [Values, Values, Values, Values, Values, Values];

  /** Throws for a bad expression. */
  constructor(expression: string) {
    const texts = expression.trim().split(/\s+/);
    const hasFields = texts.length === 5 || texts.length === 6;
    const all = hasFields ? ['0', ...texts].slice(-6) : new CronTime(expression, 'UTC').toJSON();
    this.fields = all.map(valuesOf) as CronPattern['fields'];
  }

  get hasEveryHour(): boolean {
    return this.fields[2].length === 24;
  }

  /** The first match later than that second, or Infinity. Local times are counted as if they were UTC. */
  next(afterMs: number): number {
    const firstDay = Math.floor((afterMs + 1000) / DAY_MS);
    for (let day = firstDay; day < firstDay + HORIZON_DAYS; day++) {
      const date = new Date(day * DAY_MS);
      if (!this.fields[4].includes(date.getUTCMonth() + 1)) {
        day += Math.max(28 - date.getUTCDate(), 0);
      } else if (this.hasDay(date)) {
        const second = this.secondFrom((afterMs + 1000 - day * DAY_MS) / 1000);
        if (second !== undefined) return day * DAY_MS + second * 1000;
      }
    }
    return Infinity;
  }

  /** If both the days and the weekdays are restricted, either will do. */
  private hasDay(date: Date): boolean {
    const [, , , days, , weekdays] = this.fields;
    const [isDay, isWeekday] = [
      days.includes(date.getUTCDate()),
      weekdays.includes(date.getUTCDay()),
    ];
    return days.length < 31 && weekdays.length < 7 ? isDay || isWeekday : isDay && isWeekday;
  }

  /** The first second of a day that matches, from that one on. */
  private secondFrom(from: number): number | undefined {
    const [seconds, minutes, hours] = this.fields;
    for (const hour of hours) {
      if ((hour + 1) * 3600 <= from) continue;
      for (const minute of minutes) {
        const start = hour * 3600 + minute * 60;
        const second = start + 60 > from ? seconds.find((each) => start + each >= from) : undefined;
        if (second !== undefined) return start + second;
      }
    }
    return undefined;
  }
}

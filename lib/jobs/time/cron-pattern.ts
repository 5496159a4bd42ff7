/**
 * The local times that a cron expression matches. The package `cron` parses the fields, and
 * `cron-parser` parses the items with `L` or `#`. The search for the next match is done here, since
 * a search by `cron` takes half a millisecond, which adds up to a minute for a full group.
 */
import { CronTime } from 'cron';
import { CronExpressionParser } from 'cron-parser';
import { DAY_MS } from '../../support/clock';
import { range } from '../../support/lists';
import { Memo } from '../../support/memo';

/** From one 29 February to the next can be eight years. */
const HORIZON_DAYS = 9 * 366;
/** From one fifth Monday of a February to the next can be forty years. */
const LONG_HORIZON_DAYS = 41 * 366;
const [DAYS, WEEKDAYS] = [3, 5];
const IS_POSITIONAL = /[l#]/i;

/** Second, minute, hour, day, month and weekday. */
const RANGES = [
  [0, 59],
  [0, 59],
  [0, 23],
  [1, 31],
  [1, 12],
  [0, 6],
] as const;
type Values = readonly number[];

const fields = new Memo<string, Values>(10_000);

/** The values that the field at `index` matches, in rising order. */
function valuesOf(text: string, index: number): Values {
  return fields.get(`${index} ${text}`, () => {
    const alone = new CronTime(
      RANGES.map((_, each) => (each === index ? text : '*')).join(' '),
      'UTC',
    );
    const list = alone.toJSON()[index]!;
    if (list !== '*') return list.split(',').map(Number);
    // `cron` also gives `*` for a field that has all values but the last, so that value is probed.
    const [first, last] = RANGES[index]!;
    const probeMs = lastValueAtMs(index);
    const hasLast = alone.getNextDateFrom(new Date(probeMs - 1000), 'UTC').toMillis() === probeMs;
    return range(last - first + Number(hasLast)).map((step) => first + step);
  });
}

/**
 * A moment at which the field has its last value. The moment is near the present, since `cron`
 * refuses dates that are far away.
 */
function lastValueAtMs(index: number): number {
  const yearEnd = new Date(Date.UTC(new Date(Date.now()).getUTCFullYear(), 11, 31, 23, 59, 59));
  return yearEnd.getTime() + (index === WEEKDAYS ? 6 - yearEnd.getUTCDay() : 0) * DAY_MS;
}

/** A day by its place in the month. */
interface Position {
  /** Undefined for the last day of the month. */
  readonly weekday?: number;
  readonly nth: number | 'last';
}

/**
 * `H` stands for a random value, and is refused in a new schedule. For a schedule that is already
 * stored with an `H`, this fixed seed makes all processes draw the same value.
 */
const SAME_DRAW = { hashSeed: 'nestjs-zk-leader' };

const positions = new Memo<string, Position>(1000);

function positionOf(item: string, index: number): Position {
  return positions.get(`${index} ${item}`, () => {
    if (index === DAYS) {
      if (item.toUpperCase() === 'L') return { nth: 'last' };
      throw new Error(`the day "${item}" is not supported. Only L by itself is, for the last day`);
    }
    const { dayOfWeek } = CronExpressionParser.parse(
      `* * * * * ${item.toUpperCase()}`,
      SAME_DRAW,
    ).fields;
    const weekdays = new Set(dayOfWeek.values.map((value) => Number.parseInt(String(value)) % 7));
    const [weekday = NaN] = weekdays;
    if (weekdays.size > 1 || Number.isNaN(weekday)) {
      throw new Error(
        `the weekday "${item}" is neither like 5L, for the last Friday, nor like MON#2`,
      );
    }
    return { weekday, nth: dayOfWeek.nthDay || 'last' };
  });
}

function isAt({ weekday, nth }: Position, date: Date): boolean {
  if (weekday !== undefined && weekday !== date.getUTCDay()) return false;
  if (nth !== 'last') return Math.ceil(date.getUTCDate() / 7) === nth;
  const later = new Date(date.getTime() + (weekday === undefined ? 1 : 7) * DAY_MS);
  return later.getUTCMonth() !== date.getUTCMonth();
}

export class CronPattern {
  /** Whether it has `L`, `#` or `?`, which `cron` cannot read. */
  readonly isExtended: boolean;
  /** The items with `L` or `#`, by the index of their field. */
  private readonly positions: Position[][] = [];
  private readonly fields: [Values, Values, Values, Values, Values, Values];

  /** Throws for a bad expression. */
  constructor(expression: string) {
    const texts = expression.trim().split(/\s+/);
    const hasFields = texts.length === 5 || texts.length === 6;
    const all = hasFields ? ['0', ...texts].slice(-6) : new CronTime(expression, 'UTC').toJSON();
    this.isExtended = [all[DAYS], all[WEEKDAYS]].some(
      (text) => text === '?' || IS_POSITIONAL.test(text!),
    );
    this.fields = all.map((text, index) => this.read(text, index)) as CronPattern['fields'];
  }

  get hasEveryHour(): boolean {
    return this.fields[2].length === 24;
  }

  /**
   * The first match later than the second `afterMs`, or Infinity. Both are local times, counted as
   * if they were UTC.
   */
  next(afterMs: number): number {
    const firstDay = Math.floor((afterMs + 1000) / DAY_MS);
    const lastDay = firstDay + (this.isExtended ? LONG_HORIZON_DAYS : HORIZON_DAYS);
    for (let day = firstDay; day < lastDay; day++) {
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

  private read(text: string, index: number): Values {
    if (!this.isExtended || (index !== DAYS && index !== WEEKDAYS)) return valuesOf(text, index);
    const items = text === '?' ? ['*'] : text.split(',');
    if (items.includes('')) throw new Error(`"${text}" has an empty item`);
    const plain = items.filter((item) => !IS_POSITIONAL.test(item));
    this.positions[index] = items
      .filter((item) => IS_POSITIONAL.test(item))
      .map((item) => positionOf(item, index));
    return plain.length > 0 ? valuesOf(plain.join(), index) : [];
  }

  /** If both the days and the weekdays are restricted, a date needs to match only one of them. */
  private hasDay(date: Date): boolean {
    const [, , , days, , weekdays] = this.fields;
    const isPlaced = (index: number): boolean =>
      this.positions[index]?.some((position) => isAt(position, date)) ?? false;
    const isDay = days.includes(date.getUTCDate()) || isPlaced(DAYS);
    const isWeekday = weekdays.includes(date.getUTCDay()) || isPlaced(WEEKDAYS);
    return days.length < 31 && weekdays.length < 7 ? isDay || isWeekday : isDay && isWeekday;
  }

  /** The first matching second of a day, at or after the second `from`. */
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

import { DateTime } from 'luxon';
import * as v from 'valibot';
import { flag, NAME, typed, unquoted } from '../support/validation';
import type { Flag, Flags } from './command';

export function toggle(help: string, short?: string): Flag<boolean | undefined> {
  return { help, short, schema: flag };
}

const UNIT_MS: Record<string, number> = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5, w: 6048e5 };
const DURATION =
  /^(\d+(?:\.\d+)?)\s*(ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?)$/;

function readDuration(text: string): unknown {
  if (text === '0') return 0;
  const [, amount, unit] = DURATION.exec(text.toLowerCase()) ?? [];
  if (unit === undefined) return text;
  return Math.round(Number(amount) * (UNIT_MS[unit] ?? UNIT_MS[unit.charAt(0)]!));
}

/** In milliseconds. A bare number is refused: "30" could mean days or seconds. */
export function duration(help: string): Flag<number | undefined> {
  const number = v.number('not a time with a unit, such as 500ms, 90s, 15m, 12h or 30d.');
  return { help, value: 'time', schema: typed(v.optional(number), readDuration) };
}

/**
 * Reads a time as `history` prints it, in this host's zone, or in ISO 8601. A duration such as
 * `12h` means that long ago.
 */
function readTime(text: string): unknown {
  const agoMs = readDuration(text);
  if (typeof agoMs === 'number') return new Date(Date.now() - agoMs);
  const time = DateTime.fromISO(text.replace(' ', 'T'));
  return time.isValid ? time.toJSDate() : text;
}

export function date(help: string): Flag<Date | undefined> {
  const schema = v.date('not a time such as "2027-01-31 03:00:00", nor one ago such as 12h.');
  return { help, value: 'date', schema: typed(v.optional(schema), readTime) };
}

/**
 * A flag whose value is a name or a prefix. A blank value is refused, since it would match more
 * jobs than were meant.
 */
export function named(help: string, value: string): Flag<string | undefined> {
  const clean = v.transform((text: unknown) => (typeof text === 'string' ? unquoted(text) : text));
  return { help, value, schema: v.pipe(v.unknown(), clean, NAME) };
}

/**
 * Any string passes here. `resolveTarget` checks the value as it resolves the library's own
 * settings.
 */
const setting = typed(v.optional(v.string()));

export const COMMON_FLAGS = {
  connect: {
    help: 'the servers, such as zk1:2181,zk2:2181 (default: ZK_CONNECT)',
    value: 'servers',
    short: 'c',
    schema: setting,
  },
  name: {
    help: 'the group (default: ZK_LEADER_NAME)',
    value: 'group',
    short: 'n',
    schema: setting,
  },
  json: toggle('print JSON'),
  help: toggle('explain the program, or one command', 'h'),
  version: toggle('print the version', 'v'),
} satisfies Flags;

import { h } from './dom.mjs';

const UNITS: [name: string, ms: number][] = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
];
const DATE_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'long' });

/**
 * Formats a duration in its largest unit. The next smaller unit is added while the first number is
 * below ten.
 */
export function duration(ms: number): string {
  const index = UNITS.findIndex(([, size]) => ms >= size);
  const [unit, next] = [UNITS[index], UNITS[index + 1]];
  if (!unit) return `${Math.round(ms)} ms`;
  const whole = Math.floor(ms / unit[1]);
  const rest = next && whole < 10 ? Math.floor((ms % unit[1]) / next[1]) : 0;
  return `${whole} ${unit[0]}${rest > 0 ? ` ${rest} ${next?.[0]}` : ''}`;
}

/** Formats a time in the browser's language and time zone, and names the zone. */
export function dateTime(time: string | number): string {
  return DATE_TIME.format(new Date(time));
}

export function relativeTime(iso: string, nowMs: number): HTMLElement {
  const aheadMs = Date.parse(iso) - nowMs;
  const distance = duration(Math.max(Math.abs(aheadMs), 1000));
  const text = aheadMs > 0 ? `in ${distance}` : aheadMs > -1000 ? 'just now' : `${distance} ago`;
  return h('time', { datetime: iso, title: dateTime(iso) }, text);
}

export function capitalised(word: string): string {
  return word.charAt(0).toUpperCase() + word.slice(1);
}

export function count(amount: number): string {
  return amount.toLocaleString('en-US');
}

/** Users' text, set apart so that its writing direction cannot spill over. */
export function verbatim(text: string, className?: string): HTMLElement {
  return h('bdi', { class: className }, text);
}

import { Duration } from 'luxon';

export function formatDuration(ms: number): string {
  if (ms < 10_000) return `${Math.round(ms)}ms`;
  return Duration.fromObject({ seconds: Math.round(ms / 1000) }, { locale: 'en' })
    .shiftTo('days', 'hours', 'minutes', 'seconds')
    .toHuman({ unitDisplay: 'narrow', listStyle: 'narrow', showZeros: false })
    .replaceAll(',', '');
}

import type { JobOutcome } from '../job.types';
import type { Entry } from './records';

const WORST_FIRST: JobOutcome[] = [
  'cancelled',
  'failed',
  'interrupted',
  'missed',
  'postponed',
  'succeeded',
];

/** A tick has the outcome and the replica of its worst part, and lasts as long as its longest. */
export function summarize(
  parts: Entry[],
): Pick<Entry, 'outcome' | 'replica' | 'error'> & { durationMs: number } {
  const durationMs = Math.max(...parts.map((part) => part.durationMs ?? 0));
  const ranked = WORST_FIRST.flatMap((outcome) => parts.filter((part) => part.outcome === outcome));
  const { outcome = 'succeeded', replica } = ranked[0] ?? {};
  const reasons = new Set(
    ranked.flatMap((part) => (part.outcome === 'succeeded' ? [] : [part.error])),
  );
  const errors = [...reasons].map((reason) => {
    const indices = parts.flatMap((part, index) =>
      part.outcome !== 'succeeded' && part.error === reason ? index : [],
    );
    return `shard${indices.length > 1 ? 's' : ''} ${indices.join(', ')}: ${reason}`;
  });
  return { outcome, replica, durationMs, error: errors.join('; ') || undefined };
}

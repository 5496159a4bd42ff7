import type { JobOutcome } from '../job.types';
import type { Entry, ShardRecord } from './records';

const WORST_FIRST: JobOutcome[] = [
  'cancelled',
  'failed',
  'interrupted',
  'missed',
  'postponed',
  'succeeded',
];

/** A part that is past the split will never take it up. Only lost znodes and a late write cause that. */
export function hasEnded(record: ShardRecord | undefined, serial: number): boolean {
  if (record?.serial !== serial) return record !== undefined && record.serial > serial;
  return !record.claim && !record.pending;
}

/** A tick has the outcome, the cause and the replica of its worst part, and lasts as long as its longest. */
export function summarize(
  parts: Entry[],
): Pick<Entry, 'outcome' | 'replica' | 'error' | 'origin'> & { durationMs: number } {
  const durationMs = Math.max(...parts.map((part) => part.durationMs ?? 0));
  const ranked = WORST_FIRST.flatMap((outcome) => parts.filter((part) => part.outcome === outcome));
  const { outcome = 'succeeded', replica, origin } = ranked[0] ?? {};
  const reasons = new Set(
    ranked.flatMap((part) => (part.outcome === 'succeeded' ? [] : [part.error])),
  );
  const errors = [...reasons].map((reason) => {
    const indices = parts.flatMap((part, index) =>
      part.outcome !== 'succeeded' && part.error === reason ? index : [],
    );
    return `${shardsText(indices)}: ${reason}`;
  });
  return { outcome, replica, origin, durationMs, error: errors.join('; ') || undefined };
}

export function shardsText(indices: number[]): string {
  return `shard${indices.length > 1 ? 's' : ''} ${indices.join(', ')}`;
}

import type { JobOutcome } from '../job.types';
import { CHANGED, type Entry } from './entry';
import type { JobRecord, Run } from './record';
import type { Ending } from './runs';

const WORST_FIRST: JobOutcome[] = [
  'cancelled',
  'failed',
  'interrupted',
  'missed',
  'postponed',
  'succeeded',
];

/**
 * A tick has the outcome, the cause and the replica of its worst shard, and the duration of its
 * longest shard.
 */
function summarize(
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

/**
 * How a split tick ends, once all its shards have ended. The tick gets no further attempt, since
 * each shard has had its own retries.
 */
export function endingOfSplit(run: Run, shards: readonly (JobRecord | undefined)[]): Ending {
  // The shards of a schedule that was removed keep no outcome.
  if (run.isOrphaned) {
    return { outcome: 'interrupted', reason: 'final', durationMs: 0, error: CHANGED };
  }
  const entries = shards.map((shard): Entry => shard?.history[0] ?? { tick: 0, outcome: 'missed' });
  const done = entries.flatMap(({ outcome }, index) => (outcome === 'succeeded' ? index : []));
  return { ...summarize(entries), reason: 'final', parts: { shards: shards.length, done } };
}

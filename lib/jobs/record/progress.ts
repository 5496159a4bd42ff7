/**
 * What is kept of a tick that did not succeed, so that running it again carries on. No I/O.
 *
 * Invariant: a tick that has left progress is in `unfinished`, or no later than `forgotten`.
 */
import { entryFor, historyOf } from './history';
import type { Progress, RunRecord } from './records';

const MAX_KEPT = 8;
/** Each run rewrites the record. The largest progress fits. */
const MAX_KEPT_BYTES = 20_000;

/** Undefined if the tick has left none, and 'lost' if it may have. */
export function progressOf(record: RunRecord, tick: number): Progress | 'lost' | undefined {
  const kept = record.unfinished?.find((each) => each.tick === tick);
  if (kept || tick > (record.forgotten ?? -Infinity)) return kept;
  const last = entryFor(historyOf(record), tick);
  const hasNeverStarted = last?.lastTick !== undefined;
  return hasNeverStarted || last?.outcome === 'succeeded' ? undefined : 'lost';
}

/** The fields that change when this replaces what is kept of its tick. */
export function withProgress(
  record: RunRecord,
  { tick, data, checkpoint, parts }: Progress,
): Pick<RunRecord, 'unfinished' | 'forgotten'> {
  // A shard has its data from the job.
  const progress = 'serial' in record ? { checkpoint } : { data, checkpoint, parts };
  const hasAny = Object.values(progress).some((value) => value !== undefined);
  if (!hasAny && !record.unfinished) return {};
  const others = (record.unfinished ?? []).filter((each) => each.tick !== tick);
  const kept = hasAny ? [{ tick, ...progress }, ...others] : others;
  let { forgotten } = record;
  while (kept.length > MAX_KEPT || Buffer.byteLength(JSON.stringify(kept)) > MAX_KEPT_BYTES) {
    forgotten = Math.max(kept.pop()!.tick, forgotten ?? -Infinity);
  }
  return { unfinished: kept.length > 0 ? kept : undefined, forgotten };
}

/** What an operator does to a job: `pause`, `resume`, `cancel` and `unschedule`. */
import { CANCELLED, isRun } from './entry';
import { entryFor, lastRunOf } from './history';
import { pastOneOffsOf } from './one-offs';
import { addEntry, applyPause, drop, passOver } from './outcomes';
import { historyOf } from './packed-history';
import { blankRecord, type Draft } from './record';
import { endTick, entryOf } from './runs';

export interface CancelEvent {
  readonly type: 'cancel';
  /** The ticks up to this time were due when `cancel` was called. */
  readonly dueMs: number;
  /**
   * What to do with the run under way. `keep` spares a run that has begun since the call, `abort`
   * marks the run as cancelled, and `force` frees the job at once.
   */
  readonly run: 'keep' | 'abort' | 'force';
}

/** The name of a child znode that never exists. */
const ERASED_DATA = 'data-erased';

export function onPause(draft: Draft, nowMs: number): void {
  if (draft.pausedAt !== undefined) return;
  draft.pausedAt = nowMs;
  applyPause(draft, nowMs);
}

export function onResume(draft: Draft, nowMs: number): void {
  applyPause(draft, nowMs);
  draft.pausedAt = undefined;
}

export function onCancel(draft: Draft, event: CancelEvent): void {
  const { run } = draft;
  applyPause(draft, event.dueMs);
  for (const attempt of draft.owed) {
    drop(draft, attempt, { outcome: 'cancelled', error: CANCELLED });
  }
  passOver(draft, event.dueMs, 'cancelled', CANCELLED);
  if (!run || event.run === 'keep') return;
  // A tick that is split is ended by its shards.
  if (event.run === 'force' && !run.split) {
    draft.run = undefined;
    addEntry(draft, entryOf(run, { outcome: 'cancelled', error: `${CANCELLED} by force` }));
    endTick(draft, run.attempt, false);
  } else if (!run.isCancelled) draft.run = { ...run, isCancelled: true };
}

/**
 * Erases the schedule's data, checkpoints and history. The record that is left keeps a new run from
 * overlapping the run under way, and keeps a tick from being repeated.
 */
export function onRemove(draft: Draft): void {
  const { name, definition, run, started, lastRecurrence, splitSerial, unknownFields } = draft;
  const pastOneOffs = pastOneOffsOf(draft);
  const entries = historyOf(draft).filter(
    (entry) => isRun(entry) || entry.outcome === 'interrupted',
  );
  const interruptedOneOffs = pastOneOffs.filter(
    (time) =>
      draft.interruptedOneOffs.includes(time) || entryFor(entries, time)?.outcome === 'interrupted',
  );
  const erased = { data: undefined, checkpoint: undefined, input: undefined };
  Object.assign(draft, blankRecord(name), {
    // A runner that has yet to fetch the data must find the znode missing, and must not conclude
    // that the schedule has no data.
    definition: {
      ...definition,
      data: undefined,
      dataNode: run && definition.dataNode && ERASED_DATA,
    },
    run: run && { ...run, attempt: { ...run.attempt, ...erased }, isOrphaned: true },
    started,
    pastOneOffs,
    interruptedOneOffs,
    erasedRun: lastRunOf(draft),
    lastRecurrence,
    splitSerial,
    unknownFields,
  });
}

/**
 * How importing a schedule from a backup changes a record.
 *
 * Invariant: progress only moves forward. A tick that the record or the backup has begun, or has
 * passed over, is not owed afterwards.
 */
import { type DefineEvent, onDefine } from './definition';
import { waitingAttemptsOf } from './next';
import { newestOneOffs } from './one-offs';
import { addEntry, advanceThrough, drop, keepProgress } from './outcomes';
import { type Attempt, type Draft, type JobRecord, NONE, readyAtOf } from './record';
import { entryOf, MAX_STARTED_SPANS, onEnd } from './runs';
import { joinSpans } from './spans';

export interface Backup {
  readonly record: JobRecord;
  /**
   * True if the backup is from another group, from which this group has not imported before.
   * Otherwise this group may have run the backup's retries and triggers, and forgotten them since.
   */
  readonly isNewHere: boolean;
  /** Whether to record what is overdue as missed, since it may have run after the export. */
  readonly missesOverdue: boolean;
}

export interface ImportEvent extends Omit<DefineEvent, 'type'> {
  readonly type: 'import';
  readonly backup: Backup;
  /** Whether the group has no znode for the schedule. */
  readonly isMissing: boolean;
}

export const OVERDUE_MS = 300_000;
const UNDER_WAY = 'it was under way in a backup';
const OVERDUE = 'it was overdue in a backup';

export function onImport(draft: Draft, event: ImportEvent, nowMs: number): void {
  const { record: saved, isNewHere, missesOverdue } = event.backup;
  if (event.isMissing && (isNewHere || saved.isRemoved)) {
    Object.assign(draft, saved, { definition: event.definition });
  } else if (!saved.isRemoved) {
    onDefine(draft, { ...event, type: 'define' }, nowMs);
    catchUp(draft, saved, isNewHere);
  }
  if (missesOverdue && isOverdue(saved, nowMs) && isOverdue(draft, nowMs)) {
    missOverdue(draft, nowMs);
  }
}

/**
 * Whether the record owes work that is over five minutes late, and that no pause of its own holds.
 */
export function isOverdue(record: JobRecord, nowMs: number): boolean {
  const untilMs = nowMs - OVERDUE_MS;
  const isHeld = ({ trigger }: Attempt): boolean =>
    record.pausedAt !== undefined && trigger === undefined;
  const isLate = (attempt: Attempt): boolean => !isHeld(attempt) && readyAtOf(attempt) < untilMs;
  return isOverdueRun(record, untilMs) || waitingAttemptsOf(record, nowMs).some(isLate);
}

/**
 * Only a run from a backup has `NO_SESSION`. Such a run counts as interrupted, and so may be
 * retried.
 */
function isOverdueRun({ run }: JobRecord, untilMs: number): boolean {
  return run?.session === NO_SESSION && run.startedAt < untilMs;
}

function missOverdue(draft: Draft, nowMs: number): void {
  const untilMs = nowMs - OVERDUE_MS;
  if (isOverdueRun(draft, untilMs)) {
    const ending = { outcome: 'interrupted', error: OVERDUE, reason: 'final' } as const;
    onEnd(draft, { type: 'end', ending, policy: { missed: 'all', retries: 0 } }, nowMs);
  }
  for (const attempt of draft.owed) {
    if (readyAtOf(attempt) < untilMs) {
      drop(draft, attempt, { outcome: 'missed', error: OVERDUE });
    }
  }
  advanceThrough(draft, untilMs - 1, 'missed', OVERDUE);
}

/**
 * Merges the backup's progress into the record. If the record is paused and the backup is not, the
 * record stays paused.
 */
function catchUp(draft: Draft, saved: JobRecord, isNewHere: boolean): void {
  if (saved.through > draft.through) {
    draft.through = saved.through;
    draft.started = joinSpans([...draft.started, ...saved.started], MAX_STARTED_SPANS);
  }
  const pastOneOffs = newestOneOffs([...draft.pastOneOffs, ...saved.pastOneOffs]);
  if (pastOneOffs.some((time) => !draft.pastOneOffs.includes(time))) {
    draft.pastOneOffs = pastOneOffs;
  }
  draft.pausedAt ??= saved.pausedAt;

  // The rest is only for a schedule that was stored anew in this group, as at a boot, and has done
  // nothing yet.
  if (draft.history.length > 0 || draft.run) return;
  if (saved.history.length > 0) Object.assign(draft, { history: saved.history, past: saved.past });
  if (isNewHere && draft.owed.length === 0) {
    const { owed, unfinished, forgotten } = saved;
    Object.assign(draft, { owed, unfinished, forgotten });
  }
  if (saved.run && !saved.run.isOrphaned) {
    addEntry(draft, entryOf(saved.run, { outcome: 'interrupted', error: UNDER_WAY }));
    keepProgress(draft, saved.run.attempt);
  }
}

/** No member has this session, so a run that was under way at the export counts as interrupted. */
const NO_SESSION = 'exported';
/**
 * The serial of an open split in a backup. Real serials are zxids, which start again in another
 * ensemble, so this serial is below every zxid.
 */
const OPEN_SERIAL = 1;

/**
 * The record without the session and the serial that tie it to its ensemble. The schedule's data is
 * left out too, since the backup stores the data separately.
 */
export function portableJob(record: JobRecord): JobRecord {
  const { run, definition } = record;
  const split = run?.split && { ...run.split, serial: OPEN_SERIAL };
  return {
    ...record,
    definition: { ...definition, data: undefined, dataNode: undefined },
    run: run && { ...run, session: NO_SESSION, split },
  };
}

/** As `portableJob`, for a shard. `serial` names the split that the job has open, if any. */
export function portableShard(shard: JobRecord, serial = Infinity): JobRecord {
  const splitSerial = shard.splitSerial >= serial ? OPEN_SERIAL : 0;
  return shard.splitSerial === serial
    ? { ...portableJob(shard), splitSerial }
    : { ...shard, run: undefined, owed: NONE, splitSerial };
}

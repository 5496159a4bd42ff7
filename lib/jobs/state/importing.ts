/**
 * What a schedule from a backup makes of a record.
 *
 * Invariant: progress only moves forward. A tick that the record or the backup has begun, or has
 * passed over, is not owed afterwards.
 */
import { type DefineEvent, onDefine } from './definition';
import { waitingAttemptsOf } from './next';
import { advanceThrough, drop } from './outcomes';
import { type Attempt, type Draft, type JobRecord, NONE } from './record';
import { MAX_STARTED_SPANS, onEnd } from './runs';
import { joinSpans } from './spans';
import { newestOneOffs } from './steering';

export interface Backup {
  readonly record: JobRecord;
  /** If not, the group may have run the backup's retries and triggers, and forgotten them since. */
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

/** Whether the record owes work that is over five minutes late, and that no pause of its own holds. */
export function isOverdue(record: JobRecord, nowMs: number): boolean {
  const untilMs = nowMs - OVERDUE_MS;
  const isHeld = ({ trigger }: Attempt): boolean =>
    record.pausedAt !== undefined && trigger === undefined;
  const isLate = (attempt: Attempt): boolean =>
    !isHeld(attempt) && (attempt.wait?.notBefore ?? attempt.dueAt) < untilMs;
  return isOverdueRun(record, untilMs) || waitingAttemptsOf(record, nowMs).some(isLate);
}

/** Only a run from a backup has no session. It counts as interrupted, and so may be retried. */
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
    if ((attempt.wait?.notBefore ?? attempt.dueAt) < untilMs) {
      drop(draft, attempt, { outcome: 'missed', error: OVERDUE });
    }
  }
  advanceThrough(draft, untilMs - 1, 'missed', OVERDUE);
}

/** A pause that only the group has stays. */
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

  // It was stored anew here, as at a boot, and has done nothing yet.
  if (draft.history.length > 0 || draft.run || saved.history.length === 0) return;
  Object.assign(draft, { history: saved.history, past: saved.past });
  if (!isNewHere || draft.owed.length > 0) return;
  Object.assign(draft, {
    owed: saved.owed,
    unfinished: saved.unfinished,
    forgotten: saved.forgotten,
  });
}

/** No member has it, so a run that was under way counts as interrupted. */
const NO_SESSION = 'exported';
/** Serials are zxids, which start again in another ensemble. This one is below all of them. */
const OPEN_SERIAL = 1;

/** The record without what ties it to its ensemble. Its data goes into the backup by itself. */
export function portableJob(record: JobRecord): JobRecord {
  const { run, definition } = record;
  const split = run?.split && { ...run.split, serial: OPEN_SERIAL };
  return {
    ...record,
    definition: { ...definition, data: undefined, dataNode: undefined },
    run: run && { ...run, session: NO_SESSION, split },
  };
}

/** `serial` is that of the split which its job has open, if any. */
export function portableShard(shard: JobRecord, serial = Infinity): JobRecord {
  const splitSerial = shard.splitSerial >= serial ? OPEN_SERIAL : 0;
  return shard.splitSerial === serial
    ? { ...portableJob(shard), splitSerial }
    : { ...shard, run: undefined, owed: NONE, splitSerial };
}

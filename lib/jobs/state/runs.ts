/** The start of an attempt, what its runner notes meanwhile, and its end. */
import { backoffMs } from '../../support/backoff';
import { BROKEN_CLOCK_MS } from '../limits';
import { CANCELLED, type Entry, NOT_IN_TIME, spanOfRun } from './entry';
import { cooldownMsOf } from './next';
import { isStoredFor, showInterruption } from './one-offs';
import {
  addEntry,
  applyPause,
  drop,
  keepProgress,
  newestWaitingTick,
  passOver,
  replaceOwed,
  takeOut,
} from './outcomes';
import {
  type Attempt,
  type Draft,
  firstAttemptAt,
  hasLostHandler,
  isPlainTick,
  oneOffTimeOf,
  type Policy,
  type Progress,
  type Run,
  type RunClaim,
  ticksOf,
  type Wait,
} from './record';
import { covers, type Span, withoutTime } from './spans';

export interface StartEvent {
  readonly type: 'start';
  /** What `next` has given. */
  readonly attempt: Attempt;
  readonly claim: RunClaim;
  /** The server's clock at the record's last write. */
  readonly writtenAtMs: number;
}

export interface CheckpointEvent {
  readonly type: 'checkpoint';
  /** JSON. */
  readonly checkpoint: string;
}

export interface MarkEvent {
  readonly type: 'mark';
  readonly marks: Pick<Run, 'isStuck' | 'startWithinMs'>;
}

/** Gives up a claim whose handler was never called. */
export interface HandBackEvent {
  readonly type: 'hand back';
}

export interface EndEvent {
  readonly type: 'end';
  readonly ending: Ending;
  readonly policy: Policy;
}

export interface Ending extends Pick<
  Entry,
  'outcome' | 'startedAt' | 'durationMs' | 'error' | 'origin' | 'stack' | 'replica'
> {
  /** `final`: there is to be no further attempt, whatever retries are left. */
  readonly reason?: 'died' | 'shutdown' | 'final';
  /** For a postponed attempt: the wait that the handler has asked for. */
  readonly delayMs?: number;
  /** For a tick that was split. */
  readonly parts?: Progress['parts'];
}

export const MAX_STARTED_SPANS = 8;
/** The shortest postponement. A handler that keeps asking for 0 ms must not flood ZooKeeper. */
const MIN_DELAY_MS = 100;

export function onStart(draft: Draft, { attempt, claim, writtenAtMs }: StartEvent): void {
  const { tick, rerun } = attempt;
  const isAfterThrough = !draft.owed.includes(attempt) || rerun !== undefined;
  takeOut(draft, attempt);
  if (isAfterThrough && ticksOf(draft).next(draft.through) === tick) {
    draft.through = tick;
    noteStarted(draft, tick, writtenAtMs);
  }
  const { id, session, replica, startedAt, split } = claim;
  draft.run = { id, session, replica, startedAt, split, attempt };
}

export function onCheckpoint(draft: Draft, { checkpoint }: CheckpointEvent): void {
  const run = draft.run!;
  // A removed schedule has no further attempt, and must not have new content stored for it.
  if (!run.isOrphaned) draft.run = { ...run, attempt: { ...run.attempt, checkpoint } };
}

export function onHandBack(draft: Draft): void {
  const { attempt, isOrphaned, isCancelled } = draft.run!;
  draft.run = undefined;
  const { tick } = attempt;
  const isOneOff =
    isPlainTick(attempt) && (draft.pastOneOffs.includes(tick) || isStoredFor(draft, tick));
  if (isOneOff) {
    // The one-off has not begun after all. So it is due again, unless the schedule has been
    // replaced or removed meanwhile.
    draft.pastOneOffs = draft.pastOneOffs.filter((time) => time !== tick);
    if (!isStoredFor(draft, tick)) return;
    draft.started = withoutTime(draft.started, tick, MAX_STARTED_SPANS);
    draft.through = tick - 1;
    if (isCancelled && !isOrphaned) passOver(draft, tick, 'cancelled', CANCELLED);
  } else if (!isOrphaned) {
    oweAgain(draft, attempt.number > 1 ? attempt : { ...attempt, input: undefined });
    if (isCancelled) drop(draft, draft.owed.at(-1)!, { outcome: 'cancelled', error: CANCELLED });
  }
}

/** `nowMs` is when the attempt ended. */
export function onEnd(draft: Draft, { ending, policy }: EndEvent, nowMs: number): void {
  const run = draft.run!;
  const { attempt } = run;
  const { outcome, reason } = ending;
  const entry = entryOf(run, ending);
  draft.run = undefined;
  draft.erasedRun = run.isOrphaned ? spanOfRun(entry) : undefined;

  if (run.isOrphaned) {
    endOrphan(draft, run, entry);
  } else if (outcome === 'succeeded' || reason === 'final' || run.isCancelled) {
    const isCutShort = run.isCancelled && (outcome === 'interrupted' || outcome === 'postponed');
    addEntry(draft, isCutShort ? { ...entry, outcome: 'cancelled' } : entry);
    const progress = ending.parts ? { ...attempt, parts: ending.parts } : attempt;
    endTick(draft, progress, outcome === 'succeeded');
  } else {
    const isMoved = reason === 'shutdown' && policy.retries > 0;
    addEntry(draft, isMoved ? { ...entry, moved: true } : entry);
    passOnProgress(draft, attempt);
    const further = { ...attempt, number: attempt.number + 1, wait: undefined };
    const waitFor = (ms: number, isPostponed = false): Wait => ({
      notBefore: nowMs + ms,
      ms,
      isPostponed,
    });
    if (isMoved) {
      oweAgain(draft, further);
    } else if (outcome === 'postponed') {
      const wait = waitFor(Math.max(ending.delayMs!, MIN_DELAY_MS), true);
      oweAgain(draft, { ...further, wait });
    } else if (retriesLeftOf(attempt, policy) > 0) {
      const failures = attempt.failures + 1;
      const wait = waitFor(Math.max(backoffMs(failures, policy.backoff), cooldownMsOf(draft)));
      oweAgain(draft, { ...further, failures, wait });
    } else endTick(draft, attempt, false);
  }
  applyPause(draft, nowMs);
  // Nobody knows for how long an interrupted run was alive.
  if (outcome !== 'interrupted') skipTicksOfRun(draft, policy, entry.startedAt!, nowMs);
}

/**
 * Puts the attempt into `owed`. If a trigger asked for the same tick during the run, the attempt
 * takes that trigger's place and id. If both were owed, a pause would hold only the attempt, and
 * the trigger would do the tick's work ahead of it.
 */
function oweAgain(draft: Draft, attempt: Attempt): void {
  const mayServe = attempt.trigger === undefined && !hasLostHandler(draft, attempt);
  const asked = draft.owed.find(
    ({ tick, number, rerun }) =>
      mayServe && tick === attempt.tick && number === 1 && rerun === 'same data',
  );
  if (asked) takeOut(draft, asked);
  draft.owed = [...draft.owed, asked ? { ...attempt, trigger: asked.trigger } : attempt];
}

export function retriesLeftOf({ failures }: Attempt, { retries }: Policy): number {
  return Math.max(retries - failures, 0);
}

export function entryOf(run: Run, ending: Ending): Entry {
  const { tick, number: attempt, trigger } = run.attempt;
  const { outcome, startedAt = run.startedAt, replica = run.replica } = ending;
  const { durationMs, error, origin, stack } = ending;
  const died = ending.reason === 'died' || undefined;
  return {
    tick,
    attempt,
    trigger,
    replica,
    startedAt,
    outcome,
    durationMs,
    error,
    origin,
    stack,
    died,
  };
}

/** Call after a tick's last attempt. It keeps the tick's progress for any rerun. */
export function endTick(draft: Draft, last: Progress, hasSucceeded: boolean): void {
  const progress = hasSucceeded ? { tick: last.tick } : last;
  keepProgress(draft, progress);
  passOnProgress(draft, progress);
  if (!hasSucceeded) return;
  for (const attempt of waitingRerunsOf(draft, last.tick)) {
    if (attempt.rerun !== 'same data') continue;
    drop(draft, attempt, { outcome: 'skipped', error: 'the tick has succeeded meanwhile' });
  }
}

/**
 * Gives the waiting reruns of a tick the progress that an attempt has made. This is done after each
 * attempt, and not only after the last, since the next attempt may be dropped before it starts.
 */
function passOnProgress(draft: Draft, progress: Progress): void {
  for (const attempt of waitingRerunsOf(draft, progress.tick)) {
    replaceOwed(draft, attempt, carryingOn(attempt, progress));
  }
}

function waitingRerunsOf({ owed }: Draft, tick: number): Attempt[] {
  return owed.filter((attempt) => attempt.tick === tick && attempt.rerun && attempt.number === 1);
}

export function carryingOn(rerun: Attempt, progress: Progress | undefined): Attempt {
  const data = rerun.rerun === 'own data' ? rerun.data : progress?.data;
  return { ...rerun, data, checkpoint: progress?.checkpoint, parts: progress?.parts };
}

/**
 * Adds the tick to `started`. Merging spans can cover extra times, but never uncovers a tick.
 *
 * The tick joins the span before it if it is near that span, or if `serverMs` shows that its time
 * has really come. Otherwise a clock that is far ahead may have started it, and the ticks in between
 * have to stay free to run.
 */
export function noteStarted(draft: Draft, tick: number, serverMs: number): void {
  const spans: Span[] = [];
  const place = draft.started.findLastIndex(([from]) => from <= tick) + 1;
  for (const [from, to] of draft.started.toSpliced(place, 0, [tick, tick])) {
    const last = spans.at(-1);
    // A span that lies after `tick` is kept apart, since the ticks in between have yet to run.
    const isNear = last && from <= tick && (from <= serverMs || from - last[1] <= BROKEN_CLOCK_MS);
    if (last && (isNear || spans.length === MAX_STARTED_SPANS)) last[1] = Math.max(last[1], to);
    else spans.push([from, to]);
  }
  draft.started = spans;
}

/** The schedule was removed during the run, so the run's entry is reported but not stored. */
function endOrphan(draft: Draft, run: Run, entry: Entry): void {
  // Each shard has reported its own end.
  if (!run.split) draft.unreported = [...draft.unreported, entry];
  if (entry.outcome !== 'interrupted' || !draft.pastOneOffs.includes(entry.tick)) return;
  draft.interruptedOneOffs = [
    ...draft.interruptedOneOffs.filter((time) => time !== entry.tick),
    entry.tick,
  ];
  showInterruption(draft);
}

/**
 * Skips the ticks that fell due during a run, except under `missed: 'all'`. A one-off is never
 * skipped, since that very run may have scheduled it.
 */
function skipTicksOfRun(
  draft: Draft,
  { missed }: Policy,
  startedAtMs: number,
  endedAtMs: number,
): void {
  if (missed === 'all' || oneOffTimeOf(draft) !== undefined) return;
  if (newestWaitingTick(draft, endedAtMs) <= startedAtMs) return;
  // These times are the runner's, whose clock may be wrong. The server's time is not known here.
  keepNewestTick(draft, startedAtMs, -Infinity);
  const isInRun = (tick: number): boolean => startedAtMs < tick && tick <= endedAtMs;
  passOver(draft, endedAtMs, 'skipped', 'the run before it was still going', isInRun);
}

/**
 * Moves the newest tick that waits up to `untilMs` into `owed`, and records the older ticks as
 * missed. The newest tick then stays owed, however `through` and the times change.
 */
export function keepNewestTick(draft: Draft, untilMs: number, serverMs: number): void {
  const tick = newestWaitingTick(draft, untilMs);
  if (tick === -Infinity) return;
  passOver(draft, tick - 1, 'missed', NOT_IN_TIME);
  if (ticksOf(draft).next(draft.through) !== tick || covers(draft.started, tick)) return;
  draft.through = tick;
  noteStarted(draft, tick, serverMs);
  draft.owed = [...draft.owed, firstAttemptAt(tick)];
}

/**
 * The one judgement of a job, which every view shows. What is due is taken from the engine's own
 * `next`. No I/O.
 *
 * Invariant: a job has a `problem` if its newest tick has gone wrong, or if work that no pause
 * holds has stood still for over a minute. Pausing the job by name acknowledges a failure. For a
 * stored schedule that waits for a slot, the tally of its handler decides whether the queue stands
 * still.
 */
import type { JobState } from '../jobs/job.types';
import { BROKEN_CLOCK_MS } from '../jobs/limits';
import type { Entry } from '../jobs/state/entry';
import { isFinished } from '../jobs/state/expiry';
import { countsAsResult, failuresInARow, findEntry, lastRunOf } from '../jobs/state/history';
import { next, waitingAttemptsOf } from '../jobs/state/next';
import { historyOf } from '../jobs/state/packed-history';
import {
  isPlainTick,
  type JobRecord,
  NONE,
  ON_TIME_MS,
  readyAtOf,
  ticksOf,
} from '../jobs/state/record';
import { covers } from '../jobs/state/spans';
import { step } from '../jobs/state/step';
import type { Owners, Ownership } from './owners';

/** A job's record as it was read. */
export interface FoundJob {
  readonly record: JobRecord;
  /** On the server's clock. */
  readonly writtenAtMs: number;
  /** Set for a stored schedule that has the name of a job or a task in the code. */
  readonly conflict?: string;
  /** For a stored schedule whose tick is split: the records of the shards that have to run. */
  readonly shards?: readonly JobRecord[];
}

/** What holds for all the schedules of one handler. */
export interface HandlerFacts {
  readonly isPaused: boolean;
  /**
   * When the handler was last paused, resumed or changed. Work that a pause has held counts as due
   * from this time.
   */
  readonly changedAtMs: number;
  /** The longest time that the handler's rate limit may leave between two starts on a replica. */
  readonly rateWaitMs: number;
  readonly isSharded: boolean;
}

export const NO_HANDLER: HandlerFacts = {
  isPaused: false,
  changedAtMs: -Infinity,
  rateWaitMs: 0,
  isSharded: false,
};

export type JobProblem = 'stuck' | 'conflicting' | 'unowned' | 'overdue' | 'failing';

/** All that `problemOf` looks at. */
export interface Condition {
  readonly isStuck: boolean;
  readonly isRunnable: boolean;
  /** Whether the job is paused by its own name. A pause of its handler does not count. */
  readonly isPaused: boolean;
  readonly conflict?: string;
  /** How many entries in a row, back from the newest, failed, were interrupted or were missed. */
  readonly failures: number;
  /** How long the job's work has stood still. It is 0 while a stored schedule waits for a slot. */
  readonly overdueMs: number;
}

export interface Verdict extends FoundJob, Ownership, Condition {
  readonly name: string;
  readonly handler: string | undefined;
  readonly handlerFacts: HandlerFacts;
  readonly nowMs: number;
  readonly state: JobState;
  readonly problem: JobProblem | undefined;
  /** The newest of the `failures`. */
  readonly failure: Entry | undefined;
  /**
   * Since when a stored schedule, or one of its shards, has waited for a slot or for a replica.
   * Infinity for any other job.
   */
  readonly queuedSinceMs: number;
}

export interface Tolerance {
  /** How long work may stand still. */
  readonly overdueMs: number;
  /** How many failures in a row make a job or a task failing. */
  readonly failures: number;
}

/** A minute outlasts a failover and the wait for a dead runner's session. */
export const DEFAULT_TOLERANCE: Tolerance = { overdueMs: 60_000, failures: 1 };

export function problemOf(job: Condition, tolerance = DEFAULT_TOLERANCE): JobProblem | undefined {
  if (job.isStuck) return 'stuck';
  if (job.conflict) return 'conflicting';
  if (job.overdueMs > tolerance.overdueMs) return job.isRunnable ? 'overdue' : 'unowned';
  return job.failures >= tolerance.failures && !job.isPaused ? 'failing' : undefined;
}

export function judge(
  found: FoundJob,
  facts: HandlerFacts,
  owners: Owners,
  nowMs: number,
): Verdict {
  const { record, writtenAtMs, conflict, shards } = found;
  const { name, run } = record;
  const { handler } = record.definition;
  const { placement, owner, isRunnable } = owners.of(record);
  // A sharded tick outlives the member that claimed it, for as long as any member can take its
  // shards.
  const isRunning = run !== undefined && (owners.hasMemberFor(run) || (!!run.split && isRunnable));
  const sinceMs = standsStillSinceMs(record, facts, isRunning, nowMs);
  const needsSlot = handler !== undefined && !(run && isRunnable) && !isRunning;
  const { failures, failure } = failuresOf(found, nowMs);
  const verdict = {
    record,
    writtenAtMs,
    handlerFacts: facts,
    conflict,
    shards,
    name,
    handler,
    nowMs,
    placement,
    owner,
    isRunnable,
    isStuck: isRunning && run.isStuck === true,
    isPaused: record.pausedAt !== undefined,
    failures,
    failure,
    overdueMs: needsSlot && isRunnable ? 0 : Math.max(nowMs - sinceMs, 0),
    queuedSinceMs: needsSlot ? sinceMs : shardsWaitSinceMs(found, facts, nowMs),
    state: 'ok' as JobState,
    problem: undefined as JobProblem | undefined,
  };
  verdict.problem = problemOf(verdict);
  verdict.state = stateOf(verdict, isRunning);
  return verdict;
}

/**
 * The time of the oldest tick that has been neither started nor recorded. If a further attempt has
 * to wait, no tick is due before it, and the end of that wait is given. Infinity for a job that is
 * paused by name.
 */
export function dueAtMs({ record, nowMs }: Pick<Verdict, 'record' | 'nowMs'>): number {
  if (record.pausedAt !== undefined) return Infinity;
  const attempts = waitingAttemptsOf(record, nowMs);
  const nextTick = ticksOf(record).next(Math.min(record.through, nowMs));
  return (
    attempts[0]?.wait?.notBefore ?? Math.min(attempts.find(isPlainTick)?.tick ?? Infinity, nextTick)
  );
}

function stateOf(job: Verdict, isRunning: boolean): JobState {
  const { record, failures } = job;
  const { run, owed } = record;
  if (job.isStuck) return 'stuck';
  if (failures === 0 && isFinished(record)) return 'finished';
  if (job.isPaused || job.handlerFacts.isPaused) return 'paused';
  if (!job.isRunnable && !isRunning) return 'unowned';
  if (job.overdueMs > DEFAULT_TOLERANCE.overdueMs) return 'overdue';
  if (failures > 0) return 'failing';
  if (run || (owed.length > 0 && record.history[0]?.moved)) return 'running';
  const isPostponed = owed.some(({ wait }) => wait?.isPostponed);
  return isPostponed || job.queuedSinceMs <= job.nowMs - ON_TIME_MS ? 'waiting' : 'ok';
}

/**
 * Since when work has been due with nothing happening to it, or Infinity. A job that works off a
 * backlog is moving, so the time counts from its latest run if that is later.
 */
function standsStillSinceMs(
  record: JobRecord,
  handler: HandlerFacts,
  isRunning: boolean,
  nowMs: number,
): number {
  const { run } = record;
  if (run && !isRunning && record.pausedAt === undefined && !handler.isPaused) return run.startedAt;
  const todo = next(run ? { ...record, run: undefined } : record, handler.isPaused, nowMs);
  if (!('start' in todo)) return Infinity;
  const dueMs = Math.max(readyAtOf(todo.start), handler.changedAtMs);
  const { movedAtMs, lastRunMs } = paceOf(record, nowMs);
  return Math.max(dueMs, movedAtMs + (isRunning ? lastRunMs : 0));
}

/** Since when any shard of a split tick has been ready to start, or Infinity. */
function shardsWaitSinceMs(
  { record, shards = NONE }: FoundJob,
  handler: HandlerFacts,
  nowMs: number,
): number {
  const waits = shards
    .filter(({ run }) => !run)
    .map((shard) => step(shard, { type: 'assign', job: record }, nowMs))
    .map((shard) => standsStillSinceMs(shard, handler, false, nowMs));
  return Math.min(...waits);
}

/**
 * `movedAtMs` is when the job's present run started, or else when its last run ended. `lastRunMs`
 * is how long that last run took.
 */
export function paceOf(record: JobRecord, nowMs: number): { movedAtMs: number; lastRunMs: number } {
  const [startMs, endMs] = lastRunOf(record) ?? [0, 0];
  const timeMs = record.run?.startedAt ?? endMs;
  // A time from a clock that was far ahead is ignored, since it would hide a standstill.
  const movedAtMs = timeMs <= nowMs + BROKEN_CLOCK_MS ? timeMs : 0;
  return { movedAtMs, lastRunMs: endMs - startMs };
}

function failuresOf(
  { record, writtenAtMs }: FoundJob,
  nowMs: number,
): { failures: number; failure?: Entry } {
  const newest = findEntry(record, countsAsResult);
  if (!newest || newest.outcome === 'succeeded') return { failures: 0 };
  // Whoever cancels the further attempts of a tick has given it up.
  const last = findEntry(record, ({ outcome }) => outcome !== 'skipped')!;
  if (last.outcome === 'cancelled' && last.tick === newest.tick) return { failures: 0 };
  const failures = failuresInARow(record);
  // After a gap the older ticks are recorded as missed, because the newest tick takes their place.
  // Those misses are not failures while that newest tick waits or runs.
  const isSuperseded =
    newest.outcome === 'missed' &&
    (record.run || waitingAttemptsOf(record, Math.min(writtenAtMs, nowMs)).some(isPlainTick));
  if (!isSuperseded) return { failures, failure: newest };
  // Look for a failure from before the gap. The gap has several `missed` entries if a trigger has
  // run in the midst of it.
  const results = historyOf(record).filter(countsAsResult).slice(0, failures);
  const index = results.findIndex(({ outcome }) => outcome !== 'missed');
  const before = results[index];
  const isUndone = before && !covers(before.madeGood ?? [], before.tick);
  return isUndone ? { failures: failures - index, failure: before } : { failures: 0 };
}

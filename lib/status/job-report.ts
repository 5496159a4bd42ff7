/** The verdict on a job. No I/O. */
import type { JobHistoryEntry, JobState, JobStatus } from '../jobs/job.types';
import { type Entry, toHistoryEntry } from '../jobs/state/entry';
import { countsAsResult, failuresInARow, findEntry } from '../jobs/state/history';
import { historyOf } from '../jobs/state/packed-history';
import type { JobRecord } from '../jobs/state/record';
import { formatDuration } from '../support/duration';
import { printable, quoted } from '../support/text';

export interface JobReport extends JobStatus {
  /** How many entries in a row, back from the newest, failed, were interrupted or were missed. */
  readonly failures: number;
  /** The newest of those. */
  readonly lastFailure?: JobHistoryEntry;
  /** When the last successful run ended. */
  readonly lastSuccessAt?: Date;
  /** How long the oldest tick that is due has waited. 0 while it waits for a slot. */
  readonly overdueMs: number;
  /** What is wrong, in words. For a failing job, the error of `lastFailure` follows it. */
  readonly trouble?: string;
  /** While a sharded tick runs: how its parts stand, in words. */
  readonly parts?: string[];
}

export interface Circumstances {
  readonly nowMs: number;
  /** When its oldest tick that has not started fell due, or will. */
  readonly dueMs: number;
  /** Whether any member can run the job. */
  readonly isRunnable: boolean;
  /** Whether it is a stored schedule whose work is due, and so waits for a slot of its handler. */
  readonly isQueued: boolean;
  readonly isHandlerPaused?: boolean;
}

export interface Tolerance {
  /** How long a tick may wait. */
  readonly overdueMs: number;
  /** How many failures in a row make a job or a task failing. */
  readonly failures: number;
}

/** A minute outlasts a failover and the wait for a dead runner's session. */
export const DEFAULT_TOLERANCE: Tolerance = { overdueMs: 60_000, failures: 1 };

export interface Verdict extends Pick<JobReport, 'state' | 'failures' | 'overdueMs'> {
  /** The newest of the `failures`. */
  readonly failure?: Entry;
  readonly dueMs: number;
  readonly isQueued: boolean;
}

export function verdictOn(
  record: JobRecord,
  { nowMs, dueMs, isRunnable, isQueued, isHandlerPaused }: Circumstances,
): Verdict {
  const { run, owed, pausedAt } = record;
  const failures = failuresInARow(record) - Number(isMadeUpFor(record));
  const overdueMs = isHandlerPaused || isQueued ? 0 : Math.max(nowMs - dueMs, 0);
  const stateOf = (): JobState => {
    if (run?.isStuck) return 'stuck';
    if (pausedAt !== undefined || isHandlerPaused) return 'paused';
    if (!isRunnable && !run) return 'unowned';
    const isMoving = owed.length > 0 && record.history[0]?.moved === true;
    const idle = isQueued || owed.some(({ wait }) => wait?.isPostponed) ? 'waiting' : 'ok';
    return problemOf({ failures, overdueMs }) ?? (run || isMoving ? 'running' : idle);
  };
  const failure = failures === 0 ? undefined : newestFailureOf(record);
  return { state: stateOf(), failures, failure, overdueMs, dueMs, isQueued };
}

/** What the status adds to `list()`. */
export function detailsOf(record: JobRecord, verdict: Verdict): Omit<JobReport, keyof JobStatus> {
  const { failures, failure, overdueMs } = verdict;
  const success = findEntry(record, ({ outcome }) => outcome === 'succeeded');
  return {
    failures,
    lastFailure: failure && toHistoryEntry(failure),
    lastSuccessAt: success && endOf(success),
    overdueMs,
    trouble: wordsFor(record, verdict),
  };
}

export function problemOf(
  { failures, overdueMs }: Pick<JobReport, 'failures' | 'overdueMs'>,
  tolerance = DEFAULT_TOLERANCE,
): 'overdue' | 'failing' | undefined {
  if (overdueMs > tolerance.overdueMs) return 'overdue';
  return failures >= tolerance.failures ? 'failing' : undefined;
}

/** After a gap the older ticks are recorded as missed, and the run under way makes up for them. */
function isMadeUpFor(record: JobRecord): boolean {
  return record.run !== undefined && findEntry(record, countsAsResult)?.outcome === 'missed';
}

function wordsFor(
  { run }: JobRecord,
  { state, failures, failure, overdueMs }: Verdict,
): string | undefined {
  if (state === 'unowned') {
    return 'no member can run it. It is switched off, gone from the code, or no worker is up.';
  }
  if (state === 'stuck') {
    return 'its run was aborted, and has not returned. Restart the replica that runs it, or cancel it by force.';
  }
  if (state === 'overdue') {
    const cause = run ? `, behind a run on ${quoted(run.replica)}` : '';
    return `a tick has waited for ${formatDuration(overdueMs)}${cause}.`;
  }
  if (state !== 'failing' || !failure) return undefined;
  return `${printable(failure.outcome)}${failures > 1 ? ` (${failures} in a row)` : ''}:`;
}

function newestFailureOf(record: JobRecord): Entry | undefined {
  return isMadeUpFor(record)
    ? historyOf(record).filter(countsAsResult)[1]
    : findEntry(record, countsAsResult);
}

function endOf({ tick, startedAt = tick, durationMs = 0 }: Entry): Date {
  return new Date(startedAt + durationMs);
}

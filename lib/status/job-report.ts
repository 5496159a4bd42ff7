/** The verdict on a job. No I/O. */
import type { JobHistoryEntry, JobStatus } from '../jobs/job.types';
import { countsAsResult, failuresInARow, findEntry, historyOf } from '../jobs/record/history';
import { type Entry, type RunRecord, toHistoryEntry } from '../jobs/record/records';
import { formatDuration } from '../support/duration';
import { printable, quoted } from '../support/text';
import type { JobOutline } from './job-status';

/** The first of these that applies. `waiting`: it is in line for a slot, and the line moves. */
export type JobState =
  'stuck' | 'paused' | 'unowned' | 'overdue' | 'failing' | 'running' | 'waiting' | 'ok';

export interface JobReport extends JobStatus {
  readonly state: JobState;
  /** How many entries in a row, back from the newest, failed, were interrupted or were missed. */
  readonly failures: number;
  /** The newest of those. */
  readonly lastFailure?: JobHistoryEntry;
  /** When the last successful run ended. */
  readonly lastSuccessAt?: Date;
  /** How long the oldest tick that is due has waited. In a line: how long that has stood still. */
  readonly overdueMs: number;
  /** What is wrong, in words. For a failing job, the error of `lastFailure` follows it. */
  readonly trouble?: string;
}

export interface Circumstances {
  readonly nowMs: number;
  /** Whether any member can run the job. */
  readonly isRunnable: boolean;
  /** Set if it is in line for a slot. */
  readonly standstillMs?: number;
}

export interface Tolerance {
  /** How long a tick may wait. */
  readonly overdueMs: number;
  /** How many failures in a row make a job or a task failing. */
  readonly failures: number;
}

/** A minute outlasts a failover and the wait for a dead runner's session. */
export const DEFAULT_TOLERANCE: Tolerance = { overdueMs: 60_000, failures: 1 };

/** Its `history` is unpacked when it is read, which for most of a large group it never is. */
export function reportOn(
  job: JobOutline,
  record: RunRecord,
  { nowMs, isRunnable, standstillMs }: Circumstances,
): JobReport {
  const newest = findEntry(record, countsAsResult);
  // After a gap the older ticks are recorded as missed, and the run under way makes up for them.
  const isMadeUpFor = job.running !== undefined && newest?.outcome === 'missed';
  const failures = failuresInARow(record) - Number(isMadeUpFor);
  const lastFailure = failures > 0 && isMadeUpFor ? secondResultOf(record) : newest;
  const success = findEntry(record, ({ outcome }) => outcome === 'succeeded');
  const waitedMs = job.dueSince ? nowMs - job.dueSince.getTime() : 0;
  const overdueMs = Math.min(waitedMs, standstillMs ?? Infinity);
  const isMoving = record.pending !== undefined && record.history[0]?.moved === true;

  const stateOf = (): JobState => {
    if (job.running?.stuck) return 'stuck';
    if (job.paused) return 'paused';
    if (!isRunnable && !job.running) return 'unowned';
    const idle = standstillMs === undefined ? 'ok' : 'waiting';
    return problemOf({ failures, overdueMs }) ?? (job.running || isMoving ? 'running' : idle);
  };
  const report = Object.assign(job, {
    state: stateOf(),
    failures,
    lastFailure: failures > 0 && lastFailure ? toHistoryEntry(lastFailure) : undefined,
    lastSuccessAt: success && endOf(success),
    overdueMs,
  });
  Object.assign(report, { trouble: wordsFor(report) });
  const get = (): JobHistoryEntry[] => historyOf(record).map(toHistoryEntry);
  return Object.defineProperty(report, 'history', { enumerable: true, get }) as JobReport;
}

export function problemOf(
  { failures, overdueMs }: Pick<JobReport, 'failures' | 'overdueMs'>,
  tolerance = DEFAULT_TOLERANCE,
): 'overdue' | 'failing' | undefined {
  if (overdueMs > tolerance.overdueMs) return 'overdue';
  return failures >= tolerance.failures ? 'failing' : undefined;
}

function wordsFor({
  state,
  failures,
  lastFailure,
  overdueMs,
  running,
}: Omit<JobReport, 'history'>): string | undefined {
  if (state === 'unowned') {
    return 'no member can run it. It is switched off, gone from the code, or no worker is up.';
  }
  if (state === 'stuck') {
    return 'its run was aborted, and has not returned. Restart the replica that runs it, or cancel it by force.';
  }
  if (state === 'overdue') {
    const cause = running ? `, behind a run on ${quoted(running.replica ?? '')}` : '';
    return `a tick has waited for ${formatDuration(overdueMs)}${cause}.`;
  }
  if (state !== 'failing' || !lastFailure) return undefined;
  return `${printable(lastFailure.outcome)}${failures > 1 ? ` (${failures} in a row)` : ''}:`;
}

function secondResultOf(record: RunRecord): Entry | undefined {
  return historyOf(record).filter(countsAsResult)[1];
}

function endOf({ tick, startedAt = tick, durationMs = 0 }: Entry): Date {
  return new Date(startedAt + durationMs);
}

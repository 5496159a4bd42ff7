/** The verdict on a job. No I/O. */
import type { JobHistoryEntry, JobStatus } from '../jobs/job.types';

/** The first of these that applies. `unowned`: there is a master, but no member has the job. */
export type JobState = 'stuck' | 'paused' | 'unowned' | 'overdue' | 'failing' | 'running' | 'ok';

export interface JobReport extends JobStatus {
  readonly state: JobState;
  /** How many entries in a row, back from the newest, failed, were interrupted or were missed. */
  readonly failures: number;
  /** The newest of those. */
  readonly lastFailure?: JobHistoryEntry;
  /** When the last successful run ended. */
  readonly lastSuccessAt?: Date;
  /** How long the oldest tick that is due has waited. */
  readonly overdueMs: number;
}

export interface Tolerance {
  /** How long a tick may wait. */
  readonly overdueMs: number;
  /** How many failures in a row make a job failing. */
  readonly failures: number;
}

/** A minute outlasts a failover and the wait for a dead runner's session. */
export const DEFAULT_TOLERANCE: Tolerance = { overdueMs: 60_000, failures: 1 };

export function reportOn(job: JobStatus, at: { nowMs: number; hasMaster: boolean }): JobReport {
  // These say nothing either way: the job was paused, busy, or stopped by an operator.
  const entries = job.history.filter(
    ({ outcome }) => outcome !== 'skipped' && outcome !== 'cancelled',
  );
  // After a gap the older ticks are recorded as missed, and the run under way makes up for them.
  if (job.running && entries[0]?.outcome === 'missed') entries.shift();
  const success = entries.find(({ outcome }) => outcome === 'succeeded');
  const failures = success ? entries.indexOf(success) : entries.length;
  const overdueMs = job.dueSince ? at.nowMs - job.dueSince.getTime() : 0;

  const stateOf = (): JobState => {
    if (job.running?.stuck) return 'stuck';
    if (job.paused) return 'paused';
    if (at.hasMaster && job.owner === undefined && !job.running) return 'unowned';
    return troubleOf({ failures, overdueMs }) ?? (job.running ? 'running' : 'ok');
  };
  return {
    ...job,
    state: stateOf(),
    failures,
    lastFailure: failures > 0 ? entries[0] : undefined,
    lastSuccessAt: success && endOf(success),
    overdueMs,
  };
}

export function troubleOf(
  { failures, overdueMs }: Pick<JobReport, 'failures' | 'overdueMs'>,
  tolerance = DEFAULT_TOLERANCE,
): 'overdue' | 'failing' | undefined {
  if (overdueMs > tolerance.overdueMs) return 'overdue';
  return failures >= tolerance.failures ? 'failing' : undefined;
}

function endOf({ scheduledAt, startedAt = scheduledAt, durationMs = 0 }: JobHistoryEntry): Date {
  return new Date(startedAt.getTime() + durationMs);
}

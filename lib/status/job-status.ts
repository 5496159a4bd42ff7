/** A verdict in the forms that users see. */
import type { GroupAccess } from '../group/access';
import type { JobHistoryEntry, JobStatus } from '../jobs/job.types';
import { isRun, spanOfRun, toHistoryEntry } from '../jobs/state/entry';
import { findEntry } from '../jobs/state/history';
import { waitingAttemptsOf } from '../jobs/state/next';
import { historyOf } from '../jobs/state/packed-history';
import { ticksOf } from '../jobs/state/record';
import { isWaitingTrigger } from '../jobs/state/triggers';
import { readData } from '../jobs/store/data';
import { mapInSlices } from '../support/clock';
import { formatDuration } from '../support/duration';
import { fromJson } from '../support/json';
import { inBatches } from '../support/lists';
import { printable, quoted } from '../support/text';
import { pathIn } from '../zookeeper/node-name';
import { ZkError } from '../zookeeper/protocol';
import { HOW_TO_END } from './troubles';
import { dueAtMs, type Verdict } from './verdict';

const DATA_AT_ONCE = 500;

/** What the command line and the page add to `list()`. */
export interface JobReport extends JobStatus, Pick<Verdict, 'problem' | 'failures' | 'overdueMs'> {
  /** The newest of the `failures`. */
  readonly lastFailure?: JobHistoryEntry;
  readonly lastSuccessAt?: Date;
  /** What is wrong, in words. If it ends in a colon, the error of `lastFailure` follows it. */
  readonly trouble?: string;
}

/**
 * Calls `describe` for each job with the job's data, which is fetched first if it is in a znode of
 * its own. Data that is lost is left out here; the job's runs fail, and their errors report the
 * loss.
 */
export async function describeJobs<T>(
  { bulkClient, client, layout, clock }: GroupAccess,
  jobs: readonly Verdict[],
  describe: (job: Verdict, data: string | undefined) => T,
): Promise<T[]> {
  const lacking = jobs.filter(({ record }) => record.definition.dataNode !== undefined);
  const reader = lacking.length > DATA_AT_ONCE ? bulkClient : client;
  const large = new Map<Verdict, string | undefined>();
  const read = async (job: Verdict): Promise<void> => {
    const path = pathIn(layout.schedules, job.name);
    try {
      large.set(job, await readData(reader, path, job.record.definition, 'latest'));
    } catch (error) {
      if (error instanceof ZkError) throw error;
    }
  };
  await inBatches(lacking, DATA_AT_ONCE, read);
  return mapInSlices(clock, jobs, (job) =>
    describe(job, large.get(job) ?? job.record.definition.data),
  );
}

/**
 * The result's `history` is unpacked only when it is first read. For most jobs of a large group, it
 * is never read.
 */
export function toJobStatus(job: Verdict, data: string | undefined): JobStatus {
  const { record, name, handler, state, placement, owner, conflict, nowMs } = job;
  const { run, owed, definition } = record;
  const { time, zone, startAt, endAt } = definition.times;
  const notBefore = waitingAttemptsOf(record, nowMs)[0]?.wait?.notBefore ?? -Infinity;
  const nextMs = notBefore > nowMs ? notBefore : ticksOf(record).next(nowMs);
  const hasNext = nextMs < Infinity && !job.isPaused && !job.handlerFacts.isPaused;
  const dueMs = dueAtMs(job);
  const lastRun = findEntry(record, isRun);
  let history: JobHistoryEntry[] | undefined;
  return {
    name,
    state,
    ...(handler !== undefined && { handler, data: fromJson(data) }),
    schedule: typeof time === 'string' ? time : new Date(time).toISOString(),
    timeZone: zone,
    ...(startAt !== undefined && { startAt: new Date(startAt) }),
    ...(endAt !== undefined && { endAt: new Date(endAt) }),
    placement,
    shards: definition.shards,
    paused: job.isPaused,
    ...(conflict && { conflict }),
    owner,
    nextRunAt: hasNext ? new Date(nextMs) : undefined,
    dueSince: dueMs <= nowMs ? new Date(dueMs) : undefined,
    running: run && {
      scheduledAt: new Date(run.attempt.tick),
      attempt: run.attempt.number,
      replica: run.replica,
      startedAt: new Date(run.startedAt),
      ...(run.isStuck && { stuck: true }),
      ...(run.attempt.checkpoint !== undefined && { checkpoint: fromJson(run.attempt.checkpoint) }),
    },
    waitingTriggers: owed.filter(isWaitingTrigger).map(({ dueAt }) => new Date(dueAt)),
    lastRun: lastRun && toHistoryEntry(lastRun),
    get history(): JobHistoryEntry[] {
      return (history ??= historyOf(record).map(toHistoryEntry));
    },
  };
}

export function toJobReport(job: Verdict, data: string | undefined): JobReport {
  const { problem, failures, failure, overdueMs } = job;
  const status = toJobStatus(job, data);
  return Object.assign(status, {
    // If no replica can run the job, its next tick will come but will not be run.
    nextRunAt: job.isRunnable ? status.nextRunAt : undefined,
    problem,
    failures,
    lastFailure: failure && toHistoryEntry(failure),
    lastSuccessAt: lastSuccessOf(job),
    overdueMs,
    trouble: wordsFor(job),
  });
}

/** When the last successful run ended. */
export function lastSuccessOf({ record }: Verdict): Date | undefined {
  const success = findEntry(record, ({ outcome }) => outcome === 'succeeded');
  return success && new Date(spanOfRun(success)[1]);
}

function wordsFor(job: Verdict): string | undefined {
  const { record, state, problem, failures, failure, overdueMs } = job;
  if (problem === 'stuck') {
    return 'its run was aborted, and has not returned. Restart the replica that runs it, or cancel it by force.';
  }
  if (problem === 'unowned') {
    const advice = HOW_TO_END[job.handler === undefined ? 'job' : 'schedule'];
    return `it has been due for ${formatDuration(overdueMs)}, and no replica can run it. ${advice}`;
  }
  if (problem === 'overdue') {
    const cause = record.run ? `, behind a run on ${quoted(record.run.replica)}` : '';
    return `its work has stood still for ${formatDuration(overdueMs)}${cause}.`;
  }
  if (failure) {
    return `${printable(failure.outcome)}${failures > 1 ? ` (${failures} in a row)` : ''}:`;
  }
  if (state !== 'unowned') return undefined;
  return 'no replica can run it. It is switched off, gone from the code, or no worker is up.';
}

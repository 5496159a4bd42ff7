/**
 * A job's ticks are owed from its first declaration, which may be long before ZooKeeper hears of it.
 * So each replica that declares a job sees to it, once, that the record covers that time. A record
 * that is missing after that was lost, and nothing is replayed. No I/O.
 */
import { Draft, rowOf } from './draft';
import type { Job } from '../job';
import { NOT_IN_TIME } from './plan';
import { type JobDefinition, type JobRecord, newJobRecord } from './records';

export function firstRecord(job: JobDefinition, owedFromMs: number): JobRecord {
  const { time } = job.schedule.source;
  // A single tick is owed however old it is: it runs, or is recorded as missed.
  const since = typeof time === 'number' ? Math.min(time - 1, owedFromMs) : owedFromMs;
  return { ...newJobRecord(job, since), since };
}

/** The record as it has to be, for a replica that has had the job since `owedFromMs`. */
export function register(
  record: JobRecord | undefined,
  job: Job,
  owedFromMs: number,
  nowMs: number,
): Draft<JobRecord> {
  const draft = new Draft(record ?? firstRecord(job, owedFromMs));
  if (!record) draft.set({});
  const { since, through, schedule } = draft.record;
  const { time, zone } = job.schedule.source;
  if (since === undefined || since > nowMs || time !== schedule.time || zone !== schedule.zone) {
    return draft;
  }

  // A replica that came later has reached ZooKeeper first.
  const row = rowOf(job.schedule, owedFromMs, since);
  if (!row) return draft;
  if (through === since) draft.set({ through: owedFromMs });
  else draft.add({ ...row, outcome: 'missed', error: NOT_IN_TIME });
  draft.set({ since: owedFromMs });
  return draft;
}

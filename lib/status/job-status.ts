import { sessionOf } from '../group/layout';
import type { JobStatus } from '../jobs/job.types';
import { keyOf, Placement } from '../group/placement';
import { historyOf } from '../jobs/record/history';
import { tryParse } from '../jobs/record/plan';
import { type JobRecord, toHistoryEntry, waitingOf } from '../jobs/record/records';
import { handlerKeys } from '../jobs/stored/handler';
import { fromJson } from '../support/json';
import type { JobsSnapshot } from './snapshot';

/** What people want to know of each job, by name. No I/O. */
export function describeJobs({ jobs, group }: JobsSnapshot, nowMs: number): JobStatus[] {
  const queued = group.members.filter((member) => member.queued);
  const ids = new Map(queued.map(({ session, record }) => [session, record.id]));
  const owners = new Placement();
  owners.update(
    new Map(queued.map(({ session, record }) => [session, record.jobs])),
    group.master && sessionOf(group.master.entry),
  );

  const placeOf = ({
    name,
    handler,
    placement: stored,
  }: JobRecord): Pick<JobStatus, 'placement' | 'owner'> => {
    if (handler === undefined) {
      const placement = stored === 'spread' ? 'spread' : 'master';
      return { placement, owner: owners.ownerOf(keyOf(name, placement), placement) };
    }
    // A stored schedule is placed as its handler is announced.
    const [onMaster, spread] = handlerKeys(handler) as [string, string];
    const owner = owners.ownerOf(spread, 'spread', keyOf(name, 'spread'));
    return owner
      ? { placement: 'spread', owner }
      : { placement: 'master', owner: owners.ownerOf(onMaster, 'master') };
  };
  const describe = (record: JobRecord): JobStatus => {
    const { name, claim, shards, through, paused = false, resumedAt = -Infinity } = record;
    const { time, zone } = record.schedule;
    const { placement, owner } = placeOf(record);
    const schedule = paused ? undefined : tryParse(record.schedule);
    const dueMs = schedule?.next(Math.min(Math.max(through, resumedAt), nowMs)) ?? Infinity;
    const nextMs = schedule?.next(nowMs) ?? Infinity;
    const history = historyOf(record).map(toHistoryEntry);
    return {
      name,
      ...(record.handler !== undefined && { handler: record.handler, data: fromJson(record.data) }),
      schedule: typeof time === 'string' ? time : new Date(time).toISOString(),
      timeZone: zone,
      placement,
      shards,
      paused,
      owner: ids.get(owner ?? ''),
      nextRunAt: nextMs < Infinity ? new Date(nextMs) : undefined,
      dueSince: dueMs <= nowMs ? new Date(dueMs) : undefined,
      running: claim && {
        scheduledAt: new Date(claim.tick),
        attempt: claim.attempt,
        replica: claim.replica,
        startedAt: new Date(claim.startedAt),
        ...(claim.stuck && { stuck: true }),
        ...(claim.checkpoint !== undefined && { checkpoint: fromJson(claim.checkpoint) }),
      },
      waitingTriggers: waitingOf(record).flatMap(({ at, attempt }) =>
        attempt ? [] : [new Date(at)],
      ),
      lastRun: history.find(({ startedAt }) => startedAt !== undefined),
      history,
    };
  };
  return jobs.map(describe).toSorted((a, b) => (a.name < b.name ? -1 : 1));
}

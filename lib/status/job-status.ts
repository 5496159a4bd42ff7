/** What people want to know of each job. No I/O. */
import type { Group } from '../group/group';
import { sessionOf } from '../group/layout';
import { keyOf, Placement } from '../group/placement';
import type { JobStatus } from '../jobs/job.types';
import { findEntry, historyOf } from '../jobs/record/history';
import { tryParse } from '../jobs/record/plan';
import { type JobRecord, toHistoryEntry, waitingOf } from '../jobs/record/records';
import { handlerKeys } from '../jobs/stored/handler';
import { fromJson } from '../support/json';
import { byName } from '../support/text';
import type { JobsSnapshot } from './snapshot';

export type JobOutline = Omit<JobStatus, 'history'>;

/** By name. */
export function describeJobs({ jobs, group }: JobsSnapshot, nowMs: number): JobStatus[] {
  const outlineOf = outliner(group, nowMs);
  return jobs
    .map((record) => ({ ...outlineOf(record), history: historyOf(record).map(toHistoryEntry) }))
    .toSorted(byName);
}

/** All but the history, which is nearly all of the cost. */
export function outliner(group: Group, nowMs: number): (record: JobRecord) => JobOutline {
  const placeOf = placer(group);
  return (record) => {
    const { name, claim, shards, through, paused = false, resumedAt = -Infinity } = record;
    const { time, zone } = record.schedule;
    const { placement, owner } = placeOf(record);
    const schedule = paused ? undefined : tryParse(record.schedule);
    const dueMs = schedule?.next(Math.min(Math.max(through, resumedAt), nowMs)) ?? Infinity;
    const nextMs = schedule?.next(nowMs) ?? Infinity;
    const lastRun = findEntry(record, ({ startedAt }) => startedAt !== undefined);
    return {
      name,
      ...(record.handler !== undefined && { handler: record.handler, data: fromJson(record.data) }),
      schedule: typeof time === 'string' ? time : new Date(time).toISOString(),
      timeZone: zone,
      placement,
      shards,
      paused,
      owner,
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
      lastRun: lastRun && toHistoryEntry(lastRun),
    };
  };
}

/** A key is a digest, and a feed shows most records many times. */
const keys = new WeakMap<JobRecord, string>();

function placer({
  members,
  master,
}: Group): (record: JobRecord) => Pick<JobStatus, 'placement' | 'owner'> {
  const queued = members.filter((member) => member.queued);
  const ids = new Map<unknown, string>(queued.map(({ session, record }) => [session, record.id]));
  const owners = new Placement();
  owners.update(
    new Map(queued.map(({ session, record }) => [session, record.jobs])),
    master && sessionOf(master.entry),
  );
  const handlers = new Map<string, string[]>();

  return (record) => {
    const { name, handler } = record;
    const placement = handler !== undefined || record.placement === 'spread' ? 'spread' : 'master';
    const key = keys.get(record) ?? keyOf(name, placement);
    keys.set(record, key);
    if (handler === undefined) return { placement, owner: ids.get(owners.ownerOf(key, placement)) };

    // A stored schedule is placed as its handler is announced.
    if (!handlers.has(handler)) handlers.set(handler, handlerKeys(handler));
    const [onMaster, spread] = handlers.get(handler) as [string, string];
    const owner = owners.ownerOf(spread, 'spread', key);
    if (owner) return { placement: 'spread', owner: ids.get(owner) };
    return { placement: 'master', owner: ids.get(owners.ownerOf(onMaster, 'master')) };
  };
}

/** What people want to know of each job. No I/O. */
import type { Group } from '../group/group';
import { sessionOf } from '../group/layout';
import { handlerKeys } from '../group/names';
import { keyOf, Placement } from '../group/placement';
import type { JobStatus } from '../jobs/job.types';
import { findEntry, historyOf, isRun } from '../jobs/record/history';
import { tryParse } from '../jobs/record/plan';
import {
  type JobRecord,
  oneOffTimeOf,
  toHistoryEntry,
  waitingTriggersOf,
} from '../jobs/record/records';
import { type Clock, mapInSlices } from '../support/clock';
import { fromJson } from '../support/json';
import { byName } from '../support/text';
import { shownWork } from './shown-work';
import type { WorkSnapshot } from './snapshot';

export type JobOutline = Omit<JobStatus, 'history'>;

/** By name. */
export async function describeJobs(snapshot: WorkSnapshot, clock: Clock): Promise<JobStatus[]> {
  const { jobs, group, conflicts } = shownWork(snapshot);
  const outlineOf = outliner(group, clock.wallMs(), conflicts);
  const describe = (record: JobRecord): JobStatus => ({
    ...outlineOf(record),
    history: historyOf(record).map(toHistoryEntry),
  });
  return (await mapInSlices(clock, jobs, describe)).toSorted(byName);
}

/** All but the history, which is nearly all of the cost. */
export function outliner(
  group: Group,
  nowMs: number,
  conflicts?: ReadonlyMap<string, string>,
  placeOf = placer(group),
): (record: JobRecord) => JobOutline {
  return (record) => {
    const { name, claim, shards, paused = false } = record;
    const { time, zone } = record.schedule;
    const { placement, owner } = placeOf(record);
    const schedule = paused ? undefined : tryParse(record.schedule);
    const dueMs = paused ? Infinity : dueAtMs(record, nowMs);
    const conflict = conflicts?.get(name);
    const nextMs = schedule?.next(nowMs) ?? Infinity;
    const lastRun = findEntry(record, isRun);
    return {
      name,
      ...(record.handler !== undefined && { handler: record.handler, data: fromJson(record.data) }),
      schedule: typeof time === 'string' ? time : new Date(time).toISOString(),
      timeZone: zone,
      placement,
      shards,
      paused,
      ...(conflict && { conflict }),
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
      waitingTriggers: waitingTriggersOf(record).flatMap(({ at, attempt }) =>
        attempt ? [] : [new Date(at)],
      ),
      lastRun: lastRun && toHistoryEntry(lastRun),
    };
  };
}

/** The oldest tick that has been neither started nor recorded. */
export function dueAtMs(record: JobRecord, nowMs: number): number {
  const { through, pending, resumedAt = -Infinity } = record;
  if (pending?.attempt === 1 && pending.trigger === undefined) return pending.tick;
  const afterMs = oneOffTimeOf(record) === undefined ? Math.max(through, resumedAt) : through;
  return tryParse(record.schedule)?.next(Math.min(afterMs, nowMs)) ?? Infinity;
}

export interface Place extends Pick<JobStatus, 'placement' | 'owner'> {
  /** During a failover it has no owner, although a member can run it. */
  readonly isRunnable: boolean;
}

/** A key is a digest, and a feed shows most records many times. */
const keys = new WeakMap<JobRecord, string>();

export function placer({ members, master }: Group): (record: JobRecord) => Place {
  const queued = members.filter((member) => member.queued);
  const ids = new Map<unknown, string>(queued.map(({ session, record }) => [session, record.id]));
  const owners = new Placement();
  owners.update(
    new Map(queued.map(({ session, record }) => [session, record.jobs])),
    master && sessionOf(master.entry),
  );
  const handlers = new Map<string, string[]>();

  const placeOf = (key: string, placement: Place['placement'], seed?: string): Place => {
    const owner = ids.get(owners.ownerOf(key, placement, seed));
    return { placement, owner, isRunnable: owner !== undefined || owners.ranked(key).length > 0 };
  };

  return (record) => {
    const { name, handler } = record;
    const placement = handler !== undefined || record.placement === 'spread' ? 'spread' : 'master';
    const key = keys.get(record) ?? keyOf(name, placement);
    keys.set(record, key);
    if (handler === undefined) return placeOf(key, placement);

    // A stored schedule is placed as its handler is announced.
    if (!handlers.has(handler)) handlers.set(handler, handlerKeys(handler));
    const [onMaster, spread] = handlers.get(handler) as [string, string];
    const place = placeOf(spread, 'spread', key);
    return place.isRunnable ? place : placeOf(onMaster, 'master');
  };
}

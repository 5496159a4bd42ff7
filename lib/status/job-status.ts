/** What people want to know of each job. No I/O. */
import type { Group } from '../group/group';
import { sessionOf } from '../group/layout';
import { handlerKeys } from '../group/names';
import { keyOf, Placement } from '../group/placement';
import type { JobHistoryEntry, JobStatus } from '../jobs/job.types';
import { isRun, toHistoryEntry } from '../jobs/state/entry';
import { findEntry } from '../jobs/state/history';
import { next, waitingAttemptsOf } from '../jobs/state/next';
import { historyOf } from '../jobs/state/packed-history';
import { isPlainTick, type JobRecord, ON_TIME_MS, ticksOf } from '../jobs/state/record';
import { isWaitingTrigger } from '../jobs/state/triggers';
import type { HandlerRecord } from '../jobs/store/handler-record';
import { fromJson } from '../support/json';
import { detailsOf, type JobReport, type Verdict, verdictOn } from './job-report';
import type { WorkSnapshot } from './snapshot';

/** By name. */
type Conflicts = ReadonlyMap<string, string>;

/** Describes any of a group's jobs as of one moment, each from its own record. */
export class JobDescriber {
  private readonly placeOf: (record: JobRecord) => Place;
  private readonly handlers: ReadonlyMap<string | undefined, HandlerRecord>;

  constructor(
    { group, handlers }: Pick<WorkSnapshot, 'group' | 'handlers'>,
    readonly nowMs: number,
  ) {
    this.placeOf = placer(group);
    this.handlers = new Map(handlers.map((handler) => [handler.name, handler]));
  }

  verdict(record: JobRecord): Verdict {
    const { nowMs } = this;
    const dueMs = record.pausedAt !== undefined ? Infinity : dueAtMs(record, nowMs);
    const { isRunnable } = this.placeOf(record);
    return verdictOn(record, {
      nowMs,
      dueMs,
      isRunnable,
      isQueued: isRunnable && this.isQueued(record),
      isHandlerPaused: this.isHandlerPaused(record),
    });
  }

  report(record: JobRecord, conflicts?: Conflicts): JobReport {
    const verdict = this.verdict(record);
    return Object.assign(this.status(record, conflicts, verdict), detailsOf(record, verdict));
  }

  /** Its `history` is unpacked when it is first read, which for most of a large group it never is. */
  status(
    record: JobRecord,
    conflicts?: Conflicts,
    { state, dueMs } = this.verdict(record),
  ): JobStatus {
    const { nowMs } = this;
    const { name, run, owed, definition } = record;
    const { times, handler, data, shards } = definition;
    const { time, zone, startAt, endAt } = times;
    const paused = record.pausedAt !== undefined;
    const { placement, owner } = this.placeOf(record);
    const conflict = conflicts?.get(name);
    const notBefore = waitingAttemptsOf(record, nowMs)[0]?.wait?.notBefore ?? -Infinity;
    const nextMs =
      paused || this.isHandlerPaused(record)
        ? undefined
        : notBefore > nowMs
          ? notBefore
          : ticksOf(record).next(nowMs);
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
      shards,
      paused,
      ...(conflict && { conflict }),
      owner,
      nextRunAt: nextMs !== undefined && nextMs < Infinity ? new Date(nextMs) : undefined,
      dueSince: dueMs <= nowMs ? new Date(dueMs) : undefined,
      running: run && {
        scheduledAt: new Date(run.attempt.tick),
        attempt: run.attempt.number,
        replica: run.replica,
        startedAt: new Date(run.startedAt),
        ...(run.isStuck && { stuck: true }),
        ...(run.attempt.checkpoint !== undefined && {
          checkpoint: fromJson(run.attempt.checkpoint),
        }),
      },
      waitingTriggers: owed.filter(isWaitingTrigger).map(({ dueAt }) => new Date(dueAt)),
      lastRun: lastRun && toHistoryEntry(lastRun),
      get history(): JobHistoryEntry[] {
        return (history ??= historyOf(record).map(toHistoryEntry));
      },
    };
  }

  private isHandlerPaused({ definition: { handler } }: JobRecord): boolean {
    return this.handlers.get(handler)?.pausedAt !== undefined;
  }

  private isQueued(record: JobRecord): boolean {
    if (record.definition.handler === undefined) return false;
    return 'start' in next(record, this.isHandlerPaused(record), this.nowMs - ON_TIME_MS);
  }
}

/** The oldest tick that has been neither started nor recorded. None is due behind the wait for a further attempt. */
export function dueAtMs(record: JobRecord, nowMs: number): number {
  const attempts = waitingAttemptsOf(record, nowMs);
  const nextTick = ticksOf(record).next(Math.min(record.through, nowMs));
  return (
    attempts[0]?.wait?.notBefore ?? Math.min(attempts.find(isPlainTick)?.tick ?? Infinity, nextTick)
  );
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
  const placeOf = (key: string, placement: Place['placement'], seed?: string): Place => {
    const owner = ids.get(owners.ownerOf(key, placement, seed));
    return { placement, owner, isRunnable: owner !== undefined || owners.ranked(key).length > 0 };
  };
  /** For each handler: the place of all its schedules, or else the key under which they are spread. */
  const handlers = new Map<string, Place | string>();
  const placeHandler = (handler: string): Place | string => {
    const [onMaster, spread] = handlerKeys(handler) as [string, string];
    const place = placeOf(spread, 'spread').isRunnable ? spread : placeOf(onMaster, 'master');
    handlers.set(handler, place);
    return place;
  };

  return (record) => {
    const { name, definition } = record;
    const { handler } = definition;
    const shared =
      handler === undefined ? undefined : (handlers.get(handler) ?? placeHandler(handler));
    if (typeof shared === 'object') return shared;
    const placement = shared || definition.placement === 'spread' ? 'spread' : 'master';
    const key = keys.get(record) ?? keyOf(name, placement);
    keys.set(record, key);
    return placeOf(shared ?? key, placement, key);
  };
}

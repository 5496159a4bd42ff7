/** What people want to know of each job. No I/O. */
import type { Group } from '../group/group';
import { sessionOf } from '../group/layout';
import { handlerKeys } from '../group/names';
import { keyOf, Placement } from '../group/placement';
import type { JobHistoryEntry, JobStatus } from '../jobs/job.types';
import { findEntry, historyOf, isRun } from '../jobs/record/history';
import { tryParse } from '../jobs/time/schedule';
import {
  type JobRecord,
  oneOffTimeOf,
  toHistoryEntry,
  waitingTriggersOf,
} from '../jobs/record/records';
import { type HandlerRecord, LINE_GRAIN_MS } from '../jobs/stored/handler-record';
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
    const dueMs = record.paused ? Infinity : dueAtMs(record, nowMs);
    const { isRunnable } = this.placeOf(record);
    return verdictOn(record, {
      nowMs,
      dueMs,
      isRunnable,
      standstillMs: this.standstillMs(record, dueMs),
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
    const { name, claim, pending, shards, paused = false } = record;
    const { time, zone, startAt, endAt } = record.schedule;
    const { placement, owner } = this.placeOf(record);
    const conflict = conflicts?.get(name);
    const isHeldUp = pending?.notBefore !== undefined && pending.notBefore > nowMs;
    const nextMs =
      paused || this.isHandlerPaused(record)
        ? undefined
        : isHeldUp
          ? pending.notBefore
          : tryParse(record.schedule)?.next(nowMs);
    const lastRun = findEntry(record, isRun);
    let history: JobHistoryEntry[] | undefined;
    return {
      name,
      state,
      ...(record.handler !== undefined && { handler: record.handler, data: fromJson(record.data) }),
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
      get history(): JobHistoryEntry[] {
        return (history ??= historyOf(record).map(toHistoryEntry));
      },
    };
  }

  private isHandlerPaused({ handler }: JobRecord): boolean {
    return this.handlers.get(handler)?.pausedAt !== undefined;
  }

  /** A run may take as long as the longest before it. Undefined unless it is in line for a slot. */
  private standstillMs(record: JobRecord, dueMs: number): number | undefined {
    const line = record.claim ? undefined : this.handlers.get(record.handler)?.line;
    if (!line) return undefined;
    const sinceMs = dueMs <= this.nowMs ? dueMs : (waitingTriggersOf(record)[0]?.at ?? Infinity);
    if (sinceMs > line.until + LINE_GRAIN_MS) return undefined;
    return Math.max(this.nowMs - Math.max(line.movesBy, sinceMs), 0);
  }
}

/** The oldest tick that has been neither started nor recorded. None is due behind a long wait. */
export function dueAtMs(record: JobRecord, nowMs: number): number {
  const { through, pending, resumedAt = -Infinity } = record;
  if (pending?.notBefore !== undefined) return pending.notBefore;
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
    const { name, handler } = record;
    const shared =
      handler === undefined ? undefined : (handlers.get(handler) ?? placeHandler(handler));
    if (typeof shared === 'object') return shared;
    const placement = shared || record.placement === 'spread' ? 'spread' : 'master';
    const key = keys.get(record) ?? keyOf(name, placement);
    keys.set(record, key);
    return placeOf(shared ?? key, placement, key);
  };
}

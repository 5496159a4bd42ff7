/**
 * Decides what a job does next, from its record and the time. No I/O.
 *
 * Invariant: `through` passes a tick only together with a claim on it or an entry for it, and no
 * tick inside `started` is ever claimed again. A tick that has had to wait is never too late.
 */
import { type Draft, recordUnrun } from './draft';
import { type Job, maxLatenessMs, ON_TIME_MS } from '../job';
import { isRun } from './history';
import {
  type Attempt,
  attemptFor,
  type JobRecord,
  oneOffTimeOf,
  waitingTriggersOf,
} from './records';
import { covers, joinSpans, type Span } from './spans';
import { dropTrigger, fits, servingTrigger, takeOut } from './triggers';
import { isSameSource, type Schedule, tryParse } from '../time/schedule';

/** Clocks that differ by more are not merely skewed. */
export const BROKEN_CLOCK_MS = 60_000;
export const MAX_RANGES = 8;
const MAX_WAITED = 8;
const TRIGGER_LIFE_MS = 300_000;

export const NOT_IN_TIME = 'no replica started it in time';
export const CHANGED = 'the schedule has changed';
export const NO_PROGRESS = 'how far the tick had come is no longer known';

/** Brings the record in line with the job as deployed, and gives the schedule to follow. */
export function adopt(
  draft: Draft<JobRecord>,
  job: Job,
  declaredAtMs: number,
  nowMs: number,
): Schedule {
  const { placement, shards } = draft.record;
  if (placement !== job.placement || shards !== job.shards) {
    draft.set({ placement: job.placement, shards: job.shards });
  }
  return adoptSchedule(draft, job, declaredAtMs, nowMs);
}

export function adoptSchedule(
  draft: Draft<JobRecord>,
  job: Pick<Job, 'schedule' | 'zoneIsPinned'>,
  declaredAtMs: number,
  nowMs: number,
): Schedule {
  const { schedule: stored } = draft.record;
  const { zoneIsPinned } = job;
  const wanted = job.schedule.source;
  // Hosts in different zones would each run the job at their own three o'clock.
  const zone = zoneIsPinned || stored.zoneIsPinned ? wanted.zone : stored.zone;
  const schedule = zone === wanted.zone ? job.schedule : tryParse({ ...wanted, zone });
  if (!schedule || !isSameSource(schedule.source, stored)) {
    const old = tryParse(stored);
    if (old) recordUnrun(draft, old, nowMs, 'missed', CHANGED);
    const { source } = schedule ?? job.schedule;
    const { startAt, endAt } = source;
    draft.set({
      schedule: { ...stored, ...source, startAt, endAt, zoneIsPinned },
      since: undefined,
    });
    startSchedule(draft, schedule ?? job.schedule, declaredAtMs, nowMs);
  } else if (zoneIsPinned !== stored.zoneIsPinned) {
    draft.set({ schedule: { ...stored, zoneIsPinned } });
  }
  return schedule ?? job.schedule;
}

/** While another schedule applied, the ticks of this one were not owed. Yet none goes unrecorded. */
function startSchedule(
  draft: Draft<JobRecord>,
  schedule: Schedule,
  declaredAtMs: number,
  nowMs: number,
): void {
  const { time } = schedule.source;
  // `started` keeps a date that has had its run from having another.
  if (typeof time === 'number') return draft.set({ through: Math.min(time - 1, nowMs) });
  draft.set({ through: Math.max(draft.record.through, Math.min(declaredAtMs, nowMs)) });
  if (nowMs - declaredAtMs > ON_TIME_MS) recordUnrun(draft, schedule, nowMs, 'missed', CHANGED);
}

export interface Moment {
  readonly nowMs: number;
  /** The server's clock at the record's last write. */
  readonly writtenAtMs: number;
  /** Covers the ticks and the triggers that have waited for a slot of the job's handler. */
  readonly backlog?: readonly Span[];
  /** Then only triggers run, and all else waits. */
  readonly isHandlerPaused?: boolean;
}

type Now = Omit<Moment, 'writtenAtMs'>;

/** Accounts for the ticks that will not run, and gives the attempt that is due, for `take`. */
export function plan(
  draft: Draft<JobRecord>,
  job: Job,
  schedule: Schedule,
  moment: Moment,
): Attempt | undefined {
  const { nowMs, writtenAtMs } = moment;
  if (draft.record.through > Math.max(nowMs, writtenAtMs) + BROKEN_CLOCK_MS) {
    draft.set({ through: Math.min(nowMs, writtenAtMs) });
  }
  skipPaused(draft, job, schedule, nowMs);
  const pending = keptPending(draft, job, schedule, moment);
  if (pending) return servingTrigger(draft.record, pending);

  for (const request of draft.record.requests ?? []) {
    if (isForOtherHandler(request, draft.record)) dropTrigger(draft, request, 'cancelled', CHANGED);
    else if (!fits(attemptFor(request), job.shards)) {
      dropTrigger(draft, request, 'missed', NO_PROGRESS);
    }
  }
  const [trigger] = waitingTriggersOf(draft.record);
  const takesNoTick = draft.record.paused || moment.isHandlerPaused || trigger?.attempt;
  const tick = takesNoTick ? undefined : dueTick(draft, job, schedule, moment);
  if (trigger && (tick === undefined || trigger.at < tick)) return attemptFor(trigger);
  return tick === undefined ? undefined : servingTrigger(draft.record, { tick, attempt: 1 });
}

/** When `plan` next has anything to do for the record, or earlier. The oldest work counts. */
export function nextWorkMs(
  record: JobRecord,
  { shards }: Pick<Job, 'shards'>,
  schedule: Schedule,
  nowMs: number,
): number {
  const { claim, pending, through, resumedAt } = record;
  const isOutOfDate =
    resumedAt !== undefined || shards !== record.shards || through > nowMs + BROKEN_CLOCK_MS;
  const waitingMs =
    (claim ?? pending)?.tick ??
    waitingTriggersOf(record)[0]?.at ??
    (isOutOfDate ? nowMs : undefined);
  return Math.min(
    schedule.next(through),
    waitingMs === undefined ? Infinity : Math.min(waitingMs, nowMs),
  );
}

/** Takes the attempt out of what is due. The same write has to claim it, or make it `pending`. */
export function take(
  draft: Draft<JobRecord>,
  schedule: Schedule,
  { tick, trigger }: Attempt,
  writtenAtMs: number,
): void {
  const { through, pending, requests } = draft.record;
  const isForTick = trigger === undefined || requests?.find(({ id }) => id === trigger)?.again;
  if (trigger !== undefined) takeOut(draft, trigger);
  if (pending?.tick === tick) draft.set({ pending: undefined });
  else if (isForTick && schedule.next(through) === tick) {
    draft.set({ through: tick, started: withStart(draft.record, tick, writtenAtMs) });
  }
}

/** The ticks that are due and still in time. Undefined if there is none, or lateness has no limit. */
export function dueSpan(
  { through }: JobRecord,
  job: Job,
  schedule: Schedule,
  nowMs: number,
): Span | undefined {
  const latenessMs = maxLatenessMs(job);
  if (latenessMs === Infinity || schedule.next(through) > nowMs) return undefined;
  const afterMs = Math.max(through, nowMs - latenessMs - 1);
  const last = schedule.last(afterMs, nowMs);
  return last === undefined ? undefined : [schedule.next(afterMs), last];
}

/** Notes ticks that wait for the job itself: for a run, a retry or the end of a pause. */
export function noteWaiting(draft: Draft<JobRecord>, span: Span | undefined): void {
  const { waited = [], through } = draft.record;
  const open = waited.filter(([, toMs]) => toMs >= through);
  if (span && !covers(open, ...span)) draft.set({ waited: joinSpans([...open, span], MAX_WAITED) });
  else if (waited.length > 0 && open.length === 0) draft.set({ waited: undefined });
}

/** Whether a tick may still have its first attempt. */
export function isInTime(record: JobRecord, job: Job, tick: number, moment: Now): boolean {
  const formerMs = tick === oneOffTimeOf(record) ? undefined : job.formerLatenessMs;
  const latenessMs = formerMs ?? maxLatenessMs(job);
  return tick >= moment.nowMs - latenessMs || covers(windowsOf(record, latenessMs, moment), tick);
}

/** Whether a tick that falls due during a run waits for its end, or else is skipped. */
export function waitsForRun(record: JobRecord, job: Job): boolean {
  // A one-off may have been set by the very run before it.
  return job.missed === 'all' || oneOffTimeOf(record) !== undefined;
}

/** Ticks that fell due while a run was alive are skipped, unless the job wants them all. */
export function skipOverrun(
  draft: Draft<JobRecord>,
  job: Job,
  schedule: Schedule,
  startedAtMs: number,
  durationMs: number,
): void {
  if (draft.record.removed || waitsForRun(draft.record, job)) return;
  const endedAtMs = startedAtMs + durationMs;
  const from = Math.max(draft.record.through, startedAtMs);
  if (schedule.next(from) > endedAtMs) return;
  recordUnrun(draft, schedule, startedAtMs, 'missed', NOT_IN_TIME);
  recordUnrun(draft, schedule, endedAtMs, 'skipped', 'the run before it was still going');
}

/** A trigger that found no owner for minutes is no longer wanted. Waiting for a run is different. */
export function dropStaleTriggers(
  draft: Draft<JobRecord>,
  serverMs: number,
  backlog: readonly Span[] = [],
): void {
  const { pending, paused } = draft.record;
  // It waits behind a retry, however long that does.
  if (pending?.notBefore !== undefined && !paused) return;
  const lastRun = draft.record.history.find(isRun);
  // Nobody knows how long a run lasted whose replica died.
  const endedAtMs = lastRun ? lastRun.startedAt! + (lastRun.durationMs ?? Infinity) : 0;
  for (const trigger of waitingTriggersOf(draft.record)) {
    const { at, attempt } = trigger;
    const isStale = serverMs - Math.max(at, endedAtMs) > TRIGGER_LIFE_MS;
    if (isStale && !attempt && !covers(backlog, at)) {
      dropTrigger(draft, trigger, 'missed', NOT_IN_TIME);
    }
  }
}

/** A tick that was due before the pause waits for its end, unless one falls into the pause. */
function skipPaused(draft: Draft<JobRecord>, job: Job, schedule: Schedule, nowMs: number): void {
  const { paused, pausedAt = -Infinity, resumedAt, through } = draft.record;
  if (paused || resumedAt !== undefined) {
    const untilMs = paused ? nowMs : Math.min(resumedAt!, nowMs);
    const time = oneOffTimeOf(draft.record);
    if (time !== undefined) {
      if (!paused && through < time && time <= untilMs) noteWaiting(draft, [time, time]);
    } else if (schedule.next(Math.max(through, pausedAt)) <= untilMs) {
      const { pending } = draft.record;
      if (pending?.attempt === 1 && pending.trigger === undefined) {
        draft.dropPending('skipped', 'paused');
      }
      recordUnrun(draft, schedule, untilMs, 'skipped', 'paused');
    }
  }
  if (resumedAt !== undefined) {
    draft.set({ resumedAt: undefined, pausedAt: paused ? draft.record.pausedAt : undefined });
  }
  recordUnrun(draft, schedule, Math.min(job.enabledAtMs ?? -Infinity, nowMs), 'skipped', 'stopped');
}

function isForOtherHandler({ pinned }: Pick<Attempt, 'pinned'>, { handler }: JobRecord): boolean {
  return pinned !== undefined && pinned.handler !== handler;
}

function keptPending(
  draft: Draft<JobRecord>,
  job: Job,
  schedule: Schedule,
  moment: Moment,
): Attempt | undefined {
  const { record } = draft;
  const { pending, paused } = record;
  if (!pending) return undefined;
  if (isForOtherHandler(pending, record)) {
    draft.dropPending('cancelled', CHANGED);
  } else if (pending.trigger !== undefined) return pending;
  else if (moment.isHandlerPaused) return undefined;
  else if (pending.postponed) return paused ? undefined : pending;
  else if (pending.attempt > 1) {
    if (paused) draft.dropPending('skipped', 'paused');
  } else if (paused) return undefined;
  else if (
    !isInTime(record, job, pending.tick, moment) ||
    (job.missed !== 'all' && tickToRun(record, job, schedule, moment) !== undefined)
  ) {
    draft.dropPending('missed', NOT_IN_TIME);
  }
  return draft.record.pending;
}

function dueTick(
  draft: Draft<JobRecord>,
  job: Job,
  schedule: Schedule,
  moment: Moment,
): number | undefined {
  const { nowMs } = moment;
  while (schedule.next(draft.record.through) <= nowMs) {
    const tick = tickToRun(draft.record, job, schedule, moment);
    recordUnrun(draft, schedule, tick === undefined ? nowMs : tick - 1, 'missed', NOT_IN_TIME);
    if (tick === undefined) break;
    const range = draft.record.started.find(([from, to]) => from <= tick && tick <= to);
    if (!range) return tick;
    const reason = 'it has started already, or a later tick has';
    recordUnrun(draft, schedule, Math.min(range[1], nowMs), 'skipped', reason);
  }
  return undefined;
}

/** Of the ticks that are in time or have waited: the oldest if the job wants all, or the newest. */
function tickToRun(
  record: JobRecord,
  job: Job,
  schedule: Schedule,
  moment: Moment,
): number | undefined {
  const wantsAll = job.missed === 'all';
  let best: number | undefined;
  for (const span of windowsOf(record, maxLatenessMs(job), moment)) {
    const afterMs = Math.max(record.through, span[0] - 1);
    const untilMs = Math.min(span[1], moment.nowMs);
    if (untilMs <= afterMs) continue;
    const tick = wantsAll ? schedule.next(afterMs) : schedule.last(afterMs, untilMs);
    if (tick === undefined || tick > untilMs) continue;
    best = (wantsAll ? Math.min : Math.max)(best ?? tick, tick);
  }
  return best;
}

function windowsOf(
  { waited = [] }: JobRecord,
  latenessMs: number,
  { nowMs, backlog = [] }: Now,
): Span[] {
  return [[nowMs - latenessMs, nowMs], ...waited, ...backlog];
}

/** Merging ranges only ever covers more. With sound clocks there are two at most. */
function withStart({ started }: JobRecord, tick: number, serverMs: number): JobRecord['started'] {
  const [only] = started;
  // As at nearly every tick.
  if (
    only &&
    started.length === 1 &&
    only[1] < tick &&
    (tick <= serverMs || tick - only[1] <= BROKEN_CLOCK_MS)
  ) {
    return [[only[0], tick]];
  }
  const sorted: JobRecord['started'] = [...started, [tick, tick]];
  const ranges: JobRecord['started'] = [];
  for (const [from, to] of sorted.toSorted((a, b) => a[0] - b[0])) {
    const last = ranges.at(-1);
    // The ticks between this one and a range ahead of it have yet to run.
    const isAhead = from > tick;
    const isNear = last && !isAhead && (from <= serverMs || from - last[1] <= BROKEN_CLOCK_MS);
    if (last && (isNear || ranges.length === MAX_RANGES)) last[1] = Math.max(last[1], to);
    else ranges.push([from, to]);
  }
  return ranges;
}

/**
 * Decides what a job does next, from its record and the time. No I/O.
 *
 * Invariant: `through` passes a tick only together with a claim on it or an entry for it, and no
 * tick inside `started` is ever claimed again.
 */
import { type Draft, recordUnrun } from './draft';
import { type Job, maxLatenessMs, ON_TIME_MS } from '../job';
import { type Attempt, type JobRecord, type Trigger, waitingOf } from './records';
import { Schedule } from '../time/schedule';

/** Clocks that differ by more are not merely skewed. */
export const BROKEN_CLOCK_MS = 60_000;
const MAX_RANGES = 8;
const TRIGGER_LIFE_MS = 300_000;

export const NOT_IN_TIME = 'no replica started it in time';
const CHANGED = 'the schedule has changed';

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
  const { time } = job.schedule.source;
  // Hosts in different zones would each run the job at their own three o'clock.
  const zone = zoneIsPinned || stored.zoneIsPinned ? job.schedule.source.zone : stored.zone;
  const schedule = zone === job.schedule.source.zone ? job.schedule : tryParse({ time, zone });
  if (!schedule || time !== stored.time || zone !== stored.zone) {
    const old = tryParse(stored);
    if (old) recordUnrun(draft, old, nowMs, 'missed', CHANGED);
    const { source } = schedule ?? job.schedule;
    draft.set({ schedule: { ...stored, ...source, zoneIsPinned }, since: undefined });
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

/** Another replica may know zones or syntax that this one does not. */
export function tryParse(source: Schedule['source']): Schedule | undefined {
  try {
    return Schedule.of(source);
  } catch {
    return undefined;
  }
}

/**
 * Accounts for the ticks that will not run, and gives the attempt that is due. If that is a tick, the
 * draft has passed it. `writtenAtMs` is the server's clock at the record's last write.
 */
export function plan(
  draft: Draft<JobRecord>,
  job: Job,
  schedule: Schedule,
  nowMs: number,
  writtenAtMs: number,
): Attempt | undefined {
  if (draft.record.through > Math.max(nowMs, writtenAtMs) + BROKEN_CLOCK_MS) {
    draft.set({ through: Math.min(nowMs, writtenAtMs) });
  }
  skipPaused(draft, job, schedule, nowMs);
  const pending = keptPending(draft, job, schedule, nowMs);
  if (pending) return pending;

  const [trigger] = waitingOf(draft.record);
  const tick = trigger?.attempt ? undefined : dueTick(draft, job, schedule, nowMs);
  if (trigger && (tick === undefined || trigger.at < tick)) {
    const { id, at, attempt = 1, data, checkpoint, spared } = trigger;
    return { tick: trigger.tick ?? at, attempt, trigger: id, data, checkpoint, spared };
  }
  if (tick === undefined) return undefined;
  draft.set({ through: tick, started: withStart(draft.record, tick, writtenAtMs) });
  return { tick, attempt: 1 };
}

/** Ticks that fell due while a run was alive are skipped, unless the job wants them all. */
export function skipOverrun(
  draft: Draft<JobRecord>,
  job: Job,
  schedule: Schedule,
  startedAtMs: number,
  durationMs: number,
): void {
  // A stored single tick runs however late, also if the run before it has just set it.
  const { handler, removed } = draft.record;
  if (removed || (handler !== undefined && typeof schedule.source.time === 'number')) return;
  const endedAtMs = startedAtMs + durationMs;
  const from = Math.max(draft.record.through, startedAtMs);
  if (job.missed === 'all' || schedule.next(from) > endedAtMs) return;
  recordUnrun(draft, schedule, startedAtMs, 'missed', NOT_IN_TIME);
  recordUnrun(draft, schedule, endedAtMs, 'skipped', 'the run before it was still going');
}

/** A trigger that found no owner for minutes is no longer wanted. Waiting for a run is different. */
export function dropStaleTriggers(draft: Draft<JobRecord>, serverMs: number): void {
  const { startedAt = 0, durationMs = 0 } =
    draft.record.history.find((entry) => entry.startedAt) ?? {};
  for (const trigger of waitingOf(draft.record)) {
    const { id, at, tick = at, attempt } = trigger;
    if (attempt || serverMs - Math.max(at, startedAt + durationMs) <= TRIGGER_LIFE_MS) continue;
    draft.add({ tick, trigger: id, outcome: 'missed', error: NOT_IN_TIME });
    takeOut(draft, id);
  }
}

/** Removes a trigger from those that wait. */
export function takeOut(draft: Draft<JobRecord>, id: string): void {
  const without = (list: Trigger[] = []): Trigger[] | undefined => {
    const rest = list.filter((each) => each.id !== id);
    return rest.length > 0 ? rest : undefined;
  };
  draft.set({ triggers: without(draft.record.triggers), requests: without(draft.record.requests) });
}

function skipPaused(draft: Draft<JobRecord>, job: Job, schedule: Schedule, nowMs: number): void {
  const { paused, resumedAt } = draft.record;
  const pausedUntilMs = paused ? nowMs : Math.min(resumedAt ?? -Infinity, nowMs);
  recordUnrun(draft, schedule, pausedUntilMs, 'skipped', 'paused');
  if (resumedAt !== undefined) draft.set({ resumedAt: undefined });
  recordUnrun(draft, schedule, Math.min(job.enabledAtMs ?? -Infinity, nowMs), 'skipped', 'stopped');
}

function keptPending(
  draft: Draft<JobRecord>,
  job: Job,
  schedule: Schedule,
  nowMs: number,
): Attempt | undefined {
  const { pending, paused, through } = draft.record;
  if (!pending || pending.trigger !== undefined) return pending;
  const isSuperseded = job.missed !== 'all' && schedule.next(through) <= nowMs;
  if (paused) draft.drop(pending, 'skipped', 'paused');
  else if (pending.attempt === 1 && (isSuperseded || nowMs - pending.tick > maxLatenessMs(job))) {
    draft.drop(pending, 'missed', NOT_IN_TIME);
  }
  return draft.record.pending;
}

function dueTick(
  draft: Draft<JobRecord>,
  job: Job,
  schedule: Schedule,
  nowMs: number,
): number | undefined {
  for (;;) {
    const fromMs = Math.max(draft.record.through, nowMs - maxLatenessMs(job) - 1);
    const found = job.missed === 'all' ? schedule.next(fromMs) : schedule.last(fromMs, nowMs);
    const tick = found !== undefined && found <= nowMs ? found : undefined;
    recordUnrun(draft, schedule, tick === undefined ? nowMs : tick - 1, 'missed', NOT_IN_TIME);
    if (tick === undefined) return undefined;
    const range = draft.record.started.find(([from, to]) => from <= tick && tick <= to);
    if (!range) return tick;
    const reason = 'it has started already, or a later tick has';
    recordUnrun(draft, schedule, Math.min(range[1], nowMs), 'skipped', reason);
  }
}

/** Merging ranges only ever covers more. With sound clocks there are two at most. */
function withStart({ started }: JobRecord, tick: number, serverMs: number): JobRecord['started'] {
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

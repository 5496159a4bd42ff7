/**
 * One serial loop for each job. While this replica owns the job, the loop accounts for every tick
 * after the last one recorded, up to now. Timers, commands and changes of owner only wake it.
 *
 * Assumption: none about ownership. Two replicas may both think that they own a job; the claim
 * decides.
 */
import { serverTimeMs } from '../../group/server-time';
import type { NextStep, SerialLoop } from '../../support/serial-loop';
import { type Reading, RecordNode } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { type Job, maxLatenessMs, ON_TIME_MS } from '../job';
import type { Draft } from '../record/draft';
import {
  BROKEN_CLOCK_MS,
  dropStaleTriggers,
  dueSpan,
  isInTime,
  type Moment,
  noteWaiting,
  plan,
  skipOverrun,
  take,
  tryParse,
  waitsForRun,
} from '../record/plan';
import { type Attempt, JobRecord, waitingOf } from '../record/records';
import { Attempts } from '../run/attempts';
import type { HandlerResult } from '../run/call-handler';
import { RunNode } from '../run/run-node';
import { dataFor } from '../stored/data';
import type { Schedule } from '../time/schedule';
import { Shards } from './shards';

/** A record this old is rewritten, so that `prune` can tell a rare job from a forgotten one. */
const KEEP_FRESH_MS = 86_400_000;

/** The record as it should be for this job, and the schedule to follow. */
export interface Footing {
  readonly draft: Draft<JobRecord>;
  readonly schedule: Schedule;
}

export abstract class JobLoop {
  readonly loop: SerialLoop;
  protected readonly node: RunNode<JobRecord>;
  /** How far the record had come, for as long as this replica has been the owner without a break. */
  protected throughMs: number | undefined;
  protected ownerSinceMs = 0;
  protected readonly attempts: Attempts<JobRecord>;
  /** Made when the job is first seen to have any. */
  private knownShards: Shards | undefined;
  /** It waits for one of its handler's slots. */
  private isInLine = false;
  private probeAtMs = Infinity;
  private freshUntilMs = 0;

  constructor(
    protected readonly context: JobContext,
    public job: Job,
    path: string,
  ) {
    this.loop = context.loopOf(
      () => this.step(),
      () => this.isUrgent,
    );
    const record = new RecordNode(context.link.client, path, JobRecord);
    this.node = new RunNode(context, job.name, record, this.loop.wake);
    this.attempts = new Attempts(context, this.node, afterRun);
  }

  /** The record was edited from outside. */
  reload(): void {
    this.node.record.forget();
    this.knownShards?.forget();
    this.loop.wake();
  }

  async idle(): Promise<void> {
    await this.loop.idle();
    await this.knownShards?.idle();
  }

  stop(): void {
    this.loop.stop();
    this.leaveSlot();
    this.knownShards?.stop();
    void this.loop.idle().then(() => this.node.record.forget());
  }

  /** False for the first reading of a record, thousands of which must not hold up a tick. */
  protected abstract get isUrgent(): boolean;

  /** Undefined if the step has to begin again. */
  protected abstract footingOf(reading: Reading<JobRecord>): Footing | undefined;

  /** Has the job follow a record that was read for its shards. */
  protected follow?(reading: Reading<JobRecord>): void;

  /** Passes over the ticks that are another's, if there can be any. */
  protected giveWay?(footing: Footing, nowMs: number): Promise<void> | undefined;

  protected isOwner(): boolean {
    const { context, job } = this;
    const { session } = context.link.view;
    if (!context.isWorking() || !job.enabled || session === undefined) return false;
    if (job.placement === 'spread') return this.owner === session;
    if (context.leadership.isLeader) return true;
    // A job that the master lacks. The view may still name this replica after its term has ended.
    return this.owner === session && context.view.placement.master !== session;
  }

  protected leaveSlot(): void {
    this.job.slots?.leave(this.loop.wake);
  }

  protected step(): Promise<NextStep> {
    if (!this.job.slots) return this.advance();
    // Whatever else a step comes to, a slot that was kept for this loop has to pass on.
    return this.advance().finally(() => this.isInLine || this.leaveSlot());
  }

  private async advance(): Promise<NextStep> {
    this.isInLine = false;
    const { context, node, attempts } = this;
    const { session } = context.link.view;
    if (attempts.isReleasing) return undefined;
    if (this.job.shards !== undefined) context.view.want('all');
    if (!this.isOwner() || session === undefined) return this.standBy();
    if (this.throughMs === undefined) this.ownerSinceMs = context.time.nowMs(this.job.name);

    const known = node.record.known;
    const reading = known?.record ? known : await node.read();
    if (!reading) return undefined;
    // Whatever happened during the read has woken the loop again.
    if (reading !== known && !this.isOwner()) return undefined;
    if (reading.record?.claim?.deal) return this.shards.collect();
    this.knownShards?.follow(undefined);
    if (reading.record?.claim) return attempts.awaitRunner(this.job);

    const { job } = this;
    const footing = this.footingOf(reading);
    if (!footing) return 0;
    const { draft, schedule } = footing;
    const asking = this.askServerClock(reading, draft);
    if (asking) await asking;
    const nowMs = context.time.nowMs(job.name);
    const looking = this.giveWay?.(footing, nowMs) ?? this.refreshBacklog(footing, nowMs);
    if (looking) await looking;
    this.keepFresh(reading, draft, nowMs);
    this.throughMs = draft.record.through;
    const moment = { nowMs, writtenAtMs: reading.stat.mtimeMs, backlog: job.backlog?.spans };
    const attempt = plan(draft, job, schedule, moment);
    const backoffMs = attempt && attempts.backoffMs(attempt, draft.record);
    if (attempt && !backoffMs && this.takeSlot(footing, attempt, nowMs)) {
      await this.start(reading, footing, session, attempt, moment);
      return attempts.isReleasing ? undefined : 0;
    }

    noteWaiting(draft, backoffMs ? dueSpan(draft.record, job, schedule, nowMs) : undefined);
    if (draft.changed) return node.commit(reading, draft).then(() => 0);
    const nextTickMs = schedule.prepare(Math.max(draft.record.through, nowMs)) - nowMs;
    return Math.min(backoffMs || Infinity, nextTickMs, KEEP_FRESH_MS);
  }

  /** If there is none, all that is due here is noted as having waited. */
  private takeSlot({ draft, schedule }: Footing, attempt: Attempt, nowMs: number): boolean {
    const { job } = this;
    const { slots, backlog, shards } = job;
    if (!slots || shards !== undefined) return true;
    const triggers = waitingOf(draft.record);
    const dueMs = triggers.find(({ id }) => id === attempt.trigger)?.at ?? attempt.tick;
    if (slots.take(this.loop.wake, dueMs)) return true;
    this.isInLine = true;
    backlog?.note(dueSpan(draft.record, job, schedule, nowMs));
    if (draft.record.pending?.attempt === 1) backlog?.note([dueMs, dueMs]);
    for (const { at } of triggers) backlog?.note([at, at]);
    return false;
  }

  /** Undefined if nothing is late, as at nearly every tick. */
  private refreshBacklog({ draft, schedule }: Footing, nowMs: number): Promise<void> | undefined {
    const { job } = this;
    const { through, pending } = draft.record;
    const oldestMs = Math.min(schedule.next(through), pending?.tick ?? Infinity);
    return nowMs - oldestMs > maxLatenessMs(job) ? job.backlog?.refresh() : undefined;
  }

  private get owner(): string | undefined {
    const { key, placement, seed } = this.job;
    return this.context.view.ownerOf(key, placement, placement === 'spread' ? seed : undefined);
  }

  private get shards(): Shards {
    return (this.knownShards ??= new Shards(this.context, this.node, {
      job: () => this.job,
      isOwner: () => this.isOwner(),
    }));
  }

  /** Undefined if there is nothing to ask, as at nearly every tick. */
  private askServerClock(
    { stat }: Reading<JobRecord>,
    draft: Draft<JobRecord>,
  ): Promise<void> | undefined {
    const { time, link, layout } = this.context;
    const { through } = draft.record;
    const isBehind =
      through > time.nowMs(this.job.name) + BROKEN_CLOCK_MS &&
      through <= stat.mtimeMs + BROKEN_CLOCK_MS;
    if (!isBehind && waitingOf(draft.record).length === 0) return undefined;
    const { backlog } = this.job;
    return Promise.all([serverTimeMs(link.client, layout), backlog?.refresh()]).then(
      ([serverMs]) => {
        if (isBehind) time.followServer(serverMs);
        dropStaleTriggers(draft, serverMs, backlog?.spans);
      },
    );
  }

  private keepFresh({ stat }: Reading<JobRecord>, draft: Draft<JobRecord>, nowMs: number): void {
    const { clock } = this.context;
    if (nowMs - stat.mtimeMs < KEEP_FRESH_MS || clock.monoMs() < this.freshUntilMs) return;
    this.freshUntilMs = clock.monoMs() + KEEP_FRESH_MS;
    draft.set({});
  }

  private async start(
    reading: Reading<JobRecord>,
    { draft, schedule }: Footing,
    session: string,
    attempt: Attempt,
    moment: Moment,
  ): Promise<void> {
    const { job, attempts, context, node } = this;
    take(draft, schedule, attempt, moment.writtenAtMs);
    noteWaiting(draft, dueSpan(draft.record, job, schedule, moment.nowMs));
    const { record } = draft;
    const { through } = record;
    if (job.shards !== undefined) {
      const mark = attempts.markOf(context.claims.newId(), session, attempt);
      const shards = attempt.parts?.shards ?? job.shards;
      if (await this.shards.split(reading, draft, mark, shards)) this.throughMs = through;
      return;
    }
    const isFirstTry = attempt.attempt === 1 && attempt.trigger === undefined;
    const isTooLate = (): boolean => {
      const nowMs = context.time.nowMs(job.name);
      return isFirstTry && !isInTime(record, job, attempt.tick, { ...moment, nowMs });
    };
    const hasRun = await attempts.run(reading, draft, session, {
      job,
      attempt,
      data: dataFor(context, node.record.path, attempt, record),
      mayStart: () => this.isOwner() && !isTooLate(),
      onTick: (tick, live) => {
        if (!waitsForRun(record, job)) return;
        void live.edit((next) => noteWaiting(next, [Math.min(moment.nowMs, tick), tick]));
      },
    });
    if (hasRun) this.throughMs = through;
  }

  private async standBy(): Promise<NextStep> {
    const { context, job, node } = this;
    this.throughMs = undefined;
    if (context.isWorking() && job.enabled && job.shards !== undefined && this.shards.hasShare) {
      const reading = await node.read(true);
      if (reading) this.follow?.(reading);
      this.shards.follow(reading);
    } else {
      this.knownShards?.follow(undefined);
      node.record.forget();
    }
    if (!context.isWorking() || !context.leadership.isLeader) {
      this.probeAtMs = Infinity;
      return undefined;
    }

    // At each tick the master checks on the owner, so that a lost host does not hold the job up
    // until its session expires.
    const nowMs = context.time.nowMs(job.name);
    const { owner } = this;
    if (nowMs >= this.probeAtMs && owner !== undefined) context.link.probe(owner);
    this.probeAtMs = job.schedule.next(nowMs);
    return Math.min(this.probeAtMs - nowMs, KEEP_FRESH_MS);
  }
}

function afterRun(
  draft: Draft<JobRecord>,
  job: Job,
  { outcome, startedAt, durationMs }: HandlerResult,
): void {
  const schedule = tryParse(draft.record.schedule);
  if (!schedule) return;
  const endedAtMs = startedAt + durationMs;
  if (waitsForRun(draft.record, job) && schedule.next(draft.record.through) <= endedAtMs) {
    noteWaiting(draft, [startedAt - ON_TIME_MS, endedAtMs]);
  } else if (outcome !== 'interrupted') skipOverrun(draft, job, schedule, startedAt, durationMs);
}

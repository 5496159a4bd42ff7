/**
 * The loop of a job as a whole. While this replica owns the job, it accounts for every tick after
 * the last one recorded, up to now.
 */
import { serverTimeMs } from '../../group/server-time';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { type Job, ON_TIME_MS } from '../job';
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
  waitsForRun,
} from '../record/plan';
import { type Attempt, JobRecord, waitingTriggersOf } from '../record/records';
import type { HandlerResult } from '../run/call-handler';
import { LiveRun } from '../run/live-run';
import { dataFor } from '../stored/data';
import { type Schedule, tryParse } from '../time/schedule';
import { isOwnedHere } from './ownership';
import { AGAIN, IDLE, type LoopMemory, RunLoop, type Wait } from './run-loop';
import { Shards } from './shards';

/** The record as it should be for this job, and the schedule that its ticks follow. */
export interface Timeline {
  readonly draft: Draft<JobRecord>;
  readonly schedule: Schedule;
}

export abstract class JobLoop extends RunLoop<JobRecord> {
  /** Made when the job is first seen to have any. */
  private knownShards: Shards | undefined;

  constructor(
    context: JobContext,
    public job: Job,
    path: string,
    memory?: LoopMemory,
  ) {
    super(context, path, JobRecord, job.name, memory);
  }

  /** The record was edited from outside. */
  reload(): void {
    this.node.forget();
    this.knownShards?.forget();
    this.loop.wake();
  }

  async idle(): Promise<void> {
    await this.loop.idle();
    await this.knownShards?.idle();
  }

  override stop(): void {
    super.stop();
    this.knownShards?.stop();
  }

  isOwner(): boolean {
    const { context, job } = this;
    return job.enabled && isOwnedHere(context, job, job.seed);
  }

  /** Undefined if the step has to begin again. */
  protected abstract timelineOf(reading: Reading<JobRecord>): Timeline | undefined;

  /** For while another replica owns the job. */
  protected abstract standBy(): Promise<Wait>;

  /** Passes over the ticks that are another's, if there can be any. */
  protected giveWay?(timeline: Timeline, nowMs: number): Promise<void> | undefined;

  /** Is told how far the record has come under this owner. */
  protected reached?(throughMs: number): void;

  protected get shards(): Shards {
    return (this.knownShards ??= new Shards(this.context, this));
  }

  protected leaveShards(): void {
    this.knownShards?.follow(undefined);
  }

  protected async advance(): Promise<Wait> {
    const { context, node } = this;
    if (this.job.shards !== undefined) context.view.want('all');
    if (!this.isOwner()) return this.standBy();

    const { known } = node;
    const reading = known?.record ? known : await this.read();
    if (!reading) return IDLE;
    if (reading !== known && !this.isOwner()) return AGAIN;
    const claim = reading.record?.claim;
    if (claim?.deal) return this.shards.collect();
    this.leaveShards();
    if (claim) return this.awaitRunner();

    const timeline = this.timelineOf(reading);
    if (!timeline) return AGAIN;
    const asking = this.askServerClock(reading, timeline.draft);
    if (asking) await asking;
    const nowMs = context.timeOf(this.job.name);
    const looking = this.giveWay?.(timeline, nowMs) ?? this.job.backlog?.refresh();
    if (looking) await looking;
    return this.act(reading, timeline, nowMs);
  }

  /** Starts the attempt that is due, or else stores what has been passed over. */
  private act(
    reading: Reading<JobRecord>,
    timeline: Timeline,
    nowMs: number,
  ): Wait | Promise<Wait> {
    const { job, context } = this;
    const { draft, schedule } = timeline;
    this.reached?.(draft.record.through);
    const { spans: backlog, isPaused: isHandlerPaused } = job.backlog ?? {};
    const moment = { nowMs, writtenAtMs: reading.stat.mtimeMs, backlog, isHandlerPaused };
    const attempt = plan(draft, job, schedule, moment);
    const backoffMs = attempt ? this.backoffMs(attempt, draft.record) : 0;
    const isDue = attempt !== undefined && backoffMs === 0;
    if (isDue && this.hasSlot(timeline, attempt, nowMs)) {
      const { session } = context.link.view;
      if (session === undefined) return AGAIN;
      if (!context.claims.ofMember.mayBegin(this.loop.wake)) return { for: 'session' };
      return this.start(reading, timeline, session, attempt, moment);
    }

    noteWaiting(draft, backoffMs ? dueSpan(draft.record, job, schedule, nowMs) : undefined);
    if (draft.changed) return this.node.commit(reading, draft).then(() => AGAIN);
    if (isHandlerPaused && !attempt) return IDLE;
    const nextTickMs = schedule.next(Math.max(draft.record.through, nowMs)) - nowMs;
    return { for: isDue ? 'slot' : 'time', ms: Math.min(backoffMs || Infinity, nextTickMs) };
  }

  /** If there is none, all that is due here is noted as having waited. */
  private hasSlot({ draft, schedule }: Timeline, attempt: Attempt, nowMs: number): boolean {
    const { job } = this;
    const { slots, backlog, shards } = job;
    if (!slots || shards !== undefined) return true;
    const triggers = waitingTriggersOf(draft.record);
    const dueMs = triggers.find(({ id }) => id === attempt.trigger)?.at ?? attempt.tick;
    if (this.takeSlot(dueMs)) return true;
    backlog?.note(dueSpan(draft.record, job, schedule, nowMs));
    if (draft.record.pending?.attempt === 1) backlog?.note([dueMs, dueMs]);
    for (const { at } of triggers) backlog?.note([at, at]);
    return false;
  }

  /** Undefined if there is nothing to ask, as at nearly every tick. */
  private askServerClock(
    { stat }: Reading<JobRecord>,
    draft: Draft<JobRecord>,
  ): Promise<void> | undefined {
    const { time, timeOf, client, layout } = this.context;
    const { through } = draft.record;
    const isBehind =
      through > timeOf(this.job.name) + BROKEN_CLOCK_MS &&
      through <= stat.mtimeMs + BROKEN_CLOCK_MS;
    if (!isBehind && waitingTriggersOf(draft.record).length === 0) return undefined;
    const { backlog } = this.job;
    return Promise.all([serverTimeMs(client, layout), backlog?.refresh()]).then(([serverMs]) => {
      if (isBehind) time.followServer(serverMs);
      dropStaleTriggers(draft, serverMs, backlog?.spans);
    });
  }

  private async start(
    reading: Reading<JobRecord>,
    { draft, schedule }: Timeline,
    session: string,
    attempt: Attempt,
    moment: Moment,
  ): Promise<Wait> {
    const { job, context, node } = this;
    take(draft, schedule, attempt, moment.writtenAtMs);
    noteWaiting(draft, dueSpan(draft.record, job, schedule, moment.nowMs));
    const { record } = draft;
    const { through } = record;
    if (job.shards !== undefined) {
      if (await this.shards.split(reading, draft, session, attempt)) this.reached?.(through);
      return AGAIN;
    }
    const isFirstTry = attempt.attempt === 1 && attempt.trigger === undefined;
    const isTooLate = (): boolean =>
      isFirstTry &&
      !isInTime(record, job, attempt.tick, {
        nowMs: context.timeOf(job.name),
        backlog: moment.backlog,
      });
    const live = new LiveRun(context, node, job, session, attempt, afterRun);
    await live.run(reading, draft, {
      memory: this.memory,
      data: dataFor(context, node.path, attempt, record),
      mayStart: () => this.isOwner() && !isTooLate(),
      onWait: (tick) => {
        void live.edit((next) => noteWaiting(next, [Math.min(moment.nowMs, tick), tick]));
      },
    });
    if (live.hasRun) this.reached?.(through);
    return AGAIN;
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

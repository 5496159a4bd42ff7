/**
 * One serial loop for each job. While this replica owns the job, the loop accounts for every tick
 * after the last one recorded, up to now. Timers, commands and changes of owner only wake it.
 *
 * Assumption: none about ownership. Two replicas may both think that they own a job; the claim
 * decides.
 */
import { sendCommand } from '../election/group';
import { serverTimeMs } from '../election/server-time';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { quoted } from '../support/text';
import { nodeName } from '../zookeeper/node-name';
import { type Reading, RecordNode } from '../zookeeper/record-node';
import type { JobContext } from './context';
import { Draft } from './draft';
import { type Job, maxLatenessMs, ON_TIME_MS } from './job';
import { keyOf } from './placement';
import { adopt, BROKEN_CLOCK_MS, dropStaleTriggers, plan, skipOverrun, tryParse } from './plan';
import { type Attempt, attemptOf, JobRecord, newJobRecord } from './records';
import { firstRecord, register } from './registration';
import { entryOf, RunLock } from './run-lock';
import type { Schedule } from './schedule';
import type { Deal } from './shard-loop';
import { Shards, summarize } from './shards';

/** A timer does not notice the wall clock being set. */
const MAX_SLEEP_MS = 30_000;
/** A record this old is rewritten, so that `prune` can tell a rare job from a forgotten one. */
const KEEP_FRESH_MS = 86_400_000;

export class JobLoop {
  readonly loop: SerialLoop;
  /** Under which the members that can run this job announce it. */
  readonly key: string;
  private readonly lock: RunLock<JobRecord>;
  private readonly shards: Shards;
  /** How far the record had come, for as long as this replica has been the owner without a break. */
  private throughMs: number | undefined;
  private ownerSinceMs = 0;
  /** When this replica was given the job's present schedule. */
  private declaredAtMs: number;
  private isRegistered = false;
  /** Until it is registered: since when this replica has wanted to run the job. */
  private owedFromMs: number | undefined;
  private dealSeen: { readonly serial: number; readonly atMs: number } | undefined;
  private probeAtMs = Infinity;
  private freshUntilMs = 0;
  private warnedOfZone = false;

  constructor(
    private readonly context: JobContext,
    public job: Job,
  ) {
    this.key = keyOf(job.name, job.placement);
    this.declaredAtMs = context.time.nowMs(job.name);
    this.noteWish();
    this.loop = new SerialLoop(
      context.clock,
      () => this.step(),
      (error) => context.onError(error),
    );
    const path = `${context.layout.jobs}/${nodeName(job.name)}`;
    const node = new RecordNode(context.link.client, path, JobRecord);
    this.lock = new RunLock(context, job.name, node, this.loop.wake);
    this.shards = new Shards(context, path, {
      job: () => this.job,
      isDealer: () => this.isOwner(),
      wake: this.loop.wake,
    });
  }

  /** What the job's record would be if it were written now. */
  get firstRecord(): JobRecord {
    const { job, owedFromMs, context } = this;
    if (owedFromMs !== undefined) return firstRecord(job, owedFromMs);
    return newJobRecord(job, context.time.nowMs(job.name));
  }

  /** Whether a tick has fallen due that ZooKeeper has yet to hear of. */
  get hasUnregisteredTick(): boolean {
    const { job, context } = this;
    if (this.owedFromMs === undefined) return false;
    return job.schedule.next(this.firstRecord.through) <= context.time.nowMs(job.name);
  }

  update(job: Job): void {
    const isChanged = job.schedule !== this.job.schedule;
    this.job = job;
    if (isChanged) {
      this.declaredAtMs = this.context.time.nowMs(job.name);
      this.owedFromMs = undefined;
    }
    this.noteWish();
  }

  /** The record was edited from outside. */
  reload(): void {
    this.lock.node.forget();
    this.shards.forget();
    this.loop.wake();
  }

  async idle(): Promise<void> {
    await this.loop.idle();
    await this.shards.idle();
  }

  stop(): void {
    this.loop.stop();
    this.shards.stop();
    void this.loop.idle().then(() => this.lock.release());
  }

  private get owner(): string | undefined {
    const { view } = this.context;
    return view.isComplete ? view.placement.ownerOf(this.key, this.job.placement) : undefined;
  }

  private isOwner(): boolean {
    const { context, job } = this;
    const { session } = context.link.view;
    if (!context.isWorking() || !job.enabled || session === undefined) return false;
    if (job.placement === 'spread') return this.owner === session;
    if (context.leadership.isLeader) return true;
    // A job that the master lacks. The view may still name this replica after its term has ended.
    return this.owner === session && context.view.placement.master !== session;
  }

  private async step(): Promise<NextStep> {
    const { context, lock } = this;
    const { session } = context.link.view;
    this.noteWish();
    if (this.owedFromMs !== undefined && context.isWorking() && session !== undefined) {
      return this.register(this.owedFromMs);
    }
    if (!this.isOwner() || session === undefined) return this.standBy();
    if (this.throughMs === undefined) this.ownerSinceMs = context.time.nowMs(this.job.name);

    const reading = await lock.read();
    if (!reading) return undefined;
    if (reading.record?.claim?.deal) return this.collect();
    this.shards.follow(undefined);
    if (reading.record?.claim) return lock.awaitRunner(this.job);

    const draft = await this.draftFrom(reading);
    const { job } = this;
    const nowMs = context.time.nowMs(job.name);
    const schedule = adopt(draft, job, this.declaredAtMs, nowMs);
    this.warnOfZone(schedule);
    this.throughMs = draft.record.through;
    const attempt = plan(draft, job, schedule, nowMs, reading.stat.mtimeMs);
    const backoffMs = attempt && lock.backoffMs(attempt, draft.record);

    if (attempt && !backoffMs) await this.start(reading, draft, session, attempt, schedule);
    else if (draft.changed) await lock.commit(reading, draft);
    else return Math.min(backoffMs ?? schedule.next(draft.record.through) - nowMs, MAX_SLEEP_MS);
    return 0;
  }

  private noteWish(): void {
    const { job, context } = this;
    if (this.isRegistered || !job.enabled || !context.leadership.isCompeting) {
      this.owedFromMs = undefined;
    } else this.owedFromMs ??= context.time.nowMs(job.name);
  }

  private async register(owedFromMs: number): Promise<NextStep> {
    const { job, lock, context } = this;
    const { link, layout, time, closed } = context;
    // A standby with nothing to add need not read the record.
    const mayBeThere = !this.isOwner() && !this.hasUnregisteredTick;
    const isThere = mayBeThere && (await link.client.stat(lock.node.path))?.version;
    const reading = isThere ? undefined : await lock.read();
    if (reading && reading.kind !== 'garbage') {
      const draft = register(reading.record, job, owedFromMs, time.nowMs(job.name));
      if (draft.changed && !(await lock.commit(reading, draft))) return 0;
      if (draft.changed && reading.record) {
        await sendCommand(link.client, layout, { job: job.name }, closed);
      }
    }
    this.isRegistered = true;
    return 0;
  }

  /** The record, made anew if it is lost, and what the server's clock has to say about it. */
  private async draftFrom({ kind, record, stat }: Reading<JobRecord>): Promise<Draft<JobRecord>> {
    const { time, link, layout, clock, log } = this.context;
    if (kind === 'empty') {
      log.warn(
        `The record of job ${quoted(this.job.name)} is gone, with its history and any pause. Ticks that were owed are not made up for.`,
      );
    }
    const nowMs = time.nowMs(this.job.name);
    // A record that vanished under its owner starts again, but not past the tick that woke it.
    const startMs = Math.max(this.throughMs ?? this.ownerSinceMs, nowMs - ON_TIME_MS);
    const draft = new Draft(record ?? newJobRecord(this.job, startMs));
    const { through, triggers = [] } = draft.record;

    if (!record || (nowMs - stat.mtimeMs > KEEP_FRESH_MS && clock.monoMs() >= this.freshUntilMs)) {
      this.freshUntilMs = clock.monoMs() + KEEP_FRESH_MS;
      draft.set({});
    }
    if (through > nowMs + BROKEN_CLOCK_MS && through <= stat.mtimeMs + BROKEN_CLOCK_MS) {
      time.followServer(await serverTimeMs(link.client, layout));
    }
    if (triggers.length > 0) dropStaleTriggers(draft, await serverTimeMs(link.client, layout));
    return draft;
  }

  private async start(
    reading: Reading<JobRecord>,
    draft: Draft<JobRecord>,
    session: string,
    attempt: Attempt,
    schedule: Schedule,
  ): Promise<void> {
    const { job, lock, context } = this;
    const { through } = draft.record;
    if (job.shards !== undefined) {
      const deal = { serial: reading.stat.mzxid, shards: job.shards };
      const claim = { ...lock.newClaim(context.runs.newClaimId(), session, attempt), deal };
      draft.set({ claim, pending: undefined });
      if (!(await lock.commit(reading, draft))) return;
      this.throughMs = through;
      return this.shards.follow(dealOf(await lock.read()));
    }
    const isFirstTry = attempt.attempt === 1 && attempt.trigger === undefined;
    const isTooLate = (): boolean =>
      isFirstTry && context.time.nowMs(job.name) - attempt.tick > maxLatenessMs(job);
    const hasRun = await lock.run(reading, draft, session, {
      job,
      attempt,
      mayStart: () => this.isOwner() && !isTooLate(),
      after: (ended, { outcome, startedAt, durationMs }) => {
        if (outcome !== 'interrupted') skipOverrun(ended, job, schedule, startedAt, durationMs);
      },
    });
    if (hasRun) this.throughMs = through;
  }

  /** Ends a sharded tick once all its parts have. */
  private async collect(): Promise<NextStep> {
    const { context, lock, shards, job } = this;
    context.demandAllMembers();
    const reading = await lock.read(true);
    const deal = dealOf(reading);
    if (!reading?.record?.claim || !deal) return 0;
    shards.follow(deal);

    const { entries, awaited, isStuck } = await shards.progress(deal);
    const { claim } = reading.record;
    if (!entries) {
      if (isStuck === Boolean(claim.stuck)) return this.chase(deal, awaited);
      const stuck = isStuck || undefined;
      await lock.commit(reading, new Draft({ ...reading.record, claim: { ...claim, stuck } }));
      return 0;
    }
    const summary = summarize(entries);
    const draft = new Draft(reading.record);
    draft.add({ ...entryOf(claim), ...summary });
    draft.set({ claim: undefined });
    const schedule = tryParse(reading.record.schedule);
    if (schedule) skipOverrun(draft, job, schedule, claim.startedAt, summary.durationMs);
    await lock.commit(reading, draft);
    return 0;
  }

  /** A member that is slow to take up its part may be on a lost host. */
  private chase({ serial }: Deal, awaited: Set<string>): NextStep {
    const { clock, link, leaseMs } = this.context;
    if (this.dealSeen?.serial !== serial) this.dealSeen = { serial, atMs: clock.monoMs() };
    if (awaited.size === 0) return undefined;
    if (clock.monoMs() - this.dealSeen.atMs >= leaseMs / 4) {
      for (const session of awaited) if (session !== link.view.session) link.probe(session);
    }
    return leaseMs / 4;
  }

  private async standBy(): Promise<NextStep> {
    const { context, job, lock, shards } = this;
    this.throughMs = undefined;
    if (context.isWorking() && job.enabled && shards.hasShare) {
      shards.follow(dealOf(await lock.read(true)));
    } else {
      shards.follow(undefined);
      lock.release();
    }
    if (!context.isWorking() || !context.leadership.isLeader) {
      this.probeAtMs = Infinity;
      return undefined;
    }

    // At each tick the master checks on the owner, so that a lost host does not hold the job up
    // until its session expires.
    const nowMs = context.time.nowMs(job.name);
    if (nowMs >= this.probeAtMs) {
      const { owner } = this;
      if (owner !== undefined) context.link.probe(owner);
    }
    this.probeAtMs = job.schedule.next(nowMs);
    return Math.min(this.probeAtMs - nowMs, MAX_SLEEP_MS);
  }

  private warnOfZone({ source }: Schedule): void {
    const own = this.job.schedule.source.zone;
    if (source.zone === own || this.warnedOfZone) return;
    this.warnedOfZone = true;
    this.context.log.warn(
      `Job ${quoted(this.job.name)} has no timeZone, and this host's time zone (${own}) is not the one that the job was first registered in (${quoted(source.zone)}), which still applies. Set timeZone.`,
    );
  }
}

function dealOf(reading: Reading<JobRecord> | undefined): Deal | undefined {
  const claim = reading?.record?.claim;
  if (!reading || !claim?.deal) return undefined;
  const { serial, shards } = claim.deal;
  return {
    serial,
    shards,
    attempt: attemptOf(claim),
    dealtAtMs: reading.stat.mtimeMs,
    isPaused: reading.record?.paused === true,
  };
}

import { DAY_MS } from '../../support/clock';
import type { NextStep } from '../../support/serial-loop';
import { quoted } from '../../support/text';
import { nodeName } from '../../zookeeper/node-name';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { type Job, ON_TIME_MS } from '../job';
import { Draft, recordUnrun } from '../record/draft';
import { adopt } from '../record/plan';
import { type JobRecord, newJobRecord } from '../record/records';
import { firstRecord, register } from '../record/registration';
import { Namesake } from '../stored/namesake';
import type { Schedule } from '../time/schedule';
import { JobLoop, type Timeline } from './job-loop';
import { checkOnOwner } from './ownership';
import { AGAIN, type Wait } from './run-loop';

/** A record this old is rewritten, so that `prune` can tell a rare job from a forgotten one. */
const KEEP_FRESH_MS = DAY_MS;

/** The loop of a job that the code declares, whose record follows the code. */
export class DeclaredJobLoop extends JobLoop {
  /** When this replica was given the job's present schedule. */
  private declaredAtMs: number;
  /** Since when this replica has wanted to run the job, until its record is known to cover that. */
  private owedFromMs: number | 'registered' | undefined;
  /** How far the record had come, for as long as this replica has been the owner without a break. */
  private throughMs: number | undefined;
  private ownerSinceMs = 0;
  private probeAtMs = Infinity;
  private freshUntilMs = 0;
  private hasWarnedOfZone = false;
  private readonly namesake: Namesake;

  constructor(context: JobContext, job: Job) {
    super(context, job, `${context.layout.jobs}/${nodeName(job.name)}`);
    this.declaredAtMs = context.timeOf(job.name);
    this.namesake = new Namesake(context, context.client, job.name, 'declared');
    this.noteOwedSince();
  }

  /** What the job's record would be if it were written now. */
  get firstRecord(): JobRecord {
    const { job, owedFromMs, context } = this;
    if (typeof owedFromMs === 'number') return firstRecord(job, owedFromMs);
    return newJobRecord(job, context.timeOf(job.name));
  }

  /** Whether a tick has fallen due that ZooKeeper has yet to hear of. */
  get hasUnregisteredTick(): boolean {
    const { job, context } = this;
    if (typeof this.owedFromMs !== 'number') return false;
    return job.schedule.next(this.firstRecord.through) <= context.timeOf(job.name);
  }

  override reload(): void {
    this.namesake.isAbsent = false;
    super.reload();
  }

  update(job: Job): void {
    const isChanged = job.schedule !== this.job.schedule;
    this.job = job;
    if (isChanged) {
      this.declaredAtMs = this.context.timeOf(job.name);
      if (this.owedFromMs !== 'registered') this.owedFromMs = undefined;
    }
    this.noteOwedSince();
    this.loop.wake();
  }

  override get isUrgent(): boolean {
    return typeof this.owedFromMs !== 'number' || this.hasUnregisteredTick;
  }

  protected override advance(): Promise<Wait> {
    this.noteOwedSince();
    const { context, owedFromMs, job } = this;
    const mayRegister = context.isWorking() && context.link.view.session !== undefined;
    if (typeof owedFromMs === 'number' && mayRegister) return this.register(owedFromMs);
    if (this.throughMs === undefined) this.ownerSinceMs = context.timeOf(job.name);
    return super.advance();
  }

  protected override rest(wait: Wait): NextStep {
    return wait.for === 'time' ? Math.min(wait.ms, KEEP_FRESH_MS) : super.rest(wait);
  }

  protected override reached(throughMs: number): void {
    this.throughMs = throughMs;
  }

  protected async standBy(): Promise<Wait> {
    const { context, job } = this;
    this.throughMs = undefined;
    if (context.isWorking() && job.enabled && job.shards !== undefined && this.shards.hasShare) {
      this.shards.follow(await this.read(true));
    } else {
      this.leaveShards();
      this.node.forget();
    }
    const nowMs = context.timeOf(job.name);
    const isMaster = context.isWorking() && context.leadership.isLeader;
    if (isMaster && nowMs >= this.probeAtMs) checkOnOwner(context, job);
    this.probeAtMs = isMaster ? job.schedule.next(nowMs) : Infinity;
    return { for: 'change', ms: this.probeAtMs - nowMs };
  }

  /** The record is made anew if it is lost. */
  protected timelineOf({ kind, record, stat }: Reading<JobRecord>): Timeline {
    const { job, context } = this;
    if (kind === 'empty') {
      context.log.warn(
        `The record of job ${quoted(job.name)} is gone, with its history and any pause. Ticks that were owed are not made up for.`,
      );
    }
    const nowMs = context.timeOf(job.name);
    // A record that vanished under its owner starts again, but not past the tick that woke it.
    const startMs = Math.max(this.throughMs ?? this.ownerSinceMs, nowMs - ON_TIME_MS);
    const draft = new Draft(record ?? newJobRecord(job, startMs));
    const isOld =
      nowMs - stat.mtimeMs >= KEEP_FRESH_MS && context.clock.monoMs() >= this.freshUntilMs;
    if (isOld) this.freshUntilMs = context.clock.monoMs() + KEEP_FRESH_MS;
    if (!record || isOld) draft.set({});
    const schedule = adopt(draft, job, this.declaredAtMs, nowMs);
    this.warnOfZone(schedule);
    return { draft, schedule };
  }

  protected override giveWay(
    { draft, schedule }: Timeline,
    nowMs: number,
  ): Promise<void> | undefined {
    if (this.namesake.isAbsent) return undefined;
    return this.namesake
      .ticksTakenUntil(nowMs)
      .then((untilMs) =>
        recordUnrun(draft, schedule, untilMs, 'skipped', 'a stored schedule has its name'),
      );
  }

  private noteOwedSince(): void {
    const { job, context } = this;
    if (this.owedFromMs === 'registered') return;
    if (!job.enabled || !context.leadership.isCompeting) this.owedFromMs = undefined;
    else this.owedFromMs ??= context.timeOf(job.name);
  }

  private async register(owedFromMs: number): Promise<Wait> {
    const { job, node, context } = this;
    // The namesake is looked for now, so that a takeover does not have to.
    const [found, namesake] = await Promise.all([node.find(), this.namesake.look()]);
    if (namesake.reading) this.namesake.isAbsent = false;
    if (!found && !(await node.create(firstRecord(job, owedFromMs), { share: 'work' }))) {
      return AGAIN;
    }
    const reading = found && (await this.read());
    if (reading && reading.kind !== 'garbage') {
      const draft = register(reading.record, job, owedFromMs, context.timeOf(job.name));
      if (draft.changed && !(await node.commit(reading, draft, { edited: job.name }))) return AGAIN;
    }
    if (!found) context.recordAdded();
    this.owedFromMs = 'registered';
    return AGAIN;
  }

  private warnOfZone({ source }: Schedule): void {
    const own = this.job.schedule.source.zone;
    if (source.zone === own || this.hasWarnedOfZone) return;
    this.hasWarnedOfZone = true;
    this.context.log.warn(
      `Job ${quoted(this.job.name)} has no timeZone, and this host's time zone (${own}) is not the one that the job was first registered in (${quoted(source.zone)}), which still applies. Set timeZone.`,
    );
  }
}

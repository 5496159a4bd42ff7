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
import { type Footing, JobLoop } from './job-loop';

/** The loop of a job that the code declares, whose record follows the code. */
export class DeclaredJobLoop extends JobLoop {
  /** When this replica was given the job's present schedule. */
  private declaredAtMs: number;
  /** Since when this replica has wanted to run the job, until its record is known to cover that. */
  private owedFromMs: number | 'registered' | undefined;
  private hasWarnedOfZone = false;
  private readonly namesake: Namesake;

  constructor(context: JobContext, job: Job) {
    super(context, job, `${context.layout.jobs}/${nodeName(job.name)}`);
    this.declaredAtMs = context.time.nowMs(job.name);
    this.namesake = new Namesake(context, job.name, 'declared');
    this.noteWish();
  }

  /** What the job's record would be if it were written now. */
  get firstRecord(): JobRecord {
    const { job, owedFromMs, context } = this;
    if (typeof owedFromMs === 'number') return firstRecord(job, owedFromMs);
    return newJobRecord(job, context.time.nowMs(job.name));
  }

  /** Whether a tick has fallen due that ZooKeeper has yet to hear of. */
  get hasUnregisteredTick(): boolean {
    const { job, context } = this;
    if (typeof this.owedFromMs !== 'number') return false;
    return job.schedule.next(this.firstRecord.through) <= context.time.nowMs(job.name);
  }

  override reload(): void {
    this.namesake.isAbsent = false;
    super.reload();
  }

  update(job: Job): void {
    const isChanged = job.schedule !== this.job.schedule;
    this.job = job;
    if (isChanged) {
      this.declaredAtMs = this.context.time.nowMs(job.name);
      if (this.owedFromMs !== 'registered') this.owedFromMs = undefined;
    }
    this.noteWish();
    this.loop.wake();
  }

  protected get isUrgent(): boolean {
    return typeof this.owedFromMs !== 'number' || this.hasUnregisteredTick;
  }

  protected override step(): Promise<NextStep> {
    this.noteWish();
    const { context, owedFromMs } = this;
    const mayRegister = context.isWorking() && context.link.view.session !== undefined;
    return typeof owedFromMs === 'number' && mayRegister ? this.register(owedFromMs) : super.step();
  }

  /** The record is made anew if it is lost. */
  protected footingOf({ kind, record }: Reading<JobRecord>): Footing {
    const { job, context } = this;
    if (kind === 'empty') {
      context.log.warn(
        `The record of job ${quoted(job.name)} is gone, with its history and any pause. Ticks that were owed are not made up for.`,
      );
    }
    const nowMs = context.time.nowMs(job.name);
    // A record that vanished under its owner starts again, but not past the tick that woke it.
    const startMs = Math.max(this.throughMs ?? this.ownerSinceMs, nowMs - ON_TIME_MS);
    const draft = new Draft(record ?? newJobRecord(job, startMs));
    if (!record) draft.set({});
    const schedule = adopt(draft, job, this.declaredAtMs, nowMs);
    this.warnOfZone(schedule);
    return { draft, schedule };
  }

  protected override giveWay(
    { draft, schedule }: Footing,
    nowMs: number,
  ): Promise<void> | undefined {
    if (this.namesake.isAbsent) return undefined;
    return this.namesake
      .ticksTakenUntil(nowMs)
      .then((untilMs) =>
        recordUnrun(draft, schedule, untilMs, 'skipped', 'a stored schedule has its name'),
      );
  }

  private noteWish(): void {
    const { job, context } = this;
    if (this.owedFromMs === 'registered') return;
    if (!job.enabled || !context.leadership.isCompeting) this.owedFromMs = undefined;
    else this.owedFromMs ??= context.time.nowMs(job.name);
  }

  private async register(owedFromMs: number): Promise<NextStep> {
    const { job, node, context } = this;
    const { link, edits, time, closed } = context;
    // A standby with nothing to add need not read the record.
    const mayBeThere = !this.isOwner() && !this.hasUnregisteredTick;
    const isThere = mayBeThere && (await link.client.stat(node.record.path))?.version;
    // Looked for now, so that a takeover does not have to.
    const [reading, namesake] = await Promise.all([
      isThere ? undefined : node.read(),
      this.namesake.look(),
    ]);
    if (namesake.reading) this.namesake.isAbsent = false;
    if (reading && reading.kind !== 'garbage') {
      const draft = register(reading.record, job, owedFromMs, time.nowMs(job.name));
      if (draft.changed && !(await node.commit(reading, draft))) return 0;
      if (!reading.record) context.recordAdded();
      else if (draft.changed) await edits.announce(job.name, closed);
    }
    this.owedFromMs = 'registered';
    return 0;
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

/**
 * A job that the code declares. Its record follows the code: while this replica owns the job, the
 * replica writes its own times into the record, and makes the record anew if the record is lost.
 */
import { serverTimeMs } from '../group/server-time';
import type { Lane } from '../link/pacer';
import { DAY_MS } from '../support/clock';
import { quoted } from '../support/text';
import { pathIn } from '../zookeeper/node-name';
import type { Reading } from '../zookeeper/record-node';
import type { JobContext } from './context';
import type { Job } from './job';
import { Namesake } from './namesake';
import { AGAIN, Driver, IDLE, type LoadedJob, type Source, type WaitFor } from './run/driver';
import { checkOnOwner, isOwnedHere } from './run/ownership';
import { RunNode } from './run/run-node';
import { Shards } from './shards';
import { isSameDefinition } from './state/definition';
import { OVERDUE_MS } from './state/importing';
import { blankRecord, type Definition, type JobRecord, ON_TIME_MS } from './state/record';
import { step } from './state/step';
import { JOB_CODEC } from './store/codec';
import { tryParse } from './time/schedule';

/** A record this old is rewritten, so that `prune` can tell a rare job from a forgotten one. */
const KEEP_FRESH_MS = DAY_MS;

export class DeclaredJob implements Source {
  readonly driver: Driver;
  private readonly node: RunNode;
  private readonly namesake: Namesake;
  /** Created when the job is first seen to have shards. */
  private knownShards: Shards | undefined;
  /**
   * Since when this replica has wanted to run the job. It becomes 'registered' once the record is
   * known to cover that time.
   */
  private owedFromMs: number | 'registered' | undefined;
  /**
   * The record's `through` when it was last read, or else the time at which this replica became the
   * job's owner.
   */
  private seenThroughMs: number | undefined;
  private probeAtMs = Infinity;
  private freshUntilMs = 0;
  private hasWarnedOfZone = false;

  constructor(
    private readonly context: JobContext,
    public job: Job,
  ) {
    this.node = new RunNode(context, pathIn(context.layout.jobs, job.name), JOB_CODEC);
    this.node.source = { job: job.name };
    this.driver = new Driver(context, this.node, this);
    this.namesake = new Namesake(context, context.client, job.name, 'declared');
    this.noteOwedSince();
  }

  /** What the job's record would be if it were written now. */
  get firstRecord(): JobRecord {
    const { owedFromMs, job, context } = this;
    return this.recordFrom(
      typeof owedFromMs === 'number' ? owedFromMs : context.time.nowMs(job.name),
    );
  }

  /** Whether a tick has fallen due that ZooKeeper has yet to hear of. */
  get hasUnregisteredTick(): boolean {
    const { job, context, owedFromMs } = this;
    if (typeof owedFromMs !== 'number') return false;
    const { time } = job.schedule.source;
    const firstTick = typeof time === 'number' ? time : job.schedule.next(owedFromMs);
    return firstTick <= context.time.nowMs(job.name);
  }

  wake(): void {
    this.driver.loop.wake();
  }

  /**
   * Call when the job's record, or the record of a stored schedule with the same name, was edited
   * from outside.
   */
  reload(): void {
    this.namesake.isAbsent = false;
    this.node.forget();
    this.knownShards?.forget();
    this.wake();
  }

  update(job: Job): void {
    if (job.schedule !== this.job.schedule && this.owedFromMs !== 'registered') {
      this.owedFromMs = undefined;
    }
    this.job = job;
    this.noteOwedSince();
    this.wake();
  }

  async idle(): Promise<void> {
    await this.driver.loop.idle();
    await this.knownShards?.idle();
  }

  stop(): void {
    this.driver.stop();
    this.knownShards?.stop();
  }

  isOwner(): boolean {
    return this.job.enabled && isOwnedHere(this.context, this.job);
  }

  /**
   * Thousands of jobs may be registered at a boot. That must not hold up the ticks that are due.
   */
  laneOf(): Lane {
    return typeof this.owedFromMs === 'number' && !this.hasUnregisteredTick ? 'background' : 'due';
  }

  async load(): Promise<LoadedJob | WaitFor> {
    this.noteOwedSince();
    const { context, node, job, owedFromMs } = this;
    const mayRegister = context.isWorking() && context.link.view.session !== undefined;
    if (typeof owedFromMs === 'number' && mayRegister) return this.register(owedFromMs);
    if (job.shards !== undefined) context.view.want('all');
    if (!this.isOwner()) return this.standBy();

    this.seenThroughMs ??= context.time.nowMs(job.name);
    const reading = node.known?.record ? node.known : await node.load(this.driver.loop.wake);
    if (!reading) return IDLE;
    if (!this.isOwner() || job !== this.job) return AGAIN;
    if (reading.record?.run?.split) return this.shards.collect(job);
    this.knownShards?.follow(job, undefined);
    if (reading.record?.run) return { job, reading, record: reading.record };

    let record = reading.record ?? this.recordAfterLoss(reading);
    this.seenThroughMs = record.through;
    const definition = this.definitionFor(record);
    if (!isSameDefinition(definition, record.definition)) {
      const serverMs = await serverTimeMs(context.client, context.layout);
      const nowMs = context.time.nowMs(job.name, serverMs);
      record = step(record, { type: 'define', definition, maxAgeMs: this.maxAgeMs }, nowMs);
    }
    if (job.restartedAtMs !== undefined) record = this.skip(record, job.restartedAtMs, 'stopped');
    if (!this.namesake.isAbsent) {
      const untilMs = await this.namesake.takenUntilMs();
      record = this.skip(record, untilMs, 'a stored schedule has its name');
    }
    return { job, reading, record: this.takeRefreshTurn(reading) ? { ...record } : record };
  }

  private get shards(): Shards {
    const owner = { wake: this.driver.loop.wake, isOwner: (): boolean => this.isOwner() };
    return (this.knownShards ??= new Shards(this.context, this.node, owner));
  }

  /**
   * How old the job's date may be, when it is first stored, and still run. Without a limit, a date
   * from last year would run in every new group, such as on each developer's laptop.
   */
  private get maxAgeMs(): number {
    return this.job.missedWithinMs ?? OVERDUE_MS;
  }

  private skip(record: JobRecord, untilMs: number, reason: string): JobRecord {
    return step(record, { type: 'skip', untilMs, reason }, this.context.time.nowMs(this.job.name));
  }

  /**
   * The pass of a replica that does not own the job. The replica still runs its own shards, and the
   * master checks on the owner at each tick.
   */
  private async standBy(): Promise<WaitFor> {
    const { context, node, job } = this;
    this.seenThroughMs = node.writtenThroughMs = undefined;
    const mayHaveShards = context.isWorking() && job.enabled && job.shards !== undefined;
    if (mayHaveShards && this.shards.hasOwnShard(job)) {
      this.shards.follow(job, (await node.load(this.driver.loop.wake, true))?.record);
    } else {
      this.knownShards?.follow(job, undefined);
      node.forget();
    }
    const nowMs = context.time.nowMs(job.name);
    const isMaster = context.isWorking() && context.leadership.isLeader;
    if (isMaster && nowMs >= this.probeAtMs) checkOnOwner(context, job);
    this.probeAtMs = isMaster ? job.schedule.next(nowMs) : Infinity;
    return { for: 'time', ms: this.probeAtMs - nowMs };
  }

  private noteOwedSince(): void {
    const { job, context } = this;
    if (this.owedFromMs === 'registered') return;
    if ((job.enabled || job.startsLater) && context.leadership.isCompeting) {
      this.owedFromMs ??= context.time.nowMs(job.name);
    } else this.owedFromMs = undefined;
  }

  /**
   * The job's ticks are owed from its first declaration, which may be long before ZooKeeper hears
   * of the job. So each replica makes sure, once, that the record covers the time for which the
   * replica has had the job.
   */
  private async register(sinceMs: number): Promise<WaitFor> {
    const { context, node, job } = this;
    // The namesake is looked up now, so that a takeover need not wait for that read.
    const [found] = await Promise.all([node.find(), this.namesake.look()]);
    if (!found) {
      const first = this.recordFrom(sinceMs);
      if (!(await node.create(first, { payer: 'work' }))) return AGAIN;
      for (const entry of first.unreported) node.report(entry);
      context.recordAdded();
    } else if (found.kind === 'record' || found.kind === 'empty') {
      const base = found.record ?? this.recordFrom(sinceMs);
      const { times } = this.definitionFor(base);
      const record = step(base, { type: 'register', times, sinceMs }, context.time.nowMs(job.name));
      if (record !== found.record && !(await node.commit(found, record, { edited: job.name }))) {
        return AGAIN;
      }
    }
    this.owedFromMs = 'registered';
    return AGAIN;
  }

  private recordFrom(sinceMs: number, maxAgeMs = this.maxAgeMs): JobRecord {
    const blank = blankRecord(this.job.name);
    const definition = this.definitionFor(blank);
    return step(blank, { type: 'define', definition, maxAgeMs }, sinceMs);
  }

  /**
   * The record that replaces a lost one. Past ticks are not replayed: the record starts again from
   * now, except that the tick which has just woken the driver stays owed.
   */
  private recordAfterLoss({ kind }: Reading<JobRecord>): JobRecord {
    const { context, node, job } = this;
    if (kind === 'empty') {
      context.log.warn(
        `The record of job ${quoted(job.name)} is gone, with its history and any pause. Ticks that were owed are not made up for.`,
      );
    }
    const recentMs = context.time.nowMs(job.name) - ON_TIME_MS;
    const through = Math.max(
      this.seenThroughMs ?? recentMs,
      node.writtenThroughMs ?? recentMs,
      recentMs,
    );
    return { ...this.recordFrom(through, Infinity), through, firstThrough: undefined };
  }

  /**
   * A job without a `timeZone` keeps the zone in its record. Otherwise each host would run the job
   * at its own three o'clock.
   */
  private definitionFor({ definition: stored }: JobRecord): Definition {
    const { schedule: own, zoneIsPinned, placement, shards, name } = this.job;
    const { zone } = stored.times;
    const keepsZone = !zoneIsPinned && !stored.times.zoneIsPinned && zone !== own.source.zone;
    const schedule = (keepsZone && tryParse({ ...own.source, zone })) || own;
    if (schedule !== own && !this.hasWarnedOfZone) {
      this.hasWarnedOfZone = true;
      this.context.log.warn(
        `Job ${quoted(name)} has no timeZone, and this host's time zone (${own.source.zone}) is not the one that the job was first registered in (${quoted(zone)}), which still applies. Set timeZone.`,
      );
    }
    return { times: { zoneIsPinned, ...schedule.source }, schedule, placement, shards };
  }

  private takeRefreshTurn({ stat }: Reading<JobRecord>): boolean {
    const { time, clock } = this.context;
    const isOld = time.nowMs(this.job.name) - stat.mtimeMs >= KEEP_FRESH_MS;
    if (!isOld || clock.monoMs() < this.freshUntilMs) return false;
    this.freshUntilMs = clock.monoMs() + KEEP_FRESH_MS;
    return true;
  }
}

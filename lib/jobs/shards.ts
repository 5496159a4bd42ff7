/**
 * The shards of one job. This class runs the shards that fall to this replica. On the job's owner,
 * it also waits for all shards to end.
 *
 * A sharded tick is claimed once, in the job's record, and that claim splits the tick into a fixed
 * number of shards. The claim stands until every shard has ended, so two ticks never overlap, even
 * if the count of shards changes.
 */
import { Stragglers } from '../claims/stragglers';
import { shardsKeyOf } from '../group/placement';
import { range } from '../support/lists';
import { RecordNode } from '../zookeeper/record-node';
import type { JobContext } from './context';
import { AGAIN, Driver, IDLE, type LoadedJob, type WaitFor } from './run/driver';
import { RunNode } from './run/run-node';
import type { Runnable } from './run/runnable';
import { BLANK_SHARD, hasEnded, type JobRecord } from './state/record';
import { endingOfSplit } from './state/shard-summary';
import { step } from './state/step';
import { SHARD_CODEC } from './store/codec';

/** A tick that is split, with the job as this replica has it. */
interface OpenSplit {
  readonly job: Runnable;
  readonly record: JobRecord;
  readonly serial: number;
  readonly shards: number;
  /** The shards that have succeeded before the tick was run again. */
  readonly done: readonly number[];
}

export class Shards {
  private open: OpenSplit | undefined;
  private readonly stragglers: Stragglers;
  private readonly drivers = new Map<number, { readonly driver: Driver; readonly node: RunNode }>();
  /** The records of all shards, which only the owner reads. */
  private readonly watched = new Map<number, RecordNode<JobRecord>>();

  constructor(
    private readonly context: JobContext,
    /** The job's own znode, which is the parent of the shards' znodes. */
    private readonly node: RunNode,
    private readonly owner: { readonly wake: () => void; isOwner(): boolean },
  ) {
    this.stragglers = new Stragglers(context);
  }

  /** Whether any shard of the job's next tick would be this replica's. */
  hasOwnShard(job: Runnable): boolean {
    const { shards = 0 } = job;
    const { session = '' } = this.context.link.view;
    return this.runnersOf(job, shards)?.slice(0, shards).includes(session) ?? false;
  }

  /** If the record's run is a split, starts the shards of that split which fall to this replica. */
  follow(job: Runnable, record: JobRecord | undefined): void {
    const { split, attempt } = record?.run ?? {};
    this.open = split && { ...split, job, record: record!, done: attempt!.parts?.done ?? [] };
    const runners = split && this.runnersOf(job, split.shards);
    for (let index = 0; index < (split?.shards ?? 0); index++) {
      if (this.isOwn(index, runners)) this.driverOf(index).loop.wake();
    }
  }

  /**
   * On the job's owner, ends the tick once all its shards have ended. Until then, the tick is
   * marked as stuck while any shard is stuck.
   */
  async collect(job: Runnable): Promise<WaitFor> {
    const { context, node, stragglers } = this;
    const reading = await node.find(this.owner.wake);
    this.follow(job, reading?.record);
    const { open } = this;
    if (!reading || !open) return AGAIN;
    const { record, serial } = open;
    const run = record.run!;
    const shards = await this.readShards(open);

    if (shards.every((shard) => hasEnded(shard, serial))) {
      stragglers.awaiting([]);
      const ending = endingOfSplit(run, shards);
      const event = { type: 'end', ending, policy: job } as const;
      await node.commit(reading, step(record, event, run.startedAt + ending.durationMs!));
      return AGAIN;
    }
    const isStuck = shards.some((shard) => shard?.run?.isStuck) || undefined;
    if (isStuck !== run.isStuck) {
      const nowMs = context.time.nowMs(job.name);
      await node.commit(reading, step(record, { type: 'mark', marks: { isStuck } }, nowMs));
      return AGAIN;
    }
    const runners = this.runnersOf(job, open.shards) ?? [];
    const awaited = shards.flatMap((shard, index) =>
      hasEnded(shard, serial) || shard?.run ? [] : (runners[index % runners.length] ?? []),
    );
    return { for: 'turn', ms: stragglers.awaiting(awaited) };
  }

  /** Call when the records may have been edited, or lost. */
  forget(): void {
    for (const { node } of this.drivers.values()) node.forget();
  }

  async idle(): Promise<void> {
    await Promise.all([...this.drivers.values()].map(({ driver }) => driver.loop.idle()));
  }

  stop(): void {
    for (const node of this.watched.values()) node.forget();
    for (const { driver } of this.drivers.values()) driver.stop();
  }

  private readShards(split: OpenSplit): Promise<(JobRecord | undefined)[]> {
    const { shards, serial, done, record } = split;
    const { context, watched } = this;
    const read = async (index: number): Promise<JobRecord | undefined> => {
      if (done.includes(index)) {
        const { tick } = record.run!.attempt;
        return { ...BLANK_SHARD, splitSerial: serial, history: [{ tick, outcome: 'succeeded' }] };
      }
      const node =
        watched.get(index) ??
        new RecordNode(context.client, `${this.node.path}/${index}`, SHARD_CODEC);
      watched.set(index, node);
      return (await node.read(this.owner.wake)).record;
    };
    return Promise.all(range(shards).map(read));
  }

  /**
   * The sessions that run the shards: with n sessions, shard i goes to session i mod n. Undefined
   * while the members are not known.
   */
  private runnersOf({ announcedAs, seed }: Runnable, shards: number): string[] | undefined {
    return this.context.view.ranked(shardsKeyOf(announcedAs, shards), seed);
  }

  /**
   * Whether the shard falls to this replica. If a deploy has left no member with the tick's count
   * of shards, all shards fall to the job's owner.
   */
  private isOwn(index: number, runners: string[] | undefined): boolean {
    const { context, open } = this;
    const isToRun = open && index < open.shards && !open.done.includes(index);
    if (!isToRun || !runners || !context.isWorking()) return false;
    if (runners.length === 0) return this.owner.isOwner();
    return runners[index % runners.length] === context.link.view.session;
  }

  /** The open split, if its shard `index` falls to this replica. */
  private splitFor(index: number): OpenSplit | undefined {
    const { open } = this;
    return open && this.isOwn(index, this.runnersOf(open.job, open.shards)) ? open : undefined;
  }

  private driverOf(index: number): Driver {
    const known = this.drivers.get(index);
    if (known) return known.driver;
    const node = new RunNode(this.context, `${this.node.path}/${index}`, SHARD_CODEC);
    let split: OpenSplit | undefined;
    const driver: Driver = new Driver(this.context, node, {
      load: async () => {
        split = this.splitFor(index);
        return split ? this.loadShard(split, index, node, driver.loop.wake) : IDLE;
      },
      isOwner: () => this.splitFor(index)?.serial === split?.serial,
    });
    this.drivers.set(index, { driver, node });
    return driver;
  }

  private async loadShard(
    split: OpenSplit,
    index: number,
    node: RunNode,
    wake: () => void,
  ): Promise<LoadedJob | WaitFor> {
    const { job, serial, record: parent } = split;
    node.source = { ...this.node.source, shard: { index, count: split.shards } };
    if (!(await node.find())?.record) {
      // A shard with no record cannot tell a new split from the split of a schedule that was
      // removed and cleared away. So the job's record is read again.
      const { run } = (await this.node.readUncached())?.record ?? {};
      if (run?.split?.serial !== serial || run.isOrphaned !== parent.run!.isOrphaned) return IDLE;
    }
    const reading = await node.load(wake);
    if (!reading) return IDLE;
    if (split !== this.open) return AGAIN;
    const stored = reading.record ?? BLANK_SHARD;
    if (hasEnded(stored, serial)) {
      // The shard's record is watched until the split ends, so that its loss is noticed. The owner
      // would wait for ever on a record that is lost.
      return (await node.load(wake, true))?.stat.mzxid === reading.stat.mzxid ? IDLE : AGAIN;
    }
    const nowMs = this.context.time.nowMs(job.name);
    return {
      // The tick has begun with its split, so no deadline holds for a shard.
      job: { ...job, shards: undefined, missed: 'all', missedWithinMs: undefined },
      reading,
      record: stored.run ? stored : step(stored, { type: 'assign', job: parent }, nowMs),
      parent: { path: this.node.path, record: parent },
    };
  }
}

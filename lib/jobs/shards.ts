/**
 * A sharded tick is claimed once, on the job's znode, which fixes its number of parts. That claim
 * stands until every part has ended, so two ticks never overlap, even across a change of the count.
 */
import { RecordNode } from '../zookeeper/record-node';
import type { JobContext } from './context';
import type { Job } from './job';
import type { JobOutcome } from './job.types';
import { keyOf } from './placement';
import { type Entry, ShardRecord } from './records';
import { type Deal, hasEnded, ShardLoop } from './shard-loop';

export interface ShardsOwner {
  job(): Job;
  isDealer(): boolean;
  wake(): void;
}

export interface Progress {
  /** The last entry of each part, once all have ended. */
  readonly entries?: Entry[];
  /** The members that have yet to take up a part. */
  readonly awaited: Set<string>;
  readonly isStuck: boolean;
}

/** This replica's share of one job's parts, and the dealer's view of them all. */
export class Shards {
  private deal: Deal | undefined;
  private readonly loops = new Map<number, ShardLoop>();
  private readonly watched: RecordNode<ShardRecord>[] = [];
  private readonly wakeOwner = (): void => this.owner.wake();

  constructor(
    private readonly context: JobContext,
    private readonly jobPath: string,
    private readonly owner: ShardsOwner,
  ) {}

  /** Whether any part of the next tick would be this replica's. */
  get hasShare(): boolean {
    const { shards } = this.owner.job();
    const { session } = this.context.link.view;
    if (shards === undefined || session === undefined) return false;
    return this.runners(shards).slice(0, shards).includes(session);
  }

  /** Starts this replica's parts of the open deal. */
  follow(deal: Deal | undefined): void {
    this.deal = deal;
    if (!deal) return;
    const runners = this.runners(deal.shards);
    for (let index = 0; index < deal.shards; index++) {
      if (this.isOwn(index, runners)) this.loopOf(index).loop.wake();
    }
  }

  async progress({ serial, shards }: Deal): Promise<Progress> {
    const { client } = this.context.link;
    const readings = await Promise.all(
      Array.from({ length: shards }, (_, index) => {
        this.watched[index] ??= new RecordNode(client, `${this.jobPath}/${index}`, ShardRecord);
        return this.watched[index].read(this.wakeOwner);
      }),
    );
    const runners = this.runners(shards);
    const awaited = new Set<string>();
    const entries: Entry[] = [];
    for (const [index, { record }] of readings.entries()) {
      const runner = runners[index % runners.length];
      if (hasEnded(record, serial))
        entries.push(record?.history[0] ?? { tick: 0, outcome: 'missed' });
      else if (!record?.claim && runner !== undefined) awaited.add(runner);
    }
    const isStuck = readings.some(({ record }) => record?.claim?.stuck);
    return { entries: entries.length === shards ? entries : undefined, awaited, isStuck };
  }

  /** Serials start again on a server that has lost its data. */
  forget(): void {
    for (const { lock } of this.loops.values()) lock.node.forget();
  }

  async idle(): Promise<void> {
    await Promise.all([...this.loops.values()].map(({ loop }) => loop.idle()));
  }

  stop(): void {
    for (const node of this.watched) node.forget();
    for (const { loop, lock } of this.loops.values()) {
      loop.stop();
      void loop.idle().then(() => lock.release());
    }
  }

  private runners(shards: number): readonly string[] {
    return this.context.view.placement.ranked(keyOf(this.owner.job().name, `${shards} shards`));
  }

  /** When a deploy has left nobody with the deal's count, its parts fall to the dealer. */
  private isOwn(index: number, runners: readonly string[]): boolean {
    const { context, owner } = this;
    if (!context.isWorking() || !owner.job().enabled || !context.view.isComplete) return false;
    if (runners.length === 0) return owner.isDealer();
    return runners[index % runners.length] === context.link.view.session;
  }

  private loopOf(index: number): ShardLoop {
    const loop =
      this.loops.get(index) ??
      new ShardLoop(this.context, this.jobPath, index, {
        job: () => this.owner.job(),
        dealFor: () => {
          const { deal } = this;
          const isOwn = deal && index < deal.shards && this.isOwn(index, this.runners(deal.shards));
          return isOwn ? deal : undefined;
        },
      });
    this.loops.set(index, loop);
    return loop;
  }
}

const WORST_FIRST: JobOutcome[] = ['failed', 'interrupted', 'missed'];

/** A tick has the outcome of its worst part, and lasts as long as its longest. */
export function summarize(
  parts: Entry[],
): Pick<Entry, 'outcome' | 'error'> & { durationMs: number } {
  const durationMs = Math.max(...parts.map((part) => part.durationMs ?? 0));
  for (const outcome of WORST_FIRST) {
    const index = parts.findIndex((part) => part.outcome === outcome);
    if (index >= 0) return { outcome, durationMs, error: `shard ${index}: ${parts[index]?.error}` };
  }
  return { outcome: 'succeeded', durationMs };
}

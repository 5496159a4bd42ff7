/**
 * A sharded tick is claimed once, on the job's znode, which splits it into a fixed number of parts.
 * That claim stands until every part has ended, so two ticks never overlap, even across a change of
 * the count.
 */
import { Stragglers } from '../../claims/stragglers';
import { GroupFullError } from '../../group/budget';
import { keyOf } from '../../group/placement';
import { type Reading, RecordNode } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { Draft } from '../record/draft';
import { weightOf } from '../record/job-node';
import { dueSpan, noteWaiting, skipOverrun, waitsForRun } from '../record/plan';
import {
  type Attempt,
  attemptOf,
  type Entry,
  entryOf,
  type JobRecord,
  ShardRecord,
} from '../record/records';
import { hasEnded, summarize } from '../record/shard-summary';
import { endTick } from '../record/triggers';
import { markOf } from '../run/live-run';
import { tryParse } from '../time/schedule';
import { AGAIN, type RunLoop, type Wait } from './run-loop';
import { ShardLoop, type Split } from './shard-loop';

type ShardsOwner = RunLoop<JobRecord> & { isOwner(): boolean };

/** This replica's share of one job's parts, and the owner's view of them all. */
export class Shards {
  private open: Split | undefined;
  private readonly stragglers: Stragglers;
  private readonly loops = new Map<number, ShardLoop>();
  private readonly watched = new Map<number, RecordNode<ShardRecord>>();
  private key = { shards: 0, announcedAs: '', text: '' };

  constructor(
    private readonly context: JobContext,
    private readonly owner: ShardsOwner,
  ) {
    this.stragglers = new Stragglers(context);
  }

  /** Whether any part of the next tick would be this replica's. */
  get hasShare(): boolean {
    const { shards = 0 } = this.owner.job;
    const { session = '' } = this.context.link.view;
    return this.runners(shards)?.slice(0, shards).includes(session) ?? false;
  }

  /** Claims a tick for its parts. False if the record had changed. */
  async split(
    base: Reading<JobRecord>,
    draft: Draft<JobRecord>,
    session: string,
    attempt: Attempt,
  ): Promise<boolean> {
    const { context, owner } = this;
    const { job, node } = owner;
    const mark = markOf(context, job, context.claims.newId(), session, attempt);
    const shards = attempt.parts?.shards ?? job.shards!;
    const newParts = shards - base.stat.childCount + Number(draft.record.dataNode !== undefined);
    const otherBytes = Math.max(newParts, 0) * (node.path.length + weightOf(undefined, 0));
    draft.set({ claim: { ...mark, deal: { serial: base.stat.mzxid, shards } } });
    // Nobody watches the record of a stored schedule.
    const edited = draft.record.handler === undefined ? undefined : job.name;
    const share = otherBytes > 0 ? 'work' : undefined;
    const stored = await node
      .commit(base, draft, { edited, share, otherBytes })
      .catch((error: unknown) => {
        if (!(error instanceof GroupFullError)) throw error;
        draft.set({ claim: undefined });
        draft.drop(attempt, 'missed', 'the group is too full for the records of its shards');
        return node.commit(base, draft);
      });
    if (stored) this.follow(stored);
    return stored !== undefined;
  }

  /** Starts this replica's parts of the tick that is open in the record, if any. */
  follow(reading: Reading<JobRecord> | undefined): void {
    const split = (this.open = splitOf(reading));
    if (!split) return;
    const runners = this.runners(split.shards);
    for (let index = 0; index < split.shards; index++) {
      if (!split.done.includes(index) && this.isOwn(index, runners)) this.loopOf(index).loop.wake();
    }
  }

  /** For the owner: ends the tick once all its parts have. */
  async collect(): Promise<Wait> {
    const { owner } = this;
    const reading = await owner.read(true);
    this.follow(reading);
    const [split, mark] = [this.open, reading?.record?.claim];
    if (!reading?.record || !mark || !split) return AGAIN;

    const { job } = owner;
    const parts = await this.readParts(split);
    const draft = new Draft(reading.record);
    const schedule = tryParse(reading.record.schedule);
    if (parts.every((part) => hasEnded(part, split.serial))) {
      const entries = parts.map(
        (part): Entry => part?.history[0] ?? { tick: 0, outcome: 'missed' },
      );
      const summary = summarize(entries);
      this.stragglers.awaiting([]);
      draft.set({ claim: undefined });
      if (!mark.orphaned) {
        draft.add(entryOf(mark, summary));
        const done = entries.flatMap(({ outcome }, index) =>
          outcome === 'succeeded' ? index : [],
        );
        const progress = { ...attemptOf(mark), parts: { shards: split.shards, done } };
        endTick(draft, progress, summary.outcome === 'succeeded');
      }
      if (schedule) skipOverrun(draft, job, schedule, mark.startedAt, summary.durationMs);
    } else {
      const nowMs = this.context.timeOf(job.name);
      const isStuck = parts.some((part) => part?.claim?.stuck);
      if (isStuck !== Boolean(mark.stuck)) {
        draft.set({ claim: { ...mark, stuck: isStuck || undefined } });
      }
      // The parts may wait for slots, and the next tick for them.
      if (schedule && (job.slots || waitsForRun(draft.record, job))) {
        noteWaiting(draft, dueSpan(draft.record, job, schedule, nowMs));
      }
      const nextMs = Math.min(
        this.stragglers.awaiting(this.awaitedRunners(split, parts)),
        (schedule?.next(nowMs) ?? Infinity) - nowMs,
      );
      if (!draft.changed) return { for: 'parts', ms: nextMs };
    }
    await owner.node.commit(reading, draft);
    return AGAIN;
  }

  /** Serials start again on a server that has lost its data. */
  forget(): void {
    for (const { node } of this.loops.values()) node.forget();
  }

  async idle(): Promise<void> {
    await Promise.all([...this.loops.values()].map(({ loop }) => loop.idle()));
  }

  stop(): void {
    for (const node of this.watched.values()) node.forget();
    for (const loop of this.loops.values()) loop.stop();
  }

  /** A part that has succeeded before the tick was run again counts as ended. */
  private readParts({
    shards,
    serial,
    done,
    attempt,
  }: Split): Promise<(ShardRecord | undefined)[]> {
    const { client } = this.context;
    const { node: record, loop } = this.owner;
    const parts = Array.from(
      { length: shards },
      async (_, index): Promise<ShardRecord | undefined> => {
        if (done.includes(index)) {
          return { serial, history: [{ tick: attempt.tick, outcome: 'succeeded' }] };
        }
        const node =
          this.watched.get(index) ?? new RecordNode(client, `${record.path}/${index}`, ShardRecord);
        this.watched.set(index, node);
        return (await node.read(loop.wake)).record;
      },
    );
    return Promise.all(parts);
  }

  /** Those that have yet to take up a part. */
  private awaitedRunners({ serial, shards }: Split, parts: (ShardRecord | undefined)[]): string[] {
    const runners = this.runners(shards) ?? [];
    return parts.flatMap((part, index) =>
      hasEnded(part, serial) || part?.claim ? [] : (runners[index % runners.length] ?? []),
    );
  }

  private runners(shards: number): string[] | undefined {
    const { name, announcedAs = name, seed } = this.owner.job;
    if (this.key.shards !== shards || this.key.announcedAs !== announcedAs) {
      this.key = { shards, announcedAs, text: keyOf(announcedAs, `${shards} shards`) };
    }
    return this.context.view.ranked(this.key.text, seed);
  }

  /** When a deploy has left nobody with the tick's count, its parts fall to the owner. */
  private isOwn(index: number, runners: string[] | undefined): boolean {
    const { context, owner } = this;
    if (!context.isWorking() || !owner.job.enabled || !runners) return false;
    if (runners.length === 0) return owner.isOwner();
    return runners[index % runners.length] === context.link.view.session;
  }

  private loopOf(index: number): ShardLoop {
    const loop =
      this.loops.get(index) ??
      new ShardLoop(this.context, this.owner.node.path, index, {
        job: () => this.owner.job,
        isOpen: async ({ serial, hasChanged }) => {
          const stored = splitOf(await this.owner.node.peek());
          return stored?.serial === serial && stored.hasChanged === hasChanged;
        },
        splitFor: () => {
          const { open } = this;
          if (!open || index >= open.shards || open.done.includes(index)) return undefined;
          return this.isOwn(index, this.runners(open.shards)) ? open : undefined;
        },
      });
    this.loops.set(index, loop);
    return loop;
  }
}

function splitOf(reading: Reading<JobRecord> | undefined): Split | undefined {
  const { record } = reading ?? {};
  const mark = record?.claim;
  if (!record || !mark?.deal) return undefined;
  const { handler, data, dataNode, paused } = record;
  const { serial, shards } = mark.deal;
  return {
    serial,
    shards,
    attempt: attemptOf(mark),
    done: mark.parts?.done ?? [],
    source: { handler, data, dataNode },
    dropsRetries: Boolean(mark.orphaned || (paused && mark.trigger === undefined)),
    hasChanged: Boolean(mark.orphaned || (mark.pinned && mark.pinned.handler !== handler)),
  };
}

/**
 * Runs one part of each tick that is split.
 *
 * Invariant: a part takes up a split only by raising its record's `serial` to the split's, so it does
 * so once, however stale its view of the job.
 */
import { announcedName } from '../../group/names';
import type { NextStep, SerialLoop } from '../../support/serial-loop';
import { RecordNode } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { Draft } from '../record/draft';
import type { Job } from '../job';
import { CHANGED, NO_PROGRESS } from '../record/plan';
import { progressOf, withProgress } from '../record/progress';
import { type Attempt, ShardRecord } from '../record/records';
import { Attempts } from '../run/attempts';
import { RunNode } from '../run/run-node';
import type { Slots } from '../run/slots';
import { type DataFields, dataFor } from '../stored/data';

export interface Split {
  readonly attempt: Attempt;
  readonly serial: number;
  readonly shards: number;
  /** The parts that have succeeded before the tick was run again. */
  readonly done: readonly number[];
  /** Of a stored schedule, from the same reading, so that all parts have the same. */
  readonly source: DataFields & { readonly handler?: string };
  readonly dropsRetries: boolean;
  /** The schedule is removed, or has another handler by now. */
  readonly hasChanged: boolean;
}

export interface SplitSource {
  job(): Job;
  /** The open split, if this part of it is this replica's. */
  splitFor(index: number): Split | undefined;
  /** Asks ZooKeeper. */
  isOpen(split: Split): Promise<boolean>;
}

/** A part that is past the split will never take it up. Only lost znodes and a late write cause that. */
export function hasEnded(record: ShardRecord | undefined, serial: number): boolean {
  if (record?.serial !== serial) return record !== undefined && record.serial > serial;
  return !record.claim && !record.pending;
}

export class ShardLoop {
  readonly loop: SerialLoop;
  readonly node: RunNode<ShardRecord>;
  private readonly attempts: Attempts<ShardRecord>;
  /** It waits for one of its handler's slots. */
  private isInLine = false;
  /** Where it has a slot or a place in line. A stored schedule may have another handler by now. */
  private slots: Slots | undefined;

  constructor(
    private readonly context: JobContext,
    private readonly jobPath: string,
    private readonly index: number,
    private readonly source: SplitSource,
  ) {
    this.loop = context.loopOf(() => this.step().finally(() => this.isInLine || this.leaveSlot()));
    const record = new RecordNode(context.link.client, `${jobPath}/${index}`, ShardRecord);
    this.node = new RunNode(context, source.job().name, record, this.loop.wake);
    this.attempts = new Attempts(context, this.node);
  }

  stop(): void {
    this.loop.stop();
    this.leaveSlot();
    void this.loop.idle().then(() => this.node.record.forget());
  }

  private takeSlot({ slots }: Job, { tick }: Attempt): boolean {
    if (slots !== this.slots) this.leaveSlot();
    this.slots = slots;
    return slots?.take(this.loop.wake, tick) ?? true;
  }

  private leaveSlot(): void {
    this.slots?.leave(this.loop.wake);
  }

  private async step(): Promise<NextStep> {
    const { node, attempts, index, source, context } = this;
    this.isInLine = false;
    const split = source.splitFor(index);
    const { session } = context.link.view;
    if (!split || session === undefined || attempts.isReleasing) return undefined;
    const job = source.job();
    const { serial } = split;
    // The job and the split come from different readings, and the later one will wake the loop.
    const { handler } = split.source;
    if (handler !== undefined && job.announcedAs !== announcedName(handler)) return undefined;
    node.shard = { index, count: split.shards };

    // Without its serial, the part cannot tell a split that is new from one that was cleared away.
    if (!(await node.record.find())?.record && !(await source.isOpen(split))) return undefined;
    const reading = await node.read();
    if (!reading) return undefined;
    const record = reading.record ?? { serial: 0, history: [] };
    // Watched until the split ends, since the owner would wait for ever on a record that is lost.
    if (hasEnded(record, serial)) {
      return (await node.read(true))?.stat.mzxid === reading.stat.mzxid ? undefined : 0;
    }
    if (record.claim) return attempts.awaitRunner(job);

    const pending = record.serial === serial ? record.pending : undefined;
    const { tick, trigger, data, parts } = split.attempt;
    const progress = parts && !pending ? progressOf(record, tick) : undefined;
    const checkpoint = progress === 'lost' ? undefined : progress?.checkpoint;
    const attempt = pending ?? { tick, attempt: 1, trigger, data, checkpoint };
    const draft = new Draft<ShardRecord>({ ...record, serial, pending: undefined });
    // A handler that knows nothing of shards would do the whole job for each.
    const hasChanged = split.hasChanged || job.shards === undefined;
    if (attempt.attempt > 1 && (split.dropsRetries || hasChanged)) {
      // With no entry: the newest one is the part's outcome, and that has to stay the failure.
      draft.set(withProgress(record, attempt));
    } else if (hasChanged || progress === 'lost') {
      draft.drop(attempt, 'missed', hasChanged ? CHANGED : NO_PROGRESS);
    } else {
      const backoffMs = attempts.backoffMs(attempt, record);
      if (backoffMs > 0) return backoffMs;
      this.isInLine = !this.takeSlot(job, attempt);
      if (this.isInLine) return undefined;
      await attempts.run(reading, draft, session, {
        job,
        attempt,
        data: dataFor(context, this.jobPath, split.attempt, split.source),
        mayStart: () => source.splitFor(index)?.serial === serial,
      });
      return 0;
    }
    await node.commit(reading, draft);
    return 0;
  }
}

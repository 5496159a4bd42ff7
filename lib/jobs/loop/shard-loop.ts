/**
 * Runs one part of each tick that is split.
 *
 * Invariant: a part takes up a split only by raising its record's `serial` to the split's, so it does
 * so once, however stale its view of the job.
 */
import { serverTimeMs } from '../../group/server-time';
import type { NextStep, SerialLoop } from '../../support/serial-loop';
import { RecordNode } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { Draft } from '../record/draft';
import type { Job } from '../job';
import { BROKEN_CLOCK_MS, NOT_IN_TIME } from '../record/plan';
import { type Attempt, ShardRecord } from '../record/records';
import { Attempts } from '../run/attempts';
import { RunNode } from '../run/run-node';
import type { Slots } from '../run/slots';

export interface Split {
  readonly attempt: Attempt;
  readonly serial: number;
  readonly shards: number;
  /** On the server's clock. */
  readonly splitAtMs: number;
  readonly dropsRetries: boolean;
}

export interface SplitSource {
  job(): Job;
  /** The open split, if this part of it is this replica's. */
  splitFor(index: number): Split | undefined;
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
    jobPath: string,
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

  private takeSlot({ slots }: Job): boolean {
    if (slots !== this.slots) this.leaveSlot();
    this.slots = slots;
    return slots?.take(this.loop.wake) ?? true;
  }

  private leaveSlot(): void {
    this.slots?.leave(this.loop.wake);
  }

  private async step(): Promise<NextStep> {
    const { node, attempts, index, source, context } = this;
    const wasInLine = this.isInLine;
    this.isInLine = false;
    const split = source.splitFor(index);
    const { session } = context.link.view;
    if (!split || session === undefined || attempts.isReleasing) return undefined;
    const job = source.job();
    const { serial } = split;
    node.shard = { index, count: split.shards };

    const reading = await node.read();
    if (!reading) return undefined;
    const record = reading.record ?? { serial: 0, history: [] };
    // Watched until the split ends, since the owner would wait for ever on a record that is lost.
    if (hasEnded(record, serial)) {
      return (await node.read(true))?.stat.mzxid === reading.stat.mzxid ? undefined : 0;
    }
    if (record.claim) return attempts.awaitRunner(job);

    const attempt = (record.serial === serial && record.pending) || {
      ...split.attempt,
      attempt: 1,
    };
    if (split.dropsRetries && attempt.attempt > 1) {
      // With no entry: the newest one is the part's outcome, and that has to stay the failure.
      await node.commit(reading, new Draft<ShardRecord>({ ...record, pending: undefined }));
      return 0;
    }
    const backoffMs = attempts.backoffMs(attempt, record);
    if (backoffMs > 0) return backoffMs;
    const draft = new Draft<ShardRecord>({ ...record, serial });
    // A handler that knows nothing of shards would do the whole job for each.
    if (
      job.shards === undefined ||
      (attempt.attempt === 1 && !wasInLine && (await this.isStale(split, job)))
    ) {
      draft.drop(attempt, 'missed', NOT_IN_TIME);
      await node.commit(reading, draft);
    } else if (!this.takeSlot(job)) {
      this.isInLine = true;
      return undefined;
    } else {
      const mayStart = (): boolean => source.splitFor(index)?.serial === serial;
      await attempts.run(reading, draft, session, { job, attempt, mayStart });
    }
    return 0;
  }

  private async isStale({ splitAtMs }: Split, { missedWithinMs }: Job): Promise<boolean> {
    const { clock, link, layout } = this.context;
    const expiresAtMs = splitAtMs + Math.max(missedWithinMs, BROKEN_CLOCK_MS);
    return clock.wallMs() > expiresAtMs && (await serverTimeMs(link.client, layout)) > expiresAtMs;
  }
}

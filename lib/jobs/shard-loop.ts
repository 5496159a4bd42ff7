/**
 * Runs one part of each tick that is dealt out.
 *
 * Invariant: a part takes up a deal only by raising its record's `serial` to the deal's, so it does
 * so once, however stale its view of the job.
 */
import { serverTimeMs } from '../election/server-time';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { RecordNode } from '../zookeeper/record-node';
import type { JobContext } from './context';
import { Draft } from './draft';
import type { Job } from './job';
import { BROKEN_CLOCK_MS, NOT_IN_TIME } from './plan';
import { type Attempt, ShardRecord } from './records';
import { RunLock } from './run-lock';

export interface Deal {
  readonly attempt: Attempt;
  readonly serial: number;
  readonly shards: number;
  /** On the server's clock. */
  readonly dealtAtMs: number;
  readonly isPaused: boolean;
}

export interface DealSource {
  job(): Job;
  /** The open deal, if this part of it is this replica's. */
  dealFor(index: number): Deal | undefined;
}

export function hasEnded(record: ShardRecord | undefined, serial: number): boolean {
  return record !== undefined && record.serial >= serial && !record.claim && !record.pending;
}

export class ShardLoop {
  readonly loop: SerialLoop;
  readonly lock: RunLock<ShardRecord>;

  constructor(
    private readonly context: JobContext,
    jobPath: string,
    private readonly index: number,
    private readonly source: DealSource,
  ) {
    this.loop = new SerialLoop(
      context.clock,
      () => this.step(),
      (error) => context.onError(error),
    );
    const node = new RecordNode(context.link.client, `${jobPath}/${index}`, ShardRecord);
    this.lock = new RunLock(context, source.job().name, node, this.loop.wake);
  }

  private async step(): Promise<NextStep> {
    const { lock, index, source, context } = this;
    const deal = source.dealFor(index);
    const { session } = context.link.view;
    if (!deal || session === undefined) return undefined;
    const job = source.job();
    const { serial } = deal;
    lock.shard = { index, count: deal.shards };

    const reading = await lock.read();
    if (!reading) return undefined;
    const record = reading.record ?? { serial: 0, history: [] };
    // Watched until the deal ends, since the dealer would wait for ever on a record that is lost.
    if (record.serial > serial || hasEnded(record, serial)) {
      return (await lock.read(true))?.stat.mzxid === reading.stat.mzxid ? undefined : 0;
    }
    if (record.claim) return lock.awaitRunner(job);

    const attempt = (record.serial === serial && record.pending) || { ...deal.attempt, attempt: 1 };
    if (deal.isPaused && attempt.attempt > 1 && attempt.trigger === undefined) {
      // With no entry: the newest one is the part's outcome, and that has to stay the failure.
      await lock.commit(reading, new Draft<ShardRecord>({ ...record, pending: undefined }));
      return 0;
    }
    const backoffMs = lock.backoffMs(attempt, record);
    if (backoffMs > 0) return backoffMs;
    const draft = new Draft<ShardRecord>({ ...record, serial });
    // A handler that knows nothing of shards would do the whole job for each.
    if (job.shards === undefined || (attempt.attempt === 1 && (await this.isStale(deal, job)))) {
      draft.drop(attempt, 'missed', NOT_IN_TIME);
      await lock.commit(reading, draft);
    } else {
      const mayStart = (): boolean => source.dealFor(index)?.serial === serial;
      await lock.run(reading, draft, session, { job, attempt, mayStart });
    }
    return 0;
  }

  private async isStale({ dealtAtMs }: Deal, { missedWithinMs }: Job): Promise<boolean> {
    const { clock, link, layout } = this.context;
    const expiresAtMs = dealtAtMs + Math.max(missedWithinMs, BROKEN_CLOCK_MS);
    return clock.wallMs() > expiresAtMs && (await serverTimeMs(link.client, layout)) > expiresAtMs;
  }
}

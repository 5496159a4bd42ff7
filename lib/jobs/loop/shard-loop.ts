/**
 * Runs one part of each tick that is split.
 *
 * Invariant: a part takes up a split only by raising its record's `serial` to the split's, so it does
 * so once, however stale its view of the job.
 */
import { announcedName } from '../../group/names';
import type { JobContext } from '../context';
import type { Job } from '../job';
import { Draft } from '../record/draft';
import { CHANGED, NO_PROGRESS } from '../record/plan';
import { progressOf, withProgress } from '../record/progress';
import { type Attempt, ShardRecord } from '../record/records';
import { hasEnded } from '../record/shard-summary';
import { isHeldBack, LiveRun } from '../run/live-run';
import { type DataFields, dataFor } from '../stored/data';
import { AGAIN, IDLE, RunLoop, type Wait } from './run-loop';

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
  /** Asks ZooKeeper whether the split still stands as it was read. */
  isOpen(split: Split): Promise<boolean>;
}

export class ShardLoop extends RunLoop<ShardRecord> {
  constructor(
    context: JobContext,
    private readonly jobPath: string,
    private readonly index: number,
    private readonly source: SplitSource,
  ) {
    super(context, `${jobPath}/${index}`, ShardRecord, source.job().name);
  }

  get job(): Job {
    return this.source.job();
  }

  protected async advance(): Promise<Wait> {
    const { node, index, source, context, job } = this;
    const split = source.splitFor(index);
    const { session } = context.link.view;
    if (!split || session === undefined) return IDLE;
    const { serial } = split;
    // The job and the split come from different readings, and the later one will wake the loop.
    const { handler } = split.source;
    if (handler !== undefined && job.announcedAs !== announcedName(handler)) return IDLE;
    node.shard = { index, count: split.shards };
    node.handler = handler;

    // Without its serial, the part cannot tell a split that is new from one that was cleared away.
    if (!(await node.find())?.record && !(await source.isOpen(split))) return IDLE;
    const reading = await this.read();
    if (!reading) return IDLE;
    if (job !== this.job) return AGAIN;
    const record = reading.record ?? { serial: 0, history: [] };
    // Watched until the split ends, since the owner would wait for ever on a record that is lost.
    if (hasEnded(record, serial)) {
      return (await this.read(true))?.stat.mzxid === reading.stat.mzxid ? IDLE : AGAIN;
    }
    if (record.claim) return this.awaitRunner();

    const pending = record.serial === serial ? record.pending : undefined;
    const { tick, trigger, data, parts } = split.attempt;
    const progress = parts && !pending ? progressOf(record, tick) : undefined;
    const checkpoint = progress === 'lost' ? undefined : progress?.checkpoint;
    const attempt = pending ?? { tick, attempt: 1, trigger, data, checkpoint };
    const draft = new Draft<ShardRecord>({ ...record, serial, pending: undefined });
    // A handler that knows nothing of shards would do the whole job for each.
    const hasChanged = split.hasChanged || job.shards === undefined;
    if (attempt.attempt > 1 && !attempt.postponed && (split.dropsRetries || hasChanged)) {
      // With no entry: the newest one is the part's outcome, and that has to stay the failure.
      draft.set(withProgress(record, attempt));
    } else if (hasChanged || progress === 'lost') {
      draft.drop(attempt, 'missed', hasChanged ? CHANGED : NO_PROGRESS);
    } else {
      if (isHeldBack(job, attempt)) return IDLE;
      const ms = this.backoffMs(attempt, record);
      if (ms > 0) return { for: 'time', ms };
      if (!this.takeSlot(attempt.tick)) return { for: 'slot' };
      if (!context.claims.ofMember.mayBegin(this.loop.wake)) return { for: 'session' };
      const live = new LiveRun(context, node, job, session, attempt);
      await live.run(reading, draft, {
        memory: this.memory,
        data: dataFor(context, this.jobPath, split.attempt, split.source),
        mayStart: () => source.splitFor(index)?.serial === serial,
      });
      return AGAIN;
    }
    await node.commit(reading, draft);
    return AGAIN;
  }
}

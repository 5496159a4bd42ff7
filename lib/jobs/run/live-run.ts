import type { Claim } from '../../claims/claim';
import { sleep } from '../../support/clock';
import { smallJson } from '../../support/json';
import { quoted } from '../../support/text';
import { until } from '../../support/wait';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import type { Job } from '../job';
import { Draft } from '../record/draft';
import { CANCELLED } from '../record/edits';
import { historyOf } from '../record/history';
import { entryOf, type RunMark, type RunRecord } from '../record/records';
import { callHandler, type HandlerResult } from './call-handler';
import { Run } from './run';
import type { RunNode } from './run-node';

const STORE_RETRY_MS = 1000;

/** One attempt on this replica, from before its claim is written until that is removed. */
export class LiveRun<T extends RunRecord = RunRecord> {
  /** The last of its edits, which are made in order. */
  private editing: Promise<unknown> | undefined;
  /** Set while the loop waits for the handler. */
  private letGo: (() => void) | undefined;

  constructor(
    private readonly context: JobContext,
    private readonly node: RunNode<T>,
    private readonly claim: Claim,
    readonly mark: RunMark,
  ) {
    context.liveRuns.add(this);
  }

  get job(): string {
    return this.node.job;
  }

  /** Undefined if an operator has taken the claim away, and the handler is left to itself. */
  call(
    job: Job,
    fencingToken: number,
    data: string | Error | undefined,
  ): Promise<HandlerResult | undefined> {
    const { node, context, claim, mark } = this;
    const parts = {
      claim,
      shard: node.shard,
      data: data instanceof Error ? undefined : data,
      checkpoint: this.checkpoint,
    };
    const run = new Run(job.name, mark, fencingToken, parts);
    const { scheduledAt, attempt } = run;
    const latenessMs = context.time.nowMs(job.name) - mark.tick;
    const onStuck = (error: string): void => {
      node.emit({ type: 'stuck', job: job.name, scheduledAt, attempt, error });
      void this.mend({ stuck: true });
    };
    node.emit({ type: 'started', job: job.name, scheduledAt, attempt, latenessMs });
    const called = data instanceof Error ? { ...job, handler: () => Promise.reject(data) } : job;
    return new Promise((resolve) => {
      this.letGo = () => resolve(undefined);
      void callHandler(context, called, claim, run, onStuck).then((result) => {
        node.report(
          entryOf(mark, result),
          'thrown' in result ? { thrown: result.thrown } : undefined,
        );
        if (!this.letGo) this.end();
        this.letGo = undefined;
        resolve(result);
      });
    });
  }

  /** The record was edited from outside. */
  reload(): void {
    const { node } = this;
    const look = async (): Promise<void> => this.follow(await node.peek());
    look().catch(this.context.onError);
  }

  /** Aborts the run if the record says that it is cancelled. */
  follow(reading: Reading<T> | undefined): void {
    const { record } = reading ?? {};
    const { id, tick, attempt, trigger } = this.mark;
    const isForced =
      record &&
      record.claim?.id !== id &&
      historyOf(record).some(
        (entry) =>
          entry.outcome === 'cancelled' &&
          entry.tick === tick &&
          entry.attempt === attempt &&
          entry.trigger === trigger,
      );
    if (isForced || (record?.claim?.id === id && record.claim.cancelled)) {
      this.claim.abort(CANCELLED);
    }
    if (!isForced) return;
    this.letGo?.();
    this.letGo = undefined;
  }

  /** Changes the record. False if the claim is no longer in it. */
  edit(change: (draft: Draft<T>) => void): Promise<boolean> {
    const edited = this.editing?.then(() => this.store(change)) ?? this.store(change);
    this.editing = edited;
    return edited;
  }

  end(): void {
    this.context.liveRuns.delete(this);
    this.context.claims.end(this.claim);
  }

  private readonly checkpoint = async (value: unknown): Promise<void> => {
    const { claim, context } = this;
    const subject = `Job ${quoted(this.job)}: the checkpoint`;
    const checkpoint = smallJson(subject, value);
    if (!claim.work) throw new Error(`${subject} was not stored, since the run has ended.`);
    const settled = new AbortController();
    const lost = until([context.claims], () => claim.isLost, settled).then(() => false);
    const isStored = !claim.isLost && (await Promise.race([this.mend({ checkpoint }), lost]));
    settled.abort();
    if (!isStored) throw new Error(`${subject} was not stored, since the run has lost its claim.`);
  };

  /** Adds to the claim, and gives it as it is stored. Undefined if it is no longer in the record. */
  async mend(fields: Partial<RunMark>): Promise<RunMark | undefined> {
    let claim: RunMark | undefined;
    const isStored = await this.edit((draft) => {
      claim = { ...draft.record.claim!, ...fields };
      draft.set({ claim } as Partial<T>);
    });
    return isStored ? claim : undefined;
  }

  private async store(change: (draft: Draft<T>) => void): Promise<boolean> {
    const { node, context } = this;
    // Whatever the error, since nobody else removes the claim of a member that is alive.
    while (!context.closed.aborted) {
      try {
        const reading = node.record.known ?? (await node.current());
        if (reading?.record?.claim?.id !== this.mark.id) return false;
        const draft = new Draft(reading.record);
        change(draft);
        if (!draft.changed || (await node.commit(reading, draft))) return true;
      } catch (error) {
        context.onError(error);
        await sleep(context.clock, STORE_RETRY_MS);
      }
    }
    return false;
  }
}

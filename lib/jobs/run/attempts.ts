/**
 * Makes the attempts of one job, or of one of its shards, each under a claim in its record.
 *
 * Invariant: a handler is called only after a versioned write has put this replica's claim there,
 * and a claim is removed only by its runner, or once the runner's session is seen to be gone.
 */
import type { Claim } from '../../claims/claim';
import { sleep } from '../../support/clock';
import type { NextStep } from '../../support/serial-loop';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import type { Job } from '../job';
import { Draft } from '../record/draft';
import { keepFailure } from '../record/last-failure';
import { type Attempt, attemptOf, entryOf, type RunMark, type RunRecord } from '../record/records';
import { callHandler, type HandlerResult } from './call-handler';
import { OverrunWatch } from './overrun-watch';
import { endAttempt, retryWaitMs, RUNNER_DIED } from './retries';
import { Run } from './run';
import type { RunNode } from './run-node';

const STORE_RETRY_MS = 1000;

export interface RunTerms {
  readonly job: Job;
  readonly attempt: Attempt;
  /** Asked right before the handler is called. If not, the claim is handed back. */
  mayStart(): boolean;
}

export class Attempts<T extends RunRecord> {
  private readonly overrun: OverrunWatch;
  private backoff: { readonly key: string; readonly untilMs: number } | undefined;
  /** While true, the record is left alone: the outcome of a run is on its way into it. */
  isReleasing = false;
  /** The hash of the stack that this replica stored last. */
  private keptStack: string | undefined;
  /** The zxid of its last outcome. After any other write, another replica may have stored a stack. */
  private releasedAt: number | undefined;

  constructor(
    private readonly context: JobContext,
    private readonly node: RunNode<T>,
    /** Adds to the write of an outcome. */
    private readonly afterRun?: (draft: Draft<T>, job: Job, result: HandlerResult) => void,
  ) {
    this.overrun = new OverrunWatch(context);
  }

  /** Deals with a claim that is not this loop's: waits for its runner, or records its death. */
  async awaitRunner(job: Job): Promise<NextStep> {
    const { node, context } = this;
    const reading = await node.read(true);
    const mark = reading?.record?.claim;
    if (!reading?.record || !mark || mark.deal) return 0;
    if (await context.claims.stands(mark, node.wake)) return undefined;
    const draft = new Draft(reading.record);
    endAttempt(draft, job, entryOf(mark, { outcome: 'interrupted', error: RUNNER_DIED }));
    await node.commit(reading, draft);
    return 0;
  }

  /** How long a retry has yet to wait. Counted here, so that no two clocks are compared. */
  backoffMs(attempt: Attempt, record: RunRecord): number {
    if (attempt.attempt === 1) return 0;
    const nowMs = this.context.clock.monoMs();
    const key = `${attempt.tick} ${attempt.attempt}`;
    if (this.backoff?.key !== key) {
      this.backoff = { key, untilMs: nowMs + retryWaitMs(attempt, record) };
    }
    return Math.max(this.backoff.untilMs - nowMs, 0);
  }

  markOf(id: string, session: string, { tick, attempt, trigger }: Attempt): RunMark {
    const { memberId, time } = this.context;
    const startedAt = time.nowMs(this.node.job);
    return { tick, attempt, trigger, id, session, replica: memberId, startedAt };
  }

  /**
   * Claims the attempt and runs it. The outcome is stored afterwards, and then the loop is woken.
   * True if the handler was called.
   */
  async run(base: Reading<T>, draft: Draft<T>, session: string, terms: RunTerms): Promise<boolean> {
    const { claims } = this.context;
    const claim = claims.begin(session);
    const mark = this.markOf(claim.id, session, terms.attempt);
    if (base.stat.mzxid !== this.releasedAt) this.keptStack = undefined;
    draft.set({ claim: mark, pending: undefined } as Partial<T>);
    let stored: Reading<T> | undefined;
    try {
      // The write may have landed, and an edit on top of it, while its reply was lost.
      stored = (await this.node.commit(base, draft)) ?? (await this.current());
    } finally {
      if (stored?.record?.claim?.id !== claim.id) claims.end(claim);
    }
    if (!stored || !claims.has(claim)) return false;
    const mayStart = claim.isHeld && !claim.reason && terms.mayStart();
    const result = mayStart
      ? await this.call(claim, mark, stored.stat.mzxid, terms.job)
      : undefined;
    this.releaseInTurn(claim, mark, terms.job, result);
    return mayStart;
  }

  private async call(
    claim: Claim,
    mark: RunMark,
    fencingToken: number,
    job: Job,
  ): Promise<HandlerResult> {
    const { node, context } = this;
    const run = new Run(job.name, mark, fencingToken, claim, node.shard);
    const { scheduledAt, attempt } = run;
    const latenessMs = context.time.nowMs(job.name) - mark.tick;
    let marking: Promise<void> | undefined;
    const stopWatch = this.overrun.start(job);
    node.emit({ type: 'started', job: job.name, scheduledAt, attempt, latenessMs });
    const result = await callHandler(context, job, claim, run, (error) => {
      node.emit({ type: 'stuck', job: job.name, scheduledAt, attempt, error });
      marking = this.edit(mark, (draft) =>
        draft.set({ claim: { ...draft.record.claim!, stuck: true } } as Partial<T>),
      );
    });
    stopWatch();
    node.report(entryOf(mark, result), 'thrown' in result ? { thrown: result.thrown } : undefined);
    if (marking) await marking;
    return result;
  }

  /**
   * Ticks that are due go first, unless a death meanwhile would have this run repeated. Thousands
   * wait here at once, so it holds on to nothing of the claim's making.
   */
  private releaseInTurn(claim: Claim, mark: RunMark, job: Job, result?: HandlerResult): void {
    this.isReleasing = true;
    const release = (): void => void this.release(claim, mark, job, result);
    if (result && job.retries === 0) this.context.link.pacer.enqueue('outcome', release);
    else release();
  }

  /** Without a result, the claim is handed back for whoever owns the job now. */
  private async release(
    claim: Claim,
    mark: RunMark,
    job: Job,
    result?: HandlerResult,
  ): Promise<void> {
    if (result?.outcome === 'failed' && 'thrown' in result) await this.keepFailure(result);
    await this.edit(mark, (draft) => {
      if (!result) return draft.set({ claim: undefined, pending: attemptOf(mark) } as Partial<T>);
      endAttempt(draft, job, entryOf(mark, result));
      // Reported already, whether or not it can be stored.
      draft.added.length = 0;
      this.afterRun?.(draft, job, result);
    });
    this.releasedAt = this.node.record.known?.stat.mzxid;
    this.isReleasing = false;
    this.context.claims.end(claim);
    this.node.wake();
  }

  /** Changes the record, unless the claim is no longer in it. */
  private async edit({ id }: RunMark, change: (draft: Draft<T>) => void): Promise<void> {
    const { closed, clock, onError } = this.context;
    // Whatever the error, since nobody else removes the claim of a member that is alive.
    while (!closed.aborted) {
      try {
        const reading = this.node.record.known ?? (await this.current());
        if (reading?.record?.claim?.id !== id) return;
        const draft = new Draft(reading.record);
        change(draft);
        if (await this.node.commit(reading, draft)) return;
      } catch (error) {
        onError(error);
        await sleep(clock, STORE_RETRY_MS);
      }
    }
  }

  private current(): Promise<Reading<T> | undefined> {
    const { link, closed } = this.context;
    return link.client.persist(() => this.node.record.find(), closed);
  }

  private async keepFailure({ error = '', thrown }: HandlerResult): Promise<void> {
    const { link, closed, onError } = this.context;
    const { record, shard } = this.node;
    const place = { client: link.client, path: record.path, shard: shard?.index, signal: closed };
    await keepFailure(place, error, thrown, this.keptStack).then(
      (hash) => (this.keptStack = hash),
      onError,
    );
  }
}

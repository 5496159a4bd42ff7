/**
 * Makes the attempts of one job, or of one of its shards, each under a claim in its record.
 *
 * Invariant: a handler is called only after a versioned write has put this replica's claim there.
 * A claim is removed only by its runner, once the runner's session is seen to be gone, or by an
 * operator's force.
 */
import type { Claim } from '../../claims/claim';
import type { NextStep } from '../../support/serial-loop';
import { quoted } from '../../support/text';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { type Job, START_WITHIN_MS } from '../job';
import { Draft } from '../record/draft';
import { keepFailure } from '../record/last-failure';
import { type Attempt, attemptOf, entryOf, type RunMark, type RunRecord } from '../record/records';
import type { HandlerResult } from './call-handler';
import { LiveRun } from './live-run';
import { OverrunWatch } from './overrun-watch';
import { deathWaitMs, endAttempt, handBack, retryWaitMs, RUNNER_DIED } from './retries';
import type { RunNode } from './run-node';

export interface RunTerms<T extends RunRecord> {
  readonly job: Job;
  readonly attempt: Attempt;
  /** JSON, or what fetches it. */
  readonly data: string | undefined | (() => Promise<string | undefined>);
  /** Asked right before the handler is called. If not, the claim is handed back. */
  mayStart(): boolean;
  /** Is told of each tick that falls due during the run. */
  onTick?(tick: number, live: LiveRun<T>): void;
}

export class Attempts<T extends RunRecord> {
  /** While true, the record is left alone: the outcome of a run is on its way into it. */
  isReleasing = false;
  private readonly overrun: OverrunWatch;
  private backoff: { readonly key: string; readonly untilMs: number } | undefined;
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

  /** How long an attempt has yet to wait. Counted here, so that no two clocks are compared. */
  backoffMs(attempt: Attempt, record: RunRecord): number {
    const { clock, time, log } = this.context;
    const isRetry = attempt.attempt > 1;
    if (!isRetry && attempt.trigger !== undefined) return 0;
    const deathMs = isRetry ? 0 : deathWaitMs(record, time.nowMs(this.node.job));
    if (!isRetry && deathMs === 0) return 0;
    const nowMs = clock.monoMs();
    const key = isRetry
      ? `${attempt.tick} ${attempt.attempt}`
      : String(record.history.find(({ startedAt }) => startedAt)?.startedAt);
    if (this.backoff?.key !== key) {
      this.backoff = { key, untilMs: nowMs + (deathMs || retryWaitMs(attempt, record)) };
      if (!isRetry) {
        log.warn(
          `Job ${quoted(this.node.job)} waits ${Math.ceil(deathMs / 1000)} s: the replicas of its last runs have died during them. If it is not the cause, trigger it.`,
        );
      }
    }
    return Math.max(this.backoff.untilMs - nowMs, 0);
  }

  markOf(id: string, session: string, attempt: Attempt): RunMark {
    const { memberId: replica, time } = this.context;
    const startedAt = time.nowMs(this.node.job);
    return Object.assign(attemptOf(attempt), { id, session, replica, startedAt }) as RunMark;
  }

  /**
   * Claims the attempt and runs it. The outcome is stored afterwards, and then the loop is woken.
   * True if the handler was called.
   */
  async run(
    base: Reading<T>,
    draft: Draft<T>,
    session: string,
    terms: RunTerms<T>,
  ): Promise<boolean> {
    const { node, context } = this;
    const { job, attempt } = terms;
    const claim = context.claims.begin(session);
    const mark = this.markOf(claim.id, session, attempt);
    const live = new LiveRun(context, node, claim, mark);
    if (base.stat.mzxid !== this.releasedAt) this.keptStack = undefined;
    draft.set({ claim: mark } as Partial<T>);
    const sentAtMs = context.clock.monoMs();
    let stored: Reading<T> | undefined;
    try {
      // The write may have landed, and an edit on top of it, while its reply was lost.
      stored = (await node.commit(base, draft)) ?? (await node.current());
    } finally {
      if (stored?.record?.claim?.id !== claim.id) live.end();
    }
    if (!stored || !context.claims.has(claim)) return false;
    live.follow(stored);

    const source = terms.data;
    const data =
      typeof source === 'function' ? await source().catch((error: Error) => error) : source;
    const isStale = job.slots && context.clock.monoMs() - sentAtMs > START_WITHIN_MS;
    const isWanted = isStale ? await this.confirm(live, claim) : !stored.record?.claim?.orphaned;
    if (!isWanted || !claim.isHeld || claim.reason || !terms.mayStart()) {
      this.releaseInTurn(live, job);
      return false;
    }
    const stopWatch = this.overrun.start(job, (tick) => terms.onTick?.(tick, live));
    const result = await live.call(job, stored.stat.mzxid, data);
    stopWatch();
    if (result) this.releaseInTurn(live, job, result);
    return true;
  }

  /** Writes the claim again, with ever more time to start in. False if the run is no longer wanted. */
  private async confirm(live: LiveRun<T>, claim: Claim): Promise<boolean> {
    const { clock } = this.context;
    for (let startWithinMs = 2 * START_WITHIN_MS; !claim.reason; startWithinMs *= 2) {
      const sentAtMs = clock.monoMs();
      const mark = await live.mend({ startWithinMs });
      if (!mark || mark.orphaned || mark.cancelled) break;
      if (clock.monoMs() - sentAtMs <= startWithinMs) return true;
    }
    return false;
  }

  /**
   * Ticks that are due go first, unless a death meanwhile would have this run repeated. Thousands
   * wait here at once, so it holds on to nothing of the claim's making.
   */
  private releaseInTurn(live: LiveRun<T>, job: Job, result?: HandlerResult): void {
    this.isReleasing = true;
    const release = (): void => void this.release(live, job, result);
    if (result && job.retries === 0) this.context.link.pacer.enqueue('outcome', release);
    else release();
  }

  /** Without a result, the claim is handed back for whoever owns the job now. */
  private async release(live: LiveRun<T>, job: Job, result?: HandlerResult): Promise<void> {
    if (result?.outcome === 'failed' && 'thrown' in result) await this.keepFailure(result);
    await live.edit((draft) => {
      if (!result) return handBack(draft);
      endAttempt(draft, job, entryOf(live.mark, result));
      // Reported already, whether or not it can be stored.
      draft.added.shift();
      this.afterRun?.(draft, job, result);
    });
    this.releasedAt = this.node.record.known?.stat.mzxid;
    this.isReleasing = false;
    live.end();
    this.node.wake();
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

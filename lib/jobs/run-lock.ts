/**
 * The lock of one job, or of one of its shards: the claim in its znode.
 *
 * Invariant: a handler is called only after a versioned write has put this replica's claim there,
 * and a claim is removed only by its runner, or once the runner's session is seen to be gone.
 */
import { posix } from 'node:path';
import { backoffMs, MAX_BACKOFF_MS } from '../support/backoff';
import { type Cancel, sleep } from '../support/clock';
import { stackText } from '../support/errors';
import type { NextStep } from '../support/serial-loop';
import { complaintAbout } from '../zookeeper/record';
import { type Reading, RecordNode } from '../zookeeper/record-node';
import { callHandler, type HandlerResult } from './call-handler';
import type { JobContext } from './context';
import { Draft, storedError } from './draft';
import type { Job } from './job';
import type { JobEvent, JobRun, Shard } from './job.types';
import { failurePath, FailureRecord } from './last-failure';
import { OverrunWatch } from './overrun-watch';
import {
  type Attempt,
  attemptOf,
  type Claim,
  type Entry,
  type RunRecord,
  toHistoryEntry,
} from './records';

const STORE_RETRY_MS = 1000;
const RUNNER_DIED = 'its runner died or was cut off';

export interface RunTerms<T extends RunRecord> {
  readonly job: Job;
  readonly attempt: Attempt;
  /** Asked right before the handler is called. If not, the claim is handed back. */
  mayStart(): boolean;
  /** Adds to the write of the outcome. */
  after?(draft: Draft<T>, result: HandlerResult): void;
}

export class RunLock<T extends RunRecord> {
  /** Set for the lock of a shard. */
  shard: Shard | undefined;
  private readonly overrun: OverrunWatch;
  private unwatchRunner: Cancel | undefined;
  private backoff: { readonly key: string; readonly untilMs: number } | undefined;
  private keptStack: string | undefined;
  private complained: string | undefined;

  constructor(
    private readonly context: JobContext,
    private readonly jobName: string,
    readonly node: RecordNode<T>,
    private readonly wake: () => void,
  ) {
    this.overrun = new OverrunWatch(context);
  }

  /** Undefined for a record in a newer format, which must be left alone. */
  async read(watch = false): Promise<Reading<T> | undefined> {
    this.unwatchRunner?.();
    const reading = await this.node.read(watch ? this.wake : undefined);
    const complaint = complaintAbout(this.node.path, reading);
    if (complaint && complaint !== this.complained) this.context.log.warn(complaint);
    this.complained = complaint;
    if (reading.kind !== 'newer') return reading;
    return watch ? undefined : this.read(true);
  }

  /** Stores the draft, and reports its entries. False if the record had changed. */
  async commit(base: Reading<T>, draft: Draft<T>): Promise<boolean> {
    const stored = await this.node.write(base, draft.record, this.context.closed);
    if (stored) for (const entry of draft.added) this.context.emit(this.endedEvent(entry));
    return stored !== undefined;
  }

  /** Deals with a claim that is not this loop's: waits for its runner, or records its death. */
  async awaitRunner(job: Job): Promise<NextStep> {
    const { link, layout, runs } = this.context;
    const reading = await this.read(true);
    const claim = reading?.record?.claim;
    if (!reading?.record || !claim || claim.deal) return 0;
    if (runs.has(claim.id)) return undefined;
    if (claim.session !== link.sessionId) {
      // Asked after the claim was read, so a member that is missing is gone, not yet to come.
      const path = `${layout.members}/${claim.session}`;
      this.unwatchRunner = link.client.onChange(path, this.wake);
      // A watch on a missing node would never be freed.
      if ((await link.client.stat(path)) && (await link.client.stat(path, true))) return undefined;
    }
    const draft = new Draft(reading.record);
    end(draft, job, { ...entryOf(claim), outcome: 'interrupted', error: RUNNER_DIED });
    await this.commit(reading, draft);
    return 0;
  }

  /** How long a retry has yet to wait. Counted here, so that no two clocks are compared. */
  backoffMs({ tick, attempt, trigger }: Attempt, { history }: RunRecord): number {
    if (attempt === 1) return 0;
    const nowMs = this.context.clock.monoMs();
    const key = `${tick} ${attempt}`;
    if (this.backoff?.key !== key) {
      const deaths = history.filter(
        (entry) => entry.tick === tick && entry.trigger === trigger && entry.error === RUNNER_DIED,
      );
      // A tick that kills its process must not take one replica after another with it.
      const waitMs = deaths.length > 1 ? MAX_BACKOFF_MS : backoffMs(attempt - 1);
      this.backoff = { key, untilMs: nowMs + waitMs };
    }
    return Math.max(this.backoff.untilMs - nowMs, 0);
  }

  newClaim(id: string, session: string, attempt: Attempt): Claim {
    const { memberId, time } = this.context;
    const startedAt = time.nowMs(this.jobName);
    return { ...attemptOf(attempt), id, session, replica: memberId, startedAt };
  }

  /** Claims the attempt, runs it, and stores the outcome. True if the handler was called. */
  async run(
    base: Reading<T>,
    draft: Draft<T>,
    session: string,
    terms: RunTerms<T>,
  ): Promise<boolean> {
    const { runs, link, closed } = this.context;
    const live = runs.begin(session);
    try {
      const claim = this.newClaim(live.id, session, terms.attempt);
      draft.set({ claim, pending: undefined } as Partial<T>);
      await this.commit(base, draft);
      const { record, stat } = await link.client.persist(() => this.node.read(), closed);
      if (record?.claim?.id !== claim.id) return false;

      let result: HandlerResult | undefined;
      if (runs.isHeld(live) && !live.controller.signal.aborted && terms.mayStart()) {
        const run = this.announce(claim, live.controller.signal, stat.mzxid);
        const stopWatch = this.overrun.start(terms.job);
        let marking: Promise<void> | undefined;
        result = await callHandler(this.context, terms.job, live, run, (reason) => {
          marking = this.markStuck(claim, reason);
        });
        stopWatch();
        this.context.emit(this.endedEvent(resultEntry(claim, result), result));
        await marking;
        if (result.outcome === 'failed' && 'thrown' in result) await this.keepFailure(result);
      }
      await this.finish(claim, terms, result);
      return result !== undefined;
    } finally {
      live.finish();
    }
  }

  release(): void {
    this.unwatchRunner?.();
    this.node.forget();
    this.keptStack = undefined;
  }

  private announce({ tick, attempt }: Claim, signal: AbortSignal, fencingToken: number): JobRun {
    const { jobName: job, shard, context } = this;
    const run = { job, scheduledAt: new Date(tick), attempt, ...(shard && { shard }) };
    context.emit({ type: 'started', ...run, latenessMs: context.time.nowMs(job) - tick });
    return { ...run, signal, fencingToken };
  }

  /** Without a result, the claim is handed back for whoever owns the job now. */
  private async finish(claim: Claim, terms: RunTerms<T>, result?: HandlerResult): Promise<void> {
    const { link, closed, clock } = this.context;
    const store = async (): Promise<boolean> => {
      const reading = await link.client.persist(() => this.node.read(), closed);
      if (reading.record?.claim?.id !== claim.id) return true;
      const draft = new Draft(reading.record);
      if (result) {
        end(draft, terms.job, resultEntry(claim, result));
        // Reported already, whether or not it can be stored.
        draft.added.length = 0;
        terms.after?.(draft, result);
      } else {
        draft.set({ claim: undefined, pending: attemptOf(claim) } as Partial<T>);
      }
      return this.commit(reading, draft);
    };
    // Whatever the error, since nobody else removes the claim of a member that is alive.
    while (!closed.aborted) {
      try {
        if (await store()) return;
      } catch (error) {
        this.context.onError(error);
        await sleep(clock, STORE_RETRY_MS);
      }
    }
  }

  private async markStuck({ id, tick, attempt }: Claim, error: string): Promise<void> {
    const { jobName: job, shard, context } = this;
    const scheduledAt = new Date(tick);
    context.emit({ type: 'stuck', job, ...(shard && { shard }), scheduledAt, attempt, error });
    const mark = ({ record }: Reading<T>): T | undefined =>
      record?.claim?.id === id ? { ...record, claim: { ...record.claim, stuck: true } } : undefined;
    await this.node.update(mark, context.closed).catch(context.onError);
  }

  private async keepFailure({ error = '', thrown }: HandlerResult): Promise<void> {
    const { link, closed, onError } = this.context;
    const stack = stackText(thrown);
    if (stack === this.keptStack) return;
    const { path } = this.node;
    const jobPath = this.shard ? posix.dirname(path) : path;
    await new RecordNode(link.client, failurePath(jobPath, this.shard?.index), FailureRecord)
      .update(
        ({ kind }) => (kind === 'newer' ? undefined : { error: storedError(error), stack }),
        closed,
      )
      .then(() => (this.keptStack = stack), onError);
  }

  private endedEvent(entry: Entry, result?: HandlerResult): JobEvent {
    const { jobName: job, shard } = this;
    const thrown = result && 'thrown' in result && { thrown: result.thrown };
    return { type: 'ended', job, ...(shard && { shard }), ...toHistoryEntry(entry), ...thrown };
  }
}

function resultEntry(claim: Claim, { thrown: _thrown, ...outcome }: HandlerResult): Entry {
  return { ...entryOf(claim), ...outcome };
}

export function entryOf(claim: Claim): Omit<Entry, 'outcome'> & Attempt {
  return { ...attemptOf(claim), replica: claim.replica, startedAt: claim.startedAt };
}

function end<T extends RunRecord>(draft: Draft<T>, { retries }: Job, entry: Entry): void {
  const { tick, attempt = 1, trigger, outcome } = entry;
  const isRetried = outcome !== 'succeeded' && attempt <= retries;
  const pending = isRetried ? { tick, attempt: attempt + 1, trigger } : undefined;
  draft.add(entry);
  draft.set({ claim: undefined, pending } as Partial<T>);
}

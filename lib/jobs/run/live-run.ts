/**
 * One attempt on this replica: its claim is written, the handler is called, and the outcome takes
 * the claim's place.
 *
 * Invariant: a handler is called only after a versioned write has put this replica's claim into the
 * record. A claim is removed in only three ways: by its runner, by a driver that has seen that the
 * runner's session is gone, or by an operator's cancel with force.
 */
import type { Claim } from '../../claims/claim';
import { GroupFullError } from '../../group/budget';
import { UnavailableError } from '../../support/call-errors';
import { type Cancel, sleep } from '../../support/clock';
import { smallJson } from '../../support/json';
import { quoted } from '../../support/text';
import { until } from '../../support/wait';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext, RunHandle } from '../context';
import { START_WITHIN_MS } from '../limits';
import { CANCELLED, type Entry, RUNNER_DIED } from '../state/entry';
import { findEntry } from '../state/history';
import { type Attempt, type JobRecord, type Run, ticksOf } from '../state/record';
import { entryOf, retriesLeftOf } from '../state/runs';
import { type JobChange, step } from '../state/step';
import { DataErasedError } from '../store/data';
import type { WriteOptions } from '../store/job-node';
import { callHandler, type HandlerResult } from './call-handler';
import { GivenRun } from './given-run';
import type { RunNode } from './run-node';
import type { Runnable } from './runnable';

const STORE_RETRY_MS = 1000;

export interface RunOptions {
  /** The run's data as JSON, or a function that fetches the JSON. */
  readonly data: string | undefined | (() => Promise<string | undefined>);
  /** Is asked right before the handler is called. If it gives false, the claim is handed back. */
  mayStart(): boolean;
  /** Is called when the handler has ended, before its outcome is stored. */
  onReturn(): void;
}

export class LiveRun implements RunHandle {
  private readonly claim: Claim;
  private readonly unlist: Cancel;
  /** The run's latest edit of the record. Each edit waits for the edit before it. */
  private editing: Promise<unknown> | undefined;
  /**
   * Set while the driver waits for the handler. Calling it lets the driver go on, although the
   * handler has not returned.
   */
  private abandon: (() => void) | undefined;

  constructor(
    private readonly context: JobContext,
    private readonly node: RunNode,
    readonly job: Runnable,
    private readonly attempt: Attempt,
    session: string,
  ) {
    this.claim = context.claims.begin(session);
    this.unlist = context.liveRuns.add(this);
  }

  /** Resolves once the outcome is stored. */
  async run(base: Reading<JobRecord>, record: JobRecord, options: RunOptions): Promise<void> {
    const { context, claim } = this;
    const sentAtMs = context.clock.monoMs();
    // The data is fetched while the claim is being written. The claim is a versioned write, so if
    // it lands, the schedule was not replaced before the claim, and the data is the right data.
    const fetching =
      typeof options.data === 'function'
        ? options.data().catch((error: Error) => error)
        : options.data;
    let stored: Reading<JobRecord> | undefined;
    try {
      // A write that seems to have failed may have landed: its reply was lost, and someone has
      // edited the record since. So the current record decides whether this run has the claim.
      stored = (await this.writeClaim(base, record)) ?? (await this.node.current());
    } finally {
      if (stored?.record?.run?.id !== claim.id) this.end();
    }
    if (!stored || !context.claims.has(claim)) return;
    this.followCancel(stored.record);

    const data = typeof fetching === 'object' ? await fetching : fetching;
    // This rarely waits. As a rule, the outcome of the previous run was sent ahead of this claim,
    // so that outcome is stored and its run slot is free.
    const ticket = await this.job.handlerState?.runSlots.take();
    try {
      const rate = this.job.handlerState?.rate;
      const check = (): boolean | Promise<boolean> => this.isStillWanted(stored.record!, sentAtMs);
      const checking = !(data instanceof DataErasedError) && (rate?.takeCall(check) ?? check());
      const isWanted = checking === true || (await checking);
      if (!isWanted || !claim.isHeld || claim.reason || !options.mayStart()) {
        await this.edit({ type: 'hand back' });
        return this.end();
      }
      const result = await this.call(stored, data);
      if (!result) return;
      const storing = this.storeOutcome(result);
      options.onReturn();
      await storing;
      this.end();
    } finally {
      ticket?.slots.leave(ticket);
    }
  }

  /** Call when the record was edited from outside, since the edit may have cancelled this run. */
  reload(): void {
    const look = async (): Promise<void> =>
      this.followCancel((await this.node.readUncached())?.record);
    look().catch(this.context.onError);
  }

  /**
   * Acts as if this replica had died: it stops waiting for the handler, and leaves the claim in the
   * record. Gives false if the handler is not running.
   */
  disown(): boolean {
    const { claim, abandon } = this;
    if (!abandon) return false;
    this.abandon = undefined;
    claim.lose(RUNNER_DIED);
    this.end();
    abandon();
    return true;
  }

  private writeClaim(
    base: Reading<JobRecord>,
    record: JobRecord,
  ): Promise<Reading<JobRecord> | undefined> {
    const { context, node, job, attempt } = this;
    const { id, session } = this.claim;
    const startedAt = context.time.nowMs(job.name);
    const claim = { id, session, replica: context.memberId, startedAt };
    const writtenAtMs = base.stat.mtimeMs;
    const started = step(record, { type: 'start', attempt, claim, writtenAtMs }, startedAt);
    // The guard makes the write fail if the keeper's session, which the claim names, has ended. The
    // app's own connection would go on working after that session's end.
    const guard = `${context.layout.members}/${session}`;
    return node.commit(base, started, { guard });
  }

  /**
   * Whether the schedule has been neither removed nor held by its handler's pause. The answer
   * nearly always needs no request, and then it is a boolean and not a promise.
   */
  private isStillWanted({ run }: JobRecord, sentAtMs: number): boolean | Promise<boolean> {
    const { handlerState } = this.job;
    if (!handlerState) return true;
    const { pause } = handlerState;
    const decide = (): boolean | Promise<boolean> => {
      if (run!.isOrphaned || (pause.isPaused && this.attempt.trigger === undefined)) return false;
      return this.context.clock.monoMs() - sentAtMs <= START_WITHIN_MS || this.renewClaim();
    };
    // If the handler was paused before the claim was written, the watch on the pause has fired
    // before the reply to the claim came. So `refresh` does not miss that pause.
    return pause.refresh()?.then(decide, () => false) ?? decide();
  }

  /**
   * Writes the claim again, until a write returns while there is still time to call the handler.
   * Each write doubles that time. Gives false if the run is no longer wanted.
   */
  private async renewClaim(): Promise<boolean> {
    const { clock } = this.context;
    for (let startWithinMs = 2 * START_WITHIN_MS; !this.claim.reason; startWithinMs *= 2) {
      const sentAtMs = clock.monoMs();
      const run = await this.edit({ type: 'mark', marks: { startWithinMs } });
      if (!run || run.isOrphaned || run.isCancelled) break;
      if (clock.monoMs() - sentAtMs <= startWithinMs) return true;
    }
    return false;
  }

  /**
   * Calls the handler, and gives its result. Gives undefined, without waiting for the handler, if
   * an operator has cancelled the run by force or the run was disowned.
   */
  private call(
    stored: Reading<JobRecord>,
    data: string | Error | undefined,
  ): Promise<HandlerResult | undefined> {
    const { context, node, claim, job, attempt } = this;
    const { source } = node;
    const record = stored.record!;
    const run = new GivenRun(job.name, attempt, stored.stat.mzxid, {
      claim,
      retriesLeft: retriesLeftOf(attempt, job),
      shard: source.shard,
      data: data instanceof Error ? undefined : data,
      checkpoint: (value) => this.checkpoint(value),
    });
    const subject = { scheduledAt: run.scheduledAt, attempt: attempt.number };
    const onStuck = (error: string): void => {
      if (!context.claims.has(claim)) return;
      context.emit({ type: 'stuck', error, ...source, ...subject });
      void this.edit({ type: 'mark', marks: { isStuck: true } });
    };
    const nowMs = context.time.nowMs(job.name);
    const stopWatching = context.overruns.watch(job, ticksOf(record), nowMs);
    context.emit({ type: 'started', latenessMs: nowMs - attempt.tick, ...source, ...subject });

    const called = data instanceof Error ? { ...job, handler: () => Promise.reject(data) } : job;
    return new Promise((resolve) => {
      const finish = (result?: HandlerResult): void => {
        this.abandon = undefined;
        stopWatching();
        resolve(result);
      };
      this.abandon = finish;
      void callHandler(context, called, claim, run, onStuck).then((result) => {
        // The death of a run that was disowned is reported by whoever records it.
        if (!context.claims.has(claim)) return;
        // The outcome is reported at once, whether or not it can be stored.
        node.report(
          entryOf(record.run!, result),
          'thrown' in result ? { thrown: result.thrown } : undefined,
        );
        if (this.abandon) finish(result);
        else this.end();
      });
    });
  }

  private async checkpoint(value: unknown): Promise<void> {
    const { claim, context } = this;
    const subject = `Job ${quoted(this.job.name)}: the checkpoint`;
    const checkpoint = smallJson(subject, value, 'progress');
    if (!claim.work) {
      throw new UnavailableError(`${subject} was not stored, since the run has ended.`);
    }
    const settled = new AbortController();
    const lost = until([context.claims], () => claim.isLost, settled).then(() => undefined);
    const store = (): Promise<unknown> =>
      this.edit({ type: 'checkpoint', checkpoint }, { payer: 'work' });
    if (!claim.isLost && (await Promise.race([store(), lost]).finally(() => settled.abort()))) {
      return;
    }
    claim.mayKnowOfAbort = true;
    throw new UnavailableError(`${subject} was not stored, since the run has lost its claim.`, {
      mayHaveHappened: true,
    });
  }

  private async storeOutcome(result: HandlerResult): Promise<void> {
    const { stacks } = this.context;
    const hasStack = result.outcome === 'failed' && 'thrown' in result;
    const stack = hasStack ? await stacks.keep(result.error ?? '', result.thrown) : undefined;
    const ending = stack ? { ...result, stack } : result;
    const run = await this.edit({ type: 'end', ending, policy: this.job });
    if (stack && run?.isOrphaned) await stacks.erase(stack);
  }

  private end(): void {
    this.unlist();
    this.context.claims.end(this.claim);
  }

  /**
   * Aborts the run if the record says that the run is cancelled. After a cancel by force, the
   * driver also stops waiting for the handler.
   */
  private followCancel(record: JobRecord | undefined): void {
    const { tick, number, trigger } = this.attempt;
    if (record?.run?.id === this.claim.id) {
      if (record.run.isCancelled) this.claim.abort(CANCELLED);
      return;
    }
    const isOwnCancel = (entry: Entry): boolean =>
      entry.outcome === 'cancelled' &&
      entry.tick === tick &&
      entry.attempt === number &&
      entry.trigger === trigger;
    if (!record || !findEntry(record, isOwnCancel)) return;
    this.claim.abort(CANCELLED);
    this.abandon?.();
  }

  /**
   * Takes a step on the record, and stores the result. Gives the record's run as it was before the
   * step, or undefined if the record no longer has this run's claim.
   */
  private edit(event: JobChange, options?: WriteOptions): Promise<Run | undefined> {
    const store = (): Promise<Run | undefined> => this.store(event, options);
    const edited = this.editing?.then(store, store) ?? store();
    this.editing = edited;
    return edited;
  }

  private async store(event: JobChange, options?: WriteOptions): Promise<Run | undefined> {
    const { node, context, job } = this;
    const isEnd = event.type === 'end';
    const atMs = isEnd
      ? event.ending.startedAt! + event.ending.durationMs!
      : context.time.nowMs(job.name);
    // A failed write is tried again after any error but a full group, since nobody else removes the
    // claim of a member that is alive.
    while (!context.closed.aborted) {
      try {
        const reading = node.known ?? (await node.current());
        if (reading?.record?.run?.id !== this.claim.id) return undefined;
        const stepped = step(reading.record, event, atMs);
        // After an `end` step, the first unreported entry is the outcome, which `call` has
        // reported.
        const record = isEnd ? { ...stepped, unreported: stepped.unreported.slice(1) } : stepped;
        if (record === reading.record || (await node.commit(reading, record, options))) {
          return reading.record.run;
        }
      } catch (error) {
        if (error instanceof GroupFullError) throw error;
        context.onError(error);
        await sleep(context.clock, STORE_RETRY_MS);
      }
    }
    return undefined;
  }
}

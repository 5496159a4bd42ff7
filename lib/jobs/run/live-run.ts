/**
 * One attempt on this replica: its claim is written, the handler is called, and the outcome takes
 * the claim's place.
 *
 * Invariant: a handler is called only after a versioned write has put this replica's claim there.
 * A claim is removed only by its runner, once the runner's session is seen to be gone, or by an
 * operator's force.
 */
import type { Claim } from '../../claims/claim';
import { GroupFullError } from '../../group/budget';
import { UnavailableError } from '../../support/call-errors';
import { type Cancel, sleep } from '../../support/clock';
import { smallJson } from '../../support/json';
import { quoted } from '../../support/text';
import { until } from '../../support/wait';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { type Job, START_WITHIN_MS } from '../job';
import { Draft } from '../record/draft';
import { CANCELLED } from '../record/edits';
import { historyOf } from '../record/history';
import type { WriteOptions } from '../record/job-node';
import {
  type Attempt,
  attemptOf,
  entryOf,
  type JobRecord,
  type RunMark,
  type RunRecord,
} from '../record/records';
import { DataErasedError } from '../stored/data';
import { callHandler, type HandlerResult } from './call-handler';
import { type Overruns, OverrunWatch } from './overruns';
import { endAttempt, handBack, RUNNER_DIED } from './retries';
import { Run } from './run';
import type { RunNode } from './run-node';

const STORE_RETRY_MS = 1000;

export interface RunOptions {
  readonly memory: { overruns?: Overruns };
  /** JSON, or what fetches it. */
  readonly data: string | undefined | (() => Promise<string | undefined>);
  /** Asked right before the handler is called. If not, the claim is handed back. */
  mayStart(): boolean;
  /** Is told of each tick that falls due during the run, and waits for its end. */
  readonly onWait?: (tick: number) => void;
}

export function markOf(
  { memberId, timeOf }: JobContext,
  job: Job,
  id: string,
  session: string,
  attempt: Attempt,
): RunMark {
  const fields = { id, session, replica: memberId, startedAt: timeOf(job.name) };
  return Object.assign(attemptOf(attempt), fields) as RunMark;
}

/** Whether the pause of its handler keeps the attempt from starting. */
export function isHeldBack({ backlog }: Job, { trigger }: Attempt): boolean {
  return backlog?.isPaused === true && trigger === undefined;
}

export class LiveRun<T extends RunRecord = RunRecord> {
  /** Whether the handler was called. */
  hasRun = false;
  private readonly claim: Claim;
  private readonly mark: RunMark;
  private readonly unlist: Cancel;
  private result: HandlerResult | undefined;
  private overruns: OverrunWatch | undefined;
  /** The last of its edits, which are made in order. */
  private editing: Promise<unknown> | undefined;
  /** Set while the loop waits for the handler. It lets the loop go on without it. */
  private abandon: (() => void) | undefined;

  constructor(
    private readonly context: JobContext,
    private readonly node: RunNode<T>,
    readonly job: Job,
    session: string,
    attempt: Attempt,
    /** Adds to the write of the outcome. */
    private readonly afterRun?: (draft: Draft<T>, job: Job, result: HandlerResult) => void,
  ) {
    this.claim = context.claims.begin(session);
    this.mark = markOf(context, job, this.claim.id, session, attempt);
    this.unlist = context.liveRuns.add(this);
  }

  /** Resolves once the outcome is stored, so that its caller keeps the slot until then. */
  async run(base: Reading<T>, draft: Draft<T>, options: RunOptions): Promise<void> {
    if (await this.claimAndCall(base, draft, options)) await this.storeOutcome();
  }

  /** True if this replica's claim is left in the record. */
  private async claimAndCall(
    base: Reading<T>,
    draft: Draft<T>,
    options: RunOptions,
  ): Promise<boolean> {
    const { context, node, claim, job } = this;
    const sentAtMs = context.clock.monoMs();
    // Fetched beside the claim. If that lands, the schedule has not been replaced before it.
    const data =
      typeof options.data === 'function'
        ? options.data().catch((error: Error) => error)
        : options.data;
    draft.set({ claim: this.mark } as Partial<T>);
    let stored: Reading<T> | undefined;
    try {
      // This connection would go on working after the keeper's session has ended.
      const guard = `${context.layout.members}/${claim.session}`;
      // The write may have landed, and an edit on top of it, while its reply was lost.
      stored = (await node.commit(base, draft, { guard })) ?? (await node.current());
    } finally {
      if (stored?.record?.claim?.id !== claim.id) this.end();
    }
    if (!stored || !context.claims.has(claim)) return false;
    this.follow(stored);

    const json = typeof data === 'object' ? await data : data;
    if (json instanceof DataErasedError) return true;
    // The server tells of an earlier pause before it confirms the claim.
    const hearing = job.backlog?.refresh()?.then(
      () => true,
      () => false,
    );
    if ((hearing && !(await hearing)) || isHeldBack(job, this.mark)) return true;
    const isStale = job.slots && context.clock.monoMs() - sentAtMs > START_WITHIN_MS;
    const isWanted = isStale ? await this.confirm() : !stored.record?.claim?.orphaned;
    if (!isWanted || !claim.isHeld || claim.reason || !options.mayStart()) return true;
    this.hasRun = true;
    this.overruns = new OverrunWatch(context, job, options.memory, options.onWait);
    job.backlog?.noteRun(this.mark.tick, base.record?.history[0]?.durationMs);
    this.result = await this.call(stored.stat.mzxid, json);
    job.backlog?.noteRun(this.mark.tick, this.result?.durationMs);
    this.overruns.stop();
    this.overruns = undefined;
    return this.result !== undefined;
  }

  /** The record was edited from outside. */
  reload(): void {
    const look = async (): Promise<void> => this.follow(await this.node.peek());
    look().catch(this.context.onError);
  }

  /** Leaves the handler to itself and the claim in the record, as a death would. False if it is not running. */
  disown(): boolean {
    const { claim, abandon } = this;
    if (!abandon) return false;
    this.abandon = undefined;
    claim.isLost = true;
    claim.abort(RUNNER_DIED);
    this.end();
    abandon();
    return true;
  }

  /** Changes the record. False if the claim is no longer in it. */
  edit(change: (draft: Draft<T>) => void, options?: WriteOptions): Promise<boolean> {
    const store = (): Promise<boolean> => this.store(change, options);
    const edited = this.editing?.then(store, store) ?? store();
    this.editing = edited;
    return edited;
  }

  /** Writes the claim again, with ever more time to start in. False if the run is no longer wanted. */
  private async confirm(): Promise<boolean> {
    const { clock } = this.context;
    for (let startWithinMs = 2 * START_WITHIN_MS; !this.claim.reason; startWithinMs *= 2) {
      const sentAtMs = clock.monoMs();
      const mark = await this.addToClaim({ startWithinMs });
      if (!mark || mark.orphaned || mark.cancelled) break;
      if (clock.monoMs() - sentAtMs <= startWithinMs) return true;
    }
    return false;
  }

  /** Undefined if an operator has taken the claim away, and the handler is left to itself. */
  private call(
    fencingToken: number,
    json: string | Error | undefined,
  ): Promise<HandlerResult | undefined> {
    const { node, context, claim, mark, job: definition } = this;
    const job = definition.name;
    const run = new Run(job, mark, fencingToken, {
      claim,
      shard: node.shard,
      data: json instanceof Error ? undefined : json,
      checkpoint: (value) => this.checkpoint(value),
    });
    const { scheduledAt, attempt } = run;
    const latenessMs = context.timeOf(job) - mark.tick;
    const onStuck = (error: string): void => {
      if (!context.claims.has(claim)) return;
      node.emit({ type: 'stuck', job, scheduledAt, attempt, error });
      void this.addToClaim({ stuck: true });
    };
    node.emit({ type: 'started', job, scheduledAt, attempt, latenessMs });
    const called =
      json instanceof Error ? { ...definition, handler: () => Promise.reject(json) } : definition;
    return new Promise((resolve) => {
      this.abandon = () => resolve(undefined);
      void callHandler(context, called, claim, run, onStuck).then((result) => {
        // The death of one that was disowned is reported by whoever records it.
        if (!context.claims.has(claim)) return;
        node.report(
          entryOf(mark, result),
          'thrown' in result ? { thrown: result.thrown } : undefined,
        );
        if (!this.abandon) this.end();
        this.abandon = undefined;
        resolve(result);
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
    // A removed schedule has no further attempt, and nothing of it is to be stored any more.
    const keep = (draft: Draft<T>): void => {
      const mark = draft.record.claim!;
      if (!mark.orphaned) draft.set({ claim: { ...mark, checkpoint } } as Partial<T>);
    };
    const settled = new AbortController();
    const lost = until([context.claims], () => claim.isLost, settled).then(() => false);
    const isStored =
      !claim.isLost &&
      (await Promise.race([this.edit(keep, { share: 'work' }), lost]).finally(() =>
        settled.abort(),
      ));
    if (!isStored) {
      throw new UnavailableError(`${subject} was not stored, since the run has lost its claim.`, {
        mayHaveHappened: true,
      });
    }
  }

  /** Puts the outcome in the claim's place, or hands the claim back for whoever owns the job now. */
  private async storeOutcome(): Promise<void> {
    const { context, job, result } = this;
    const hasStack = result?.outcome === 'failed' && 'thrown' in result;
    const stack = hasStack
      ? await context.stacks.keep(result.error ?? '', result.thrown)
      : undefined;
    let isOrphaned = false;
    await this.edit((draft) => {
      isOrphaned = Boolean(draft.record.claim!.orphaned);
      if (!result) return handBack(draft);
      endAttempt(draft, job, entryOf(this.mark, stack ? { ...result, stack } : result), {
        nowMs: result.startedAt + result.durationMs,
        thrown: result.thrown,
        delayMs: result.delayMs,
      });
      // Reported already, whether or not it can be stored.
      draft.added.shift();
      this.afterRun?.(draft, job, result);
    });
    if (stack && isOrphaned) await context.stacks.erase(stack);
    this.end();
  }

  private end(): void {
    this.unlist();
    this.context.claims.end(this.claim);
  }

  /** Aborts the run if the record says that it is cancelled, and heeds any new times. */
  private follow(reading: Reading<T> | undefined): void {
    const { record } = reading ?? {};
    const { id, tick, attempt, trigger } = this.mark;
    if (record && 'schedule' in record) this.overruns?.follow(record as RunRecord as JobRecord);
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
    this.abandon?.();
    this.abandon = undefined;
  }

  /** Gives the claim as it is stored. Undefined if it is no longer in the record. */
  private async addToClaim(fields: Partial<RunMark>): Promise<RunMark | undefined> {
    let claim: RunMark | undefined;
    const isStored = await this.edit((draft) => {
      claim = { ...draft.record.claim!, ...fields };
      draft.set({ claim } as Partial<T>);
    });
    return isStored ? claim : undefined;
  }

  private async store(change: (draft: Draft<T>) => void, options?: WriteOptions): Promise<boolean> {
    const { node, context } = this;
    // Whatever the error, since nobody else removes the claim of a member that is alive.
    while (!context.closed.aborted) {
      try {
        const reading = node.known ?? (await node.current());
        if (reading?.record?.claim?.id !== this.mark.id) return false;
        const draft = new Draft(reading.record);
        change(draft);
        if (!draft.changed || (await node.commit(reading, draft, options))) return true;
      } catch (error) {
        if (error instanceof GroupFullError) throw error;
        context.onError(error);
        await sleep(context.clock, STORE_RETRY_MS);
      }
    }
    return false;
  }
}

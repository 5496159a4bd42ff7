/**
 * The loop of one record that has runs: a declared job's, a stored schedule's or a shard's. They
 * differ in where the job and its next attempt come from. Timers, edits and changes of owner only
 * wake it.
 */
import type { GenericSchema } from 'valibot';
import type { NextStep, SerialLoop } from '../../support/serial-loop';
import { quoted } from '../../support/text';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import type { Job } from '../job';
import { Draft } from '../record/draft';
import { isRun } from '../record/history';
import { type Attempt, entryOf, type RunRecord } from '../record/records';
import type { Overruns } from '../run/overruns';
import { deathWaitMs, endAttempt, retryWaitMs, RUNNER_DIED } from '../run/retries';
import { RunNode } from '../run/run-node';
import type { SlotTicket } from '../run/slots';

/** What a step ends in. With `ms`, the loop looks again by then. */
export type Wait =
  | { readonly for: 'nothing' }
  /** Its next tick or retry, which may be never. */
  | { readonly for: 'time'; readonly ms: number }
  /** One of its handler's. It keeps its place in line. */
  | { readonly for: 'slot'; readonly ms?: number }
  /** The keeper's word that the session is alive. */
  | { readonly for: 'session' }
  /** The end of a run that is not this loop's. */
  | { readonly for: 'runner' }
  /** The parts of the tick that it has split. */
  | { readonly for: 'parts'; readonly ms?: number }
  /** A part of a tick that another replica splits. */
  | { readonly for: 'share' }
  /** It has nothing to run, or is not this replica's. */
  | { readonly for: 'change'; readonly ms?: number };

export const AGAIN: Wait = { for: 'nothing' };
export const IDLE: Wait = { for: 'change' };

/** What a loop knows that its record does not. A stored schedule keeps it from one loop to the next. */
export interface LoopMemory {
  backoff?: { readonly key: string; readonly untilMs: number };
  overruns?: Overruns;
}

export abstract class RunLoop<T extends RunRecord> {
  readonly loop: SerialLoop;
  readonly node: RunNode<T>;
  abstract readonly job: Job;
  private ticket: SlotTicket | undefined;

  constructor(
    protected readonly context: JobContext,
    path: string,
    schema: GenericSchema<unknown, T>,
    name: string,
    readonly memory: LoopMemory = {},
  ) {
    this.loop = context.loopOf(() => this.step(), this);
    this.node = new RunNode(context, path, schema, name);
  }

  stop(): void {
    this.loop.stop();
    this.leaveSlot();
    void this.loop.idle().then(() => this.node.unwatch());
  }

  /** Undefined for a record in a newer format, which must be left alone, or for one that is gone. */
  async read(watch = false): Promise<Reading<T> | undefined> {
    const reading = await this.fetch(watch ? this.loop.wake : undefined);
    this.node.complainOf(reading, this.context.log);
    if (reading?.kind !== 'newer') return reading;
    return watch ? undefined : this.read(true);
  }

  /** Does what is missing. */
  protected abstract advance(): Promise<Wait>;

  /** False for what need not be done before the ticks that are due. */
  get isUrgent(): boolean {
    return true;
  }

  /** It makes the znode if that is missing. */
  protected fetch(onChange?: () => void): Promise<Reading<T> | undefined> {
    return this.node.read(onChange);
  }

  protected rest(wait: Wait): NextStep {
    if (wait.for === 'nothing') return 0;
    return 'ms' in wait && wait.ms !== Infinity ? wait.ms : undefined;
  }

  /** Deals with a claim that is not this loop's: waits for its runner, or records its death. */
  protected async awaitRunner(): Promise<Wait> {
    const reading = await this.read(true);
    const mark = reading?.record?.claim;
    if (!reading?.record || !mark || mark.deal) return AGAIN;
    if (await this.context.claims.stands(mark, this.loop.wake)) return { for: 'runner' };
    const draft = new Draft(reading.record);
    const entry = entryOf(mark, { outcome: 'interrupted', error: RUNNER_DIED });
    endAttempt(draft, this.job, entry, { nowMs: this.context.timeOf(this.job.name) });
    await this.node.commit(reading, draft);
    return AGAIN;
  }

  /** How long an attempt has yet to wait. */
  protected backoffMs(attempt: Attempt, record: RunRecord): number {
    const ms = this.fullBackoffMs(attempt, record);
    return ms && this.context.waitOf(this.job.name, ms);
  }

  /** If not, the loop is woken once it has one. */
  protected takeSlot(dueMs: number): boolean {
    const { slots, backlog } = this.job;
    // A stored schedule may have another handler by now.
    if (slots !== this.ticket?.slots) this.leaveSlot();
    this.ticket ??= slots?.enter(this.loop.wake, dueMs);
    if (this.ticket?.hasSlot === false) backlog?.noteWaiter(dueMs);
    return this.ticket?.hasSlot ?? true;
  }

  /** A short wait is counted here, so that no two clocks are compared. */
  private fullBackoffMs(attempt: Attempt, record: RunRecord): number {
    const { clock, timeOf, log } = this.context;
    const { memory, job } = this;
    if (attempt.notBefore !== undefined) return Math.max(attempt.notBefore - timeOf(job.name), 0);
    const isRetry = attempt.attempt > 1;
    if (!isRetry && attempt.trigger !== undefined) return 0;
    const deathMs = isRetry ? 0 : deathWaitMs(record, timeOf(job.name));
    if (!isRetry && deathMs === 0) return 0;
    const nowMs = clock.monoMs();
    const key = isRetry
      ? `${attempt.tick} ${attempt.attempt}`
      : String(record.history.find(isRun)?.startedAt);
    if (memory.backoff?.key !== key) {
      memory.backoff = { key, untilMs: nowMs + (deathMs || retryWaitMs(attempt, record, job)) };
      if (!isRetry) {
        log.warn(
          `Job ${quoted(job.name)} waits ${Math.ceil(deathMs / 1000)} s: the replicas of its last runs have died during them. If it is not the cause, trigger it.`,
        );
      }
    }
    return Math.max(memory.backoff.untilMs - nowMs, 0);
  }

  private leaveSlot(): void {
    this.ticket?.slots.leave(this.ticket);
    this.ticket = undefined;
  }

  private async step(): Promise<NextStep> {
    let wait: Wait | undefined;
    try {
      wait = await this.advance();
    } finally {
      // Whatever else a step comes to, a slot that was kept for this loop has to pass on.
      if (wait?.for !== 'slot') this.leaveSlot();
    }
    return this.rest(wait);
  }
}

/**
 * Drives the record of one declared job, stored schedule or shard. Each pass reads the record, lets
 * `step` and `next` decide, writes what has changed, and calls the handler if an attempt is due.
 * Timers, edits and changes of owner only wake the driver.
 */
import { serverTimeMs } from '../../group/server-time';
import type { Lane } from '../../link/pacer';
import { DAY_MS } from '../../support/clock';
import type { NextStep, SerialLoop } from '../../support/serial-loop';
import { quoted } from '../../support/text';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { BROKEN_CLOCK_MS } from '../limits';
import { deadlineMs } from '../state/clock';
import { RUNNER_DIED } from '../state/entry';
import { cooldownMsOf, firstWorkMs, next } from '../state/next';
import { type Attempt, isPlainTick, type JobRecord } from '../state/record';
import { step } from '../state/step';
import { dataFor } from '../store/data';
import { LiveRun } from './live-run';
import type { RunNode } from './run-node';
import type { Runnable } from './runnable';
import type { Slots, SlotTicket } from './slots';
import { splitTick } from './split-tick';

/** What the driver waits for after a pass. If `ms` is set, the next pass comes within that time. */
export type WaitFor =
  | { readonly for: 'nothing' }
  /** The driver has nothing to do for `ms`, unless the record is edited. */
  | { readonly for: 'time'; readonly ms: number }
  /**
   * The job's work is due. It waits for a slot, for the rate limit, for proof that the session is
   * alive, or for the job's shards.
   */
  | { readonly for: 'turn'; readonly ms?: number }
  /** Another replica has the job's run. */
  | { readonly for: 'others' };

/** No timed sleep of a driver is longer than this, which keeps the record of a rare job fresh. */
const MAX_SLEEP_MS = DAY_MS;

export const AGAIN: WaitFor = { for: 'nothing' };
export const IDLE: WaitFor = { for: 'time', ms: Infinity };

/** A record that is this replica's to drive. */
export interface LoadedJob {
  readonly job: Runnable;
  readonly reading: Reading<JobRecord>;
  /** The record in `reading`, after any steps that the source has taken and not yet stored. */
  readonly record: JobRecord;
  /** For a shard: the path and the record of its job, where the run's data is stored. */
  readonly parent?: { readonly path: string; readonly record: JobRecord };
}

/** Where a driver's work comes from. */
export interface Source {
  /**
   * Gives the record to drive. If this replica is not to drive the record at present, it gives what
   * to wait for instead.
   */
  load(): Promise<LoadedJob | WaitFor>;
  /** Whether this replica still owns the job. It is asked right before the handler is called. */
  isOwner(): boolean;
  /** The driver calls this at the end of each pass. The source may stop the driver in the call. */
  onWait?(wait: WaitFor): void;
  laneOf?(): Lane;
}

export class Driver {
  readonly loop: SerialLoop;
  private ticket: SlotTicket | undefined;
  /**
   * The driver's place in the queue of its handler's rate limit. The driver joins that queue once
   * it has a claim slot.
   */
  private rateTicket: SlotTicket | undefined;

  constructor(
    private readonly context: JobContext,
    private readonly node: RunNode,
    private readonly source: Source,
  ) {
    this.loop = context.loopOf(
      () => this.pass(),
      () => source.laneOf?.() ?? 'due',
    );
  }

  /** Gives the driver a slot, and wakes the driver. `slots` must have a free slot. */
  wakeWith(slots: Slots): void {
    this.ticket = slots.enter(this.loop.wake, 0);
    this.loop.wake();
  }

  /** A run under way finishes. */
  stop(): void {
    this.loop.stop();
    this.leaveSlot();
    void this.loop.idle().then(() => {
      // A pass that was under way may have queued for a slot since.
      this.leaveSlot();
      this.node.unwatch();
    });
  }

  private async pass(): Promise<NextStep> {
    const loaded = await this.source.load();
    const wait =
      'for' in loaded
        ? loaded
        : await (loaded.record.run ? this.awaitRunner(loaded.job) : this.advance(loaded));
    // A driver that waits for a time or for another replica gives up its slot, so that the
    // handler's other schedules do not wait behind it.
    if (wait.for === 'time' || wait.for === 'others') this.leaveSlot();
    this.source.onWait?.(wait);
    if (wait.for === 'nothing') return 0;
    return 'ms' in wait && wait.ms !== undefined ? Math.min(wait.ms, MAX_SLEEP_MS) : undefined;
  }

  private async advance(loaded: LoadedJob): Promise<WaitFor> {
    const { context, node } = this;
    const { job, reading } = loaded;
    const { time, link, claims } = context;
    const pause = job.handlerState?.pause;
    const looking = this.askServerClock(loaded) ?? pause?.refresh();
    if (looking) await looking;

    const nowMs = time.nowMs(job.name);
    const writtenAtMs = reading.stat.mtimeMs;
    const record = step(loaded.record, { type: 'clock', policy: job, writtenAtMs }, nowMs);
    const todo = next(record, pause?.isPaused ?? false, nowMs, time.waitedUntilMs(job.name));
    // `waitMs` stays undefined if the driver has to wait until it is woken: by a slot, by its turn
    // at the rate limit, or by proof that its session is alive.
    let waitMs: number | undefined;
    if ('start' in todo && this.takeSlot(job, todo.start)) {
      const { session } = link.view;
      if (session === undefined) return AGAIN;
      if (claims.keeperLifeline.mayBegin(this.loop.wake)) waitMs = this.takeRate(job, todo.start);
      if (waitMs === 0) {
        await this.start(loaded, record, todo.start, session);
        return job.shards === undefined ? this.waitAfterRun(loaded) : AGAIN;
      }
    }
    if (record !== reading.record && !(await node.commit(reading, record))) return AGAIN;
    if ('start' in todo) return { for: 'turn', ms: waitMs };
    return { for: 'time', ms: Math.max(todo.wakeAtMs - time.nowMs(job.name), 0) };
  }

  private start(
    loaded: LoadedJob,
    record: JobRecord,
    attempt: Attempt,
    session: string,
  ): Promise<void> {
    const { context, node, source } = this;
    const { job, reading, parent } = loaded;
    if (job.shards !== undefined) {
      return splitTick(context, node, job, reading, record, attempt, session);
    }
    const isInTime = (): boolean =>
      !isPlainTick(attempt) ||
      context.time.nowMs(job.name) - attempt.tick <= deadlineMs(record, job, attempt.tick);
    return new LiveRun(context, node, job, attempt, session).run(reading, record, {
      data: parent
        ? dataFor(context, parent.path, parent.record.run!.attempt, parent.record.definition)
        : dataFor(context, node.path, attempt, record.definition),
      mayStart: () => source.isOwner() && isInTime(),
      onReturn: () => this.leaveSlot(),
    });
  }

  /**
   * Never gives `AGAIN`, so that a job with a backlog takes turns with the other schedules of its
   * handler. A shard has no ticks to wait for, so it waits 0 ms and looks at its split again.
   */
  private waitAfterRun({ job, parent }: LoadedJob): WaitFor {
    const record = this.node.known?.record;
    const nowMs = this.context.time.nowMs(job.name);
    const workAtMs = record && !parent ? firstWorkMs(record, nowMs) : nowMs;
    return { for: 'time', ms: Math.max(workAtMs - nowMs, 0) };
  }

  /**
   * Deals with a run that this driver has not started: it waits for the runner, or records the
   * runner's death.
   */
  private async awaitRunner(job: Runnable): Promise<WaitFor> {
    const { context, node, loop } = this;
    const reading = await node.find(loop.wake);
    const run = reading?.record?.run;
    if (!reading?.record || !run || run.split) return AGAIN;
    if (await context.claims.stands(run, loop.wake)) return { for: 'others' };

    const ending = { outcome: 'interrupted', reason: 'died', error: RUNNER_DIED } as const;
    const nowMs = context.time.nowMs(job.name);
    const record = step(reading.record, { type: 'end', ending, policy: job }, nowMs);
    const cooldownMs = (await node.commit(reading, record)) ? cooldownMsOf(record) : 0;
    if (cooldownMs > 0) {
      context.log.warn(
        `Job ${quoted(job.name)} waits ${cooldownMs / 1000} s: the replicas of its last runs have died during them. If it is not the cause, trigger it.`,
      );
    }
    return AGAIN;
  }

  /**
   * Switches to the server's clock if this host's clock is far behind. That is the case if the
   * record's `through` is far in this host's future, and the server's time of the last write agrees
   * with `through`.
   */
  private askServerClock({ job, reading, record }: LoadedJob): Promise<unknown> | undefined {
    const { through } = record;
    const { time, hostTime, client, layout } = this.context;
    const isBehind =
      through > time.nowMs(job.name) + BROKEN_CLOCK_MS &&
      through <= reading.stat.mtimeMs + BROKEN_CLOCK_MS;
    return isBehind
      ? serverTimeMs(client, layout).then((ms) => hostTime.followServer(ms))
      : undefined;
  }

  /**
   * Takes one of the handler's claim slots. If no slot is free, it gives false, and the driver is
   * woken once a slot is kept for it. Splitting a tick takes no slot, but each shard takes one.
   */
  private takeSlot({ handlerState, shards }: Runnable, { dueAt }: Attempt): boolean {
    if (shards !== undefined) return true;
    const slots = handlerState?.claimSlots;
    // A stored schedule may have another handler by now.
    if (slots !== this.ticket?.slots) this.leaveSlot();
    this.ticket ??= slots?.enter(this.loop.wake, dueAt);
    return this.ticket?.hasSlot ?? true;
  }

  /**
   * Gives 0 if the rate limit lets the attempt be claimed now, or else how long to wait. Gives
   * undefined if another driver is ahead in the queue, and this driver is woken in its turn.
   */
  private takeRate({ handlerState, shards }: Runnable, { dueAt }: Attempt): number | undefined {
    const rate = shards === undefined ? handlerState?.rate : undefined;
    if (!rate) return 0;
    this.rateTicket ??= rate.claimQueue.enter(this.loop.wake, dueAt);
    const waitMs = this.rateTicket.hasSlot ? rate.takeClaim() : undefined;
    if (waitMs === 0) this.leaveRateQueue();
    return waitMs;
  }

  private leaveRateQueue(): void {
    this.rateTicket?.slots.leave(this.rateTicket);
    this.rateTicket = undefined;
  }

  private leaveSlot(): void {
    this.leaveRateQueue();
    this.ticket?.slots.leave(this.ticket);
    this.ticket = undefined;
  }
}

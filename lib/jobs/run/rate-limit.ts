/**
 * This replica's part of a handler's `rateLimit`. Nothing is shared: each replica that runs the
 * handler takes an equal part, and spaces its starts evenly.
 *
 * Invariant: while the same replicas run the handler, no more than `max` of its runs start within
 * any `perMs`.
 */
import { type Clock, sleep } from '../../support/clock';
import type { RateLimitOptions } from '../job.types';
import { Slots } from './slots';

/**
 * A timer always fires a little late. To make up for that, the next start may come earlier, by up
 * to this fraction of `perMs`.
 */
const CATCH_UP = 0.01;
/**
 * The gaps between starts are made longer by this fraction. The margin covers `CATCH_UP`, and
 * requests that reach their server unevenly.
 */
const MARGIN = 0.03;
const MIN_TURN_MS = 20;

/** The replicas that share a limit, and this replica's place among them. */
export interface Sharers {
  readonly count: number;
  readonly index: number;
}

/** The time from one start on a replica to the next. */
function startGapMs({ max, perMs }: RateLimitOptions, replicas: number): number {
  return (perMs * (1 + MARGIN)) / (Math.floor(max / replicas) || max / replicas);
}

/**
 * The longest time for which the limit keeps a replica from its next start. `sharers` is the number
 * of replicas that share the limit, and is left out if the master alone runs the handler.
 *
 * A rolling deploy may double the sharers for a while, which lengthens a gap. It also reorders the
 * turns, so the replica may then have to wait for one gap more.
 */
export function longestWaitMs(options: RateLimitOptions, sharers?: number): number {
  if (sharers === undefined) return startGapMs(options, 1);
  return startGapMs(options, 2 * sharers) + startGapMs(options, sharers);
}

/**
 * Paces the claims, so that a tick waits unclaimed, as it does for a slot. The calls of the handler
 * are paced as well, since claims that ZooKeeper has held up come back together.
 */
export class RateLimit {
  /** Drivers line up here, and only the first of them asks `takeClaim`. */
  readonly claimQueue = new Slots(1);
  private readonly callQueue = new Slots(1);
  private nextClaimAtMs = -Infinity;
  private nextCallAtMs = -Infinity;

  constructor(
    private readonly options: RateLimitOptions,
    private readonly clock: Clock,
    private readonly sharers: () => Sharers,
  ) {}

  /** Gives 0 if a claim may be written now, and counts it. Otherwise gives how long to wait. */
  takeClaim(): number {
    const nowMs = this.clock.monoMs();
    if (nowMs < this.nextClaimAtMs) return this.nextClaimAtMs - nowMs;
    // Runs that are claimed already go first.
    if (!this.callQueue.hasFree) return Math.max(this.nextCallAtMs - nowMs, 1);
    const waitMs = this.untilOwnTurnMs();
    if (waitMs === 0) this.nextClaimAtMs = this.nextAllowedAtMs(this.nextClaimAtMs);
    return waitMs;
  }

  /**
   * Waits until the handler may be called, and then gives the answer of `mayCall`. The call counts
   * against the limit only if that answer is true. Callers are served in order.
   */
  async takeCall(mayCall: () => boolean | Promise<boolean>): Promise<boolean> {
    const { clock, callQueue } = this;
    const ticket = await callQueue.take();
    try {
      const waitMs = this.nextCallAtMs - clock.monoMs();
      if (waitMs > 0) await sleep(clock, waitMs);
      const isCalled = await mayCall();
      if (isCalled) this.nextCallAtMs = this.nextAllowedAtMs(this.nextCallAtMs);
      return isCalled;
    } finally {
      callQueue.leave(ticket);
    }
  }

  /**
   * Gives the time from which the next claim or call is allowed, if the present claim or call is
   * made now. `dueMs` is the time from which the present one was allowed.
   */
  private nextAllowedAtMs(dueMs: number): number {
    const { options } = this;
    const fromMs = Math.max(dueMs, this.clock.monoMs() - options.perMs * CATCH_UP);
    return fromMs + startGapMs(options, this.sharers().count);
  }

  /**
   * Gives how long this replica has to wait for its turn. If there are more replicas than `max`,
   * they must not all start a run at once, so they take turns by the wall clock.
   */
  private untilOwnTurnMs(): number {
    const { options } = this;
    const { count, index } = this.sharers();
    if (options.max >= count) return 0;
    const gapMs = startGapMs(options, count);
    const sinceTurnMs = (this.clock.wallMs() - (index * gapMs) / count) % gapMs;
    const turnMs = Math.max(options.perMs * (MARGIN - CATCH_UP), MIN_TURN_MS);
    return sinceTurnMs <= turnMs ? 0 : gapMs - sinceTurnMs;
  }
}

/**
 * Lets work that will talk to ZooKeeper begin, a slice in each turn of the event loop, and only
 * while the connection has room. So a burst neither blocks the app nor piles up requests, and a
 * shutdown finds nearly all of it not yet begun.
 */
import Denque from 'denque';
import { type Clock, soon } from '../support/clock';
import type { Batcher } from '../zookeeper/batcher';

/** What is due goes before what people ask for. */
export type Lane = 'due' | 'background';

/**
 * These two keep few steps under way. Each holds some kilobytes, which the garbage collector has to
 * copy, so four times as many make a burst a tenth slower.
 */
const SLICE = 50;
const MAX_PENDING_WRITES = 250;
/**
 * No step begins while this many calls wait for an answer. An outcome is such a call, and needs no
 * turn here, so this and one slice bound the outcomes of short runs that a crash can lose.
 */
const MAX_PENDING = 800;
/** Background work begins only while this few calls wait, so that little is ahead of what falls due next. */
const QUIET_CALLS = 400;
const BURST_CALLS = 48;
/** Background work that has waited this long takes turns with what is due. */
const PATIENCE_MS = 2000;

/**
 * A class, as are the readings of records. V8 makes all objects of one literal in its old space once
 * most of them have lived long, and then each keeps what it refers to until a full collection.
 */
class Waiter {
  constructor(
    readonly begin: () => void,
    readonly sinceMs: number,
    readonly steps: number,
  ) {}
}

export class Pacer {
  private readonly queues = { due: new Denque<Waiter>(), background: new Denque<Waiter>() };
  private size = 0;
  private begun = 0;
  private isBurst = false;
  private leftInSlice = SLICE;
  private isSliceOpen = false;
  private isPoked = false;

  constructor(
    private readonly clock: Clock,
    private readonly calls: Pick<Batcher, 'hasRoom' | 'pending'>,
  ) {}

  /** `steps` is how much of a slice it takes. */
  enqueue(lane: Lane, begin: () => void, steps = 1): void {
    this.queues[lane].push(new Waiter(begin, this.clock.monoMs(), steps));
    this.size++;
    this.poke();
  }

  turn(lane: Lane, steps?: number): Promise<void> {
    return new Promise((resolve) => this.enqueue(lane, resolve, steps));
  }

  readonly poke = (): void => {
    if (this.isPoked || this.size === 0 || this.leftInSlice <= 0) return;
    this.isPoked = true;
    soon(() => this.release());
  };

  private release(): void {
    const nowMs = this.clock.monoMs();
    while (this.size > 0 && this.leftInSlice > 0 && this.calls.hasRoom) {
      const queue = this.nextQueue(nowMs);
      if (!queue) break;
      const { begin, steps } = queue.shift()!;
      this.size--;
      this.leftInSlice -= steps;
      begin();
    }
    this.isPoked = false;
    const mayEndBurst = this.isBurst && !this.isBusy;
    if (this.isSliceOpen || (this.leftInSlice === SLICE && !mayEndBurst)) return;
    this.isSliceOpen = true;
    this.clock.after(0, () => {
      this.isSliceOpen = false;
      this.leftInSlice = SLICE;
      this.isBurst &&= this.isBusy;
      this.poke();
    });
  }

  /** The tail of a burst is still in flight when the last of it has begun. */
  private get isBusy(): boolean {
    return this.queues.due.length > 0 || this.calls.pending.writes > BURST_CALLS;
  }

  private nextQueue(nowMs: number): Denque<Waiter> | undefined {
    const { due, background } = this.queues;
    const { reads, writes, single } = this.calls.pending;
    const isQuiet = reads + writes + single <= QUIET_CALLS;
    const waitedMs = nowMs - (background.peekFront()?.sinceMs ?? Infinity);
    if (waitedMs > PATIENCE_MS && isQuiet && this.begun++ % 2 === 0) return background;
    if (due.length === 0) return isQuiet && !this.isBurst ? background : undefined;
    this.isBurst = true;
    return writes < MAX_PENDING_WRITES && reads + writes < MAX_PENDING ? due : undefined;
  }
}

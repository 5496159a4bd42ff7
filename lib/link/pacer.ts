/**
 * Decides when work that will talk to ZooKeeper may begin: one slice of steps in each turn of the
 * event loop, and only while the connection has room. So a burst neither blocks the app nor piles
 * up requests, and at a shutdown nearly all of the burst has not yet begun.
 */
import Denque from 'denque';
import { type Clock, soon } from '../support/clock';
import type { Batcher } from '../zookeeper/batcher';

/** Work that is `due` goes before `background` work, such as the reads that people ask for. */
export type Lane = 'due' | 'background';

/**
 * `SLICE` and `MAX_PENDING_WRITES` keep the number of steps under way small. Each step holds some
 * kilobytes that the garbage collector has to copy, so four times as many steps make a burst a
 * tenth slower.
 */
const SLICE = 50;
const MAX_PENDING_WRITES = 250;
/**
 * No step begins while this many calls wait for an answer. The write of a run's outcome counts as
 * such a call, but does not wait for the pacer. So this limit plus one slice bounds how many
 * outcomes of short runs a crash can lose.
 */
const MAX_PENDING = 800;
/**
 * Background work begins only while at most this many calls wait for an answer, so that few calls
 * are ahead of the work that falls due next.
 */
const QUIET_CALLS = 400;
const BURST_CALLS = 48;
/** Background work that has waited this long takes turns with what is due. */
const PATIENCE_MS = 2000;

/**
 * A class instead of an object literal, as is `ZnodeReading`. Once most objects from one literal
 * have lived long, V8 allocates all further objects from that literal in its old space. Each of
 * those objects then keeps whatever it refers to alive until a full collection.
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
  private alternation = 0;
  private isBurst = false;
  private leftInSlice = SLICE;
  private isSliceOpen = false;
  private isPoked = false;

  constructor(
    private readonly clock: Clock,
    private readonly calls: Pick<Batcher, 'hasRoom' | 'pending'>,
  ) {}

  /** `steps` is how many of a slice's steps this work counts as. */
  enqueue(lane: Lane, begin: () => void, steps = 1): void {
    this.queues[lane].push(new Waiter(begin, this.clock.monoMs(), steps));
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

  private get size(): number {
    return this.queues.due.length + this.queues.background.length;
  }

  private release(): void {
    const nowMs = this.clock.monoMs();
    while (this.size > 0 && this.leftInSlice > 0 && this.calls.hasRoom) {
      const queue = this.nextQueue(nowMs);
      if (!queue) break;
      const { begin, steps } = queue.shift()!;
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

  /**
   * Pending writes count too, since they are still in flight after a burst's last step has begun.
   */
  private get isBusy(): boolean {
    return this.queues.due.length > 0 || this.calls.pending.writes > BURST_CALLS;
  }

  private nextQueue(nowMs: number): Denque<Waiter> | undefined {
    const { due, background } = this.queues;
    const { reads, writes, single } = this.calls.pending;
    const isQuiet = reads + writes + single <= QUIET_CALLS;
    const waitedMs = nowMs - (background.peekFront()?.sinceMs ?? Infinity);
    if (waitedMs > PATIENCE_MS && isQuiet && this.alternation++ % 2 === 0) return background;
    if (due.length === 0) return isQuiet && !this.isBurst ? background : undefined;
    this.isBurst = true;
    return writes < MAX_PENDING_WRITES && reads + writes < MAX_PENDING ? due : undefined;
  }
}

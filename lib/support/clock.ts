import * as timers from 'node:timers';

export type Cancel = () => void;

/** The protocol's only source of time. The simulation passes a virtual clock. */
export interface Clock {
  /**
   * This time is never set back, and is shared by the processes of one host. It stands still while
   * the host is suspended.
   */
  monoMs(): number;
  wallMs(): number;
  /** Calls back after the delay, once the input that arrived meanwhile has been read. */
  after(delayMs: number, callback: () => void): Cancel;
  /**
   * Keeps the process alive until the hold is cancelled. The timers of `after` do not keep it
   * alive.
   */
  hold(): Cancel;
}

/** One moment on both clocks. */
export interface Instant {
  readonly monoMs: number;
  readonly wallMs: number;
}

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

/** Node runs a longer timer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

const MAPPED_IN_A_TURN = 500;

// These functions are taken when the module loads, so that a test's fake timers do not stop the
// lease.
const { hrtime } = process;
const { clearImmediate, clearTimeout, setImmediate, setTimeout } = timers;

export const systemClock: Clock = {
  monoMs(): number {
    const time = hrtime();
    return time[0] * 1e3 + time[1] / 1e6;
  },
  wallMs: (): number => Date.now(),
  after(delayMs: number, callback: () => void): Cancel {
    let immediate = delayMs > 0 ? undefined : setImmediate(callback);
    if (immediate) return () => clearImmediate(immediate);
    // After a blocked loop, timers fire before sockets are read; immediates fire after.
    const timer = setTimeout(
      () => (immediate = setImmediate(callback)),
      Math.min(Math.ceil(delayMs), MAX_TIMER_MS),
    ).unref();
    return () => {
      clearTimeout(timer);
      clearImmediate(immediate);
    };
  },
  hold(): Cancel {
    const timer = setTimeout(() => timer.refresh(), MAX_TIMER_MS);
    return () => clearTimeout(timer);
  },
};

export function now(clock: Clock): Instant {
  return { monoMs: clock.monoMs(), wallMs: clock.wallMs() };
}

export function plus(instant: Instant, ms: number): Instant {
  return { monoMs: instant.monoMs + ms, wallMs: instant.wallMs + ms };
}

export function sleep(clock: Clock, ms: number): Promise<void> {
  return new Promise((resolve) => clock.after(ms, resolve));
}

/** Like `map`, for a list so long that it would hold up the event loop. */
export async function mapInSlices<T, U>(
  clock: Clock,
  items: readonly T[],
  map: (item: T) => U,
  inATurn = MAPPED_IN_A_TURN,
): Promise<U[]> {
  const mapped: U[] = [];
  for (const item of items) {
    if (mapped.push(map(item)) % inATurn === 0) await sleep(clock, 0);
  }
  return mapped;
}

/** The result of `work`, or undefined if it takes longer than `ms`. */
export function within<T>(clock: Clock, ms: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(ms, () => resolve(undefined));
    work.finally(cancel).then(resolve, reject);
  });
}

/**
 * Does what `queueMicrotask` does, but still works when fake timers have replaced that function.
 */
export function soon(callback: () => void): void {
  void Promise.resolve().then(callback);
}

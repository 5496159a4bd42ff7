/** Virtual time, and the hosts and processes that live in it. */

export const EPOCH_MS = Date.UTC(2026, 0, 1);

export class Timeline {
  now = 0;
  /** Latest first, so that the next event is popped. Few are ever pending. */
  private readonly events: { at: number; run?: () => void }[] = [];

  constructor(private seed: number) {}

  readonly random = () => {
    this.seed = (Math.imul(this.seed, 1664525) + 1013904223) >>> 0;
    return this.seed / 2 ** 32;
  };

  /** Events of one moment run in the order in which they were added. */
  at(at: number, run: () => void) {
    const event: { at: number; run?: () => void } = { at: Math.max(at, this.now), run };
    let [low, high] = [0, this.events.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.events[middle].at > event.at) low = middle + 1;
      else high = middle;
    }
    this.events.splice(low, 0, event);
    return () => void (event.run = undefined);
  }

  after(delayMs: number, run: () => void) {
    return this.at(this.now + delayMs, run);
  }

  /** Runs each event and all the promises that it settles, then `check`. */
  runUntil(endMs: number, check: () => void): Promise<void> {
    return new Promise((resolve, reject) => {
      const step = () => {
        try {
          check();
          let event;
          do event = this.events.pop();
          while (event && !event.run);
          if (event?.at > endMs) this.events.push(event);
          if (!event || event.at > endMs) return resolve();
          this.now = event.at;
          event.run();
          // A tick queued from a microtask comes after all other microtasks.
          void Promise.resolve().then(() => process.nextTick(step));
        } catch (error) {
          reject(error);
        }
      };
      step();
    });
  }
}

/** A machine's two clocks. */
export class Host {
  wallOffsetMs = 0;
  private monoOffsetMs: number;
  private suspended = { fromMs: 0, untilMs: 0 };

  constructor(
    readonly timeline: Timeline,
    readonly rate = 1,
  ) {
    this.monoOffsetMs = timeline.random() * 1e6;
  }

  readonly monoMs = () => {
    const { now } = this.timeline;
    const stillMs = Math.min(now, this.suspended.untilMs) - this.suspended.fromMs;
    return (now - stillMs) * this.rate + this.monoOffsetMs;
  };

  readonly wallMs = () => Math.floor(EPOCH_MS + this.timeline.now * this.rate + this.wallOffsetMs);

  /** The monotonic clock stands still. */
  suspend(durationMs: number) {
    const { now } = this.timeline;
    const monoMs = this.monoMs();
    this.suspended = { fromMs: now, untilMs: now + durationMs };
    this.monoOffsetMs = monoMs - now * this.rate;
  }
}

/** An event loop that can be paused or killed between any two callbacks. */
export class Process {
  isAlive = true;
  readonly clock;
  private pausedUntilMs = 0;
  private pauseAfter: { steps: number; durationMs: number } | undefined;
  private readonly input: (() => void)[] = [];
  private readonly timers: (() => void)[] = [];

  constructor(readonly host: Host) {
    this.clock = {
      monoMs: host.monoMs,
      wallMs: host.wallMs,
      hold: () => () => {},
      after: (delayMs, callback) => {
        const dueMs = host.monoMs() + delayMs;
        let isCancelled = false;
        let cancel;
        const fire = () => {
          if (isCancelled) return;
          if (host.monoMs() < dueMs) arm();
          else callback();
        };
        const arm = () => {
          const waitMs = Math.max(dueMs - host.monoMs(), 0) / host.rate + 0.01;
          cancel = host.timeline.after(waitMs, () => this.enqueue(this.timers, fire));
        };
        arm();
        return () => {
          isCancelled = true;
          cancel();
        };
      },
    };
  }

  /** True until it has also caught up on what fell due meanwhile. */
  get isPaused() {
    return (
      this.host.timeline.now < this.pausedUntilMs || this.input.length + this.timers.length > 0
    );
  }

  deliver(callback: () => void) {
    this.enqueue(this.input, callback);
  }

  pause(durationMs: number, afterSteps = 0) {
    if (afterSteps > 0) return void (this.pauseAfter = { steps: afterSteps, durationMs });
    const { timeline } = this.host;
    this.pausedUntilMs = Math.max(this.pausedUntilMs, timeline.now + durationMs);
    timeline.at(this.pausedUntilMs, this.catchUp);
  }

  private enqueue(queue: (() => void)[], callback: () => void) {
    if (!this.isAlive) return;
    if (this.isPaused) queue.push(callback);
    else this.execute(callback);
  }

  private execute(callback: () => void) {
    callback();
    if (this.pauseAfter && --this.pauseAfter.steps === 0) this.pause(this.pauseAfter.durationMs);
  }

  /** Input before timers, as `Clock.after` promises. */
  private readonly catchUp = () => {
    const { timeline } = this.host;
    if (!this.isAlive || timeline.now < this.pausedUntilMs) return;
    const callback = this.input.shift() ?? this.timers.shift();
    if (!callback) return;
    timeline.after(0, this.catchUp);
    this.execute(callback);
  };
}

/** An ordered, delayed stream, such as one direction of a socket. */
export class Pipe {
  private lastMs = 0;

  constructor(
    private readonly timeline: Timeline,
    private readonly arrivalMs: () => number,
  ) {}

  push(callback: () => void) {
    this.lastMs = Math.max(this.lastMs, this.arrivalMs());
    this.timeline.at(this.lastMs, callback);
  }
}

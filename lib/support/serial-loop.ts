import { type Cancel, type Clock, soon } from './clock';

/**
 * Milliseconds until the next step. 0 means at once. Undefined or Infinity means that the loop
 * sleeps until it is woken.
 */
export type NextStep = number | undefined;

const RETRY_MS = 1000;

/**
 * Runs one step at a time. A step looks at the present state and does what is missing, so events
 * only wake the loop, and none is lost or handled twice.
 */
export class SerialLoop {
  private state: 'asleep' | 'queued' | 'stepping' | 'stepping, and woken' = 'asleep';
  private isStopped = false;
  private cancelTimer: Cancel | undefined;
  private onAsleep: (() => void)[] | undefined;
  private onStep: ((step: Promise<NextStep> | undefined) => void)[] | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly step: () => Promise<NextStep>,
    private readonly onError: (error: unknown) => void,
    /** Says when a step that is due may begin. */
    private readonly enqueue: (begin: () => void) => void = soon,
  ) {}

  readonly wake = (): void => {
    if (this.state === 'stepping') this.state = 'stepping, and woken';
    if (this.state !== 'asleep' || this.isStopped) return;
    this.state = 'queued';
    this.cancelTimer?.();
    this.enqueue(this.begin);
  };

  /** Whether another step will follow the one under way. */
  get isWoken(): boolean {
    return this.state === 'stepping, and woken';
  }

  /** Resolves when no step is under way or due. */
  async idle(): Promise<void> {
    if (this.state === 'asleep') return;
    await new Promise<void>((resolve) => (this.onAsleep ??= []).push(resolve));
  }

  /** Wakes the loop. The promise settles like the first step that begins after this call. */
  stepped(): Promise<NextStep> {
    return new Promise((resolve) => {
      (this.onStep ??= []).push(resolve);
      if (this.isStopped) resolve(undefined);
      this.wake();
    });
  }

  /** The step under way finishes; no other follows. */
  stop(): void {
    this.isStopped = true;
    this.cancelTimer?.();
  }

  private readonly begin = (): void => {
    if (this.isStopped) return this.end(undefined);
    this.state = 'stepping';
    const step = this.step();
    for (const resolve of this.onStep?.splice(0) ?? []) resolve(step);
    step.then(
      (next) => this.end(next),
      (error: unknown) => {
        this.onError(error);
        this.end(RETRY_MS);
      },
    );
  };

  private end(next: NextStep): void {
    const isDue = this.state === 'stepping, and woken' || next === 0;
    this.state = 'asleep';
    if (!this.isStopped) {
      if (isDue) return this.wake();
      if (next !== undefined && next < Infinity) {
        this.cancelTimer = this.clock.after(next, this.wake);
      }
    }
    for (const resolve of this.onStep?.splice(0) ?? []) resolve(undefined);
    for (const resolve of this.onAsleep?.splice(0) ?? []) resolve();
  }
}

import type { Cancel, Clock } from './clock';

/** Milliseconds until the next step: 0 for at once, undefined for when woken. */
export type NextStep = number | undefined;

const RETRY_MS = 1000;

/**
 * Runs one step at a time. A step looks at the present state and does what is missing, so events
 * only wake the loop, and none is lost or handled twice.
 */
export class SerialLoop {
  private running: Promise<void> | undefined;
  private woken = false;
  private stopped = false;
  private cancelTimer: Cancel | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly step: () => Promise<NextStep>,
    private readonly onError: (error: unknown) => void,
  ) {}

  readonly wake = (): void => {
    if (this.stopped) return;
    this.woken = true;
    this.running ??= Promise.resolve().then(() => this.run());
  };

  /** Resolves when no step is under way or due. */
  async idle(): Promise<void> {
    await this.running;
  }

  /** The step under way finishes; no other follows. */
  stop(): void {
    this.stopped = true;
    this.cancelTimer?.();
  }

  private async run(): Promise<void> {
    this.cancelTimer?.();
    let next: NextStep;
    while ((this.woken || next === 0) && !this.stopped) {
      this.woken = false;
      try {
        next = await this.step();
      } catch (error) {
        this.onError(error);
        next = RETRY_MS;
      }
    }
    this.running = undefined;
    if (next !== undefined && !this.stopped) this.cancelTimer = this.clock.after(next, this.wake);
  }
}

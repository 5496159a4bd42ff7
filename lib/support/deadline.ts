import type { Cancel, Clock, Instant } from './clock';

/**
 * A right that lasts until a moment which the keeper keeps moving. `holds` is exact; `onLapse`
 * comes only after waiting extensions have been read, so a blocked loop raises no false alarm.
 */
export class Deadline {
  private until: Instant | undefined;
  private cancel: Cancel | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly onLapse: () => void,
  ) {}

  /** Both clocks must agree: one stands still during a suspend, the other can be set back. */
  get holds(): boolean {
    const { until, clock } = this;
    return until !== undefined && clock.monoMs() < until.monoMs && clock.wallMs() < until.wallMs;
  }

  extend(until: Instant): void {
    this.cancel?.();
    this.until = until;
    this.cancel = this.clock.after(until.monoMs - this.clock.monoMs(), () => {
      this.until = undefined;
      this.onLapse();
    });
  }

  clear(): void {
    this.cancel?.();
    this.until = undefined;
  }
}

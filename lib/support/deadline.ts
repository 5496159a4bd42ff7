import { type Cancel, type Clock, type Instant, plus } from './clock';

/**
 * The end of a right, such as a lease, which the keeper keeps extending. When the last known
 * deadline has passed, `newest` is asked for a later deadline, so a blocked event loop raises no
 * false alarm.
 */
export class Deadline {
  private until: Instant | undefined;
  private cancel: Cancel | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly newest: () => Instant | undefined,
    private readonly onLapse: () => void,
  ) {}

  get holds(): boolean {
    return this.until !== undefined && (this.isAhead(this.until) || this.catchUp());
  }

  holdsFor(ms: number): boolean {
    return this.holds && this.isAhead(plus(this.until!, -ms));
  }

  extend(until: Instant): void {
    this.cancel?.();
    this.until = until;
    this.cancel = this.clock.after(until.monoMs - this.clock.monoMs(), () => {
      if (this.catchUp()) return;
      this.until = undefined;
      this.onLapse();
    });
  }

  clear(): void {
    this.cancel?.();
    this.until = undefined;
  }

  /**
   * Both clocks must agree, since the monotonic clock stands still during a suspend, and the wall
   * clock can be set back.
   */
  private isAhead({ monoMs, wallMs }: Instant): boolean {
    return this.clock.monoMs() < monoMs && this.clock.wallMs() < wallMs;
  }

  private catchUp(): boolean {
    const newest = this.newest();
    if (!newest || !this.isAhead(newest)) return false;
    this.extend(newest);
    return true;
  }
}

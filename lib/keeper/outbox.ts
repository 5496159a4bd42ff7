import type { Cancel } from '../support/clock';

const MAX_BATCH = 48;

/**
 * Gathers messages into batches, since each write to the channel costs both processes more than an
 * extra message in a write does.
 */
export class Outbox<T> {
  private batch: T[] = [];
  private cancelFlush: Cancel | undefined;

  constructor(
    private readonly write: (batch: T[]) => void,
    private readonly later: (flush: () => void) => Cancel | void,
  ) {}

  /**
   * A message that may not wait is sent at once, with all the messages that were posted earlier.
   */
  post(message: T, mayWait: boolean): void {
    if (this.batch.push(message) >= MAX_BATCH || !mayWait) this.flush();
    else if (this.batch.length === 1) this.cancelFlush = this.later(this.flush) ?? undefined;
  }

  private readonly flush = (): void => {
    const { batch } = this;
    this.cancelFlush?.();
    this.batch = [];
    if (batch.length > 0) this.write(batch);
  };
}

/** What the holder of a lock is given. */
export interface HeldLock {
  /**
   * Aborted before the lock can pass to another replica, and when the caller's own signal is
   * aborted.
   */
  readonly signal: AbortSignal;
  /** Larger than the token of any earlier holder of this lock. */
  readonly fencingToken: number;
}

export interface LockOptions {
  /** How long to wait. With 0, the lock is taken only if it is free. Default: without limit. */
  waitMs?: number;
  signal?: AbortSignal;
}

/**
 * A lock was not taken within `waitMs`.
 *
 * @example
 * if (error instanceof LockTimeoutError && error.reason === 'busy') throw new ConflictException();
 */
export class LockTimeoutError extends Error {
  override readonly name = 'LockTimeoutError';

  constructor(
    message: string,
    /** Another caller had the lock, or ZooKeeper could not be reached. */
    readonly reason: 'busy' | 'unavailable' = 'busy',
  ) {
    super(message);
  }
}

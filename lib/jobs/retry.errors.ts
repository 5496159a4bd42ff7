import { isDate } from 'node:util/types';
import { InvalidRequestError } from '../support/call-errors';
import { show } from '../support/validation';
import { MAX_WAIT_MS } from './job';

/**
 * Thrown by a handler, it fails the tick with no further attempt.
 *
 * @example
 * if (account.isClosed) throw new NonRetryableError('The account is closed.', { cause });
 */
export class NonRetryableError extends Error {
  override readonly name: string = 'NonRetryableError';
}

/**
 * Thrown by a handler, it ends the attempt as `postponed`, which is no failure and uses up no retry.
 * The wait outlasts deploys, and holds no slot.
 *
 * @example
 * if (response.status === 429) throw new RetryAfterError(600_000);
 */
export class RetryAfterError extends Error {
  override readonly name: string = 'RetryAfterError';
  readonly delayMs: number;

  /** `after` is a wait in milliseconds, or the time of the next attempt: 366 days at most. */
  constructor(after: number | Date, options?: ErrorOptions) {
    const delayMs = isDate(after) ? after.getTime() - Date.now() : after;
    if (typeof delayMs !== 'number' || !(delayMs <= MAX_WAIT_MS)) {
      throw new InvalidRequestError(
        'after',
        `RetryAfterError: ${show(after)} is not a Date or a number of milliseconds within 366 days.`,
      );
    }
    const waitMs = Math.max(Math.ceil(delayMs), 0);
    super(`it has asked to wait for ${waitMs} ms`, options);
    this.delayMs = waitMs;
  }
}

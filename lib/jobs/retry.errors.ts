import { isDate } from 'node:util/types';
import { InvalidRequestError } from '../support/call-errors';
import { causesOf, propertyOf } from '../support/errors';
import { show } from '../support/validation';
import { MAX_WAIT_MS } from './limits';

/** Marks both errors. Unlike `instanceof`, it is the same in each copy of this package. */
const KIND = Symbol.for('nestjs-zk-leader.retry');

/** What a handler asks of its next attempt: that there is none, or that it comes after a wait. */
export type RetryWish = 'never' | { readonly delayMs: number };

/** The wish of what was thrown, or else of the nearest of its causes that has one. */
export function retryWishOf(thrown: unknown): RetryWish | undefined {
  for (const error of causesOf(thrown)) {
    // A copy of an earlier release has no mark.
    const kind = propertyOf(error, KIND) ?? propertyOf(error, 'name');
    const delayMs = propertyOf(error, 'delayMs');
    if (kind === 'NonRetryableError') return 'never';
    if (kind === 'RetryAfterError' && typeof delayMs === 'number' && delayMs <= MAX_WAIT_MS) {
      return { delayMs };
    }
  }
  return undefined;
}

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

Object.defineProperty(NonRetryableError.prototype, KIND, { value: 'NonRetryableError' });
Object.defineProperty(RetryAfterError.prototype, KIND, { value: 'RetryAfterError' });

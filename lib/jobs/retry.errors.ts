import { isDate } from 'node:util/types';
import { InvalidRequestError } from '../support/call-errors';
import { causesOf, propertyOf } from '../support/errors';
import { show } from '../support/validation';
import { MAX_WAIT_MS } from './limits';

/** Marks both error classes. Unlike `instanceof`, the mark works across copies of this package. */
const KIND = Symbol.for('nestjs-zk-leader.retry');

/** What a handler asks for by throwing: no further attempt, or a further attempt after a wait. */
export type RetryWish = 'never' | { readonly delayMs: number };

/** The wish of the thrown error, or else of the nearest of its causes that has a wish. */
export function retryWishOf(thrown: unknown): RetryWish | undefined {
  for (const error of causesOf(thrown)) {
    // An error from an earlier release of this package has no mark, so its name is used.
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
 * A handler throws this error to fail the tick with no further attempt.
 *
 * @example
 * if (account.isClosed) throw new NonRetryableError('The account is closed.', { cause });
 */
export class NonRetryableError extends Error {
  override readonly name: string = 'NonRetryableError';
}

/**
 * A handler throws this error to end the attempt as `postponed`, which is no failure and uses up no
 * retry. The wait outlasts deploys, and holds no slot.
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

/**
 * The errors that the services raise. A message may be shown to a tenant, so it names no other job,
 * no host and no path.
 */
import { listed, quoted } from './text';

/**
 * The arguments are wrong, or an `at` is too old. It suits a 400.
 *
 * @example
 * if (error instanceof InvalidRequestError) throw new BadRequestException({ [error.field]: error.message });
 */
export class InvalidRequestError extends Error {
  override readonly name = 'InvalidRequestError';

  constructor(
    /** The argument or the option, such as `name` or `cron`. */
    readonly field: string,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/**
 * There is no such job, task or handler. It suits a 404.
 *
 * @example
 * if (error instanceof UnknownJobError) throw new NotFoundException(error.message);
 */
export class UnknownJobError extends Error {
  override readonly name = 'UnknownJobError';

  constructor(
    readonly job: string,
    message = `There is no job ${quoted(job)}.`,
  ) {
    super(message);
  }
}

/**
 * A stated limit is reached. It suits a 429.
 *
 * @example
 * if (error instanceof LimitError) throw new HttpException(error.message, 429);
 */
export class LimitError extends Error {
  override readonly name = 'LimitError';
}

/**
 * ZooKeeper cannot serve the call, or the app is shutting down. It suits a 503.
 *
 * @example
 * if (error instanceof UnavailableError) throw new ServiceUnavailableException(error.message);
 */
export class UnavailableError extends Error {
  override readonly name = 'UnavailableError';
  /** Whether the call may have taken effect, or may yet. */
  readonly mayHaveHappened: boolean;

  constructor(message: string, options: ErrorOptions & { mayHaveHappened?: boolean } = {}) {
    super(message, options);
    this.mayHaveHappened = options.mayHaveHappened ?? false;
  }
}

/**
 * This error lists the known jobs. It is only for operators and tests, since those jobs may belong
 * to other tenants.
 */
export function unknownAmong(job: string, known: string[]): UnknownJobError {
  return new UnknownJobError(job, `There is no job ${quoted(job)}. Known jobs: ${listed(known)}.`);
}

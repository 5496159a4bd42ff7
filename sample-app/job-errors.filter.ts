import { type ArgumentsHost, Catch, HttpException } from '@nestjs/common';
import { BaseExceptionFilter } from '@nestjs/core';
import {
  InvalidRequestError,
  LimitError,
  UnavailableError,
  UnknownJobError,
} from 'nestjs-zk-leader';

const STATUSES = [
  [InvalidRequestError, 400],
  [UnknownJobError, 404],
  [LimitError, 429],
  [UnavailableError, 503],
] as const;

/** Their messages are fit for a tenant. */
@Catch(...STATUSES.map(([type]) => type))
export class JobErrorsFilter extends BaseExceptionFilter {
  override catch(error: Error, host: ArgumentsHost): void {
    const [, status] = STATUSES.find(([type]) => error instanceof type)!;
    super.catch(new HttpException(error.message, status), host);
  }
}

import {
  type CallHandler,
  type ExecutionContext,
  type NestInterceptor,
  ServiceUnavailableException,
} from '@nestjs/common';
import { catchError, Observable } from 'rxjs';
import { type Activity, begin, inside } from './activity';
import { NotMasterError } from './not-master.error';

const RETRY_AFTER_SECONDS = '1';

/**
 * Answers 503 for a gated route on a standby. It only marks the request: the gate decides at the
 * call, since the term may end while the pipes run.
 */
export class RouteInterceptor implements NestInterceptor {
  constructor(private readonly key: string | symbol) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType() !== 'http') return next.handle();
    const handled = new Observable<unknown>((subscriber) => {
      const activity: Activity = { kind: 'route', key: this.key };
      subscriber.add(begin(activity));
      return inside(activity, () => next.handle().subscribe(subscriber));
    });
    return handled.pipe(
      catchError((error: unknown) => {
        if (!(error instanceof NotMasterError)) throw error;
        // Express and Fastify both have this method.
        const response = context.switchToHttp().getResponse<{ header(...pair: string[]): void }>();
        response.header('Retry-After', RETRY_AFTER_SECONDS);
        throw new ServiceUnavailableException('This replica is not the master. Try again.');
      }),
    );
  }
}

import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { catchError, Observable } from 'rxjs';
import { type Activity, begin, inside } from './activity';
import { NotMasterError } from './not-master.error';
import { refusalFor } from './refusals';

/**
 * Refuses a request or a message for a gated method on a standby, whatever its transport. It only
 * marks the request: the gate decides at the call, since the term may end while the pipes run.
 */
export class RouteInterceptor implements NestInterceptor {
  constructor(private readonly key: string | symbol) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const handled = new Observable<unknown>((subscriber) => {
      const isHttp = context.getType() === 'http';
      const activity: Activity = { kind: 'route', key: this.key, isHttp };
      subscriber.add(begin(activity));
      return inside(activity, () => next.handle().subscribe(subscriber));
    });
    return handled.pipe(
      catchError((error: unknown) => {
        throw error instanceof NotMasterError ? refusalFor(context, error) : error;
      }),
    );
  }
}

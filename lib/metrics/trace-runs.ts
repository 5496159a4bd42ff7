import { type Span, SpanStatusCode, type Tracer } from '@opentelemetry/api';
import type { RunInterceptor } from '../jobs/context';
import { retryWishOf } from '../jobs/retry.errors';
import { errorText } from '../support/errors';
import { printable, shortened } from '../support/text';
import { ofJob } from './attributes';

const MAX_MESSAGE_LENGTH = 1000;

/** Makes each run a trace, whose span is active in the handler. */
export function traceRuns(tracer: Tracer, group: string): RunInterceptor {
  return ({ job, scheduledAt, attempt, fencingToken, shard }, next, claim) => {
    const attributes = {
      ...ofJob(group, job),
      'zk_leader.scheduled_at': scheduledAt.toISOString(),
      'zk_leader.attempt': attempt,
      'zk_leader.fencing_token': fencingToken,
      ...(shard && { 'zk_leader.shard.index': shard.index, 'zk_leader.shard.count': shard.count }),
    };
    return tracer.startActiveSpan(printable(job), { root: true, attributes }, async (span) => {
      try {
        const result = await next();
        const abort = claim.cutShortBy();
        if (abort) fail(span, abort);
        return result;
      } catch (error) {
        if (typeof retryWishOf(error) !== 'object') fail(span, error);
        throw error;
      } finally {
        span.end();
      }
    });
  };
}

function fail(span: Span, error: unknown): void {
  const message = printable(shortened(errorText(error), MAX_MESSAGE_LENGTH));
  span.recordException(error instanceof Error ? error : message);
  span.setStatus({ code: SpanStatusCode.ERROR, message });
}

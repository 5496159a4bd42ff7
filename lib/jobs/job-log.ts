import type { Log } from '../support/log';
import { printable, quoted } from '../support/text';
import type { JobEvent } from './job.types';

/** A tick that was lost or went wrong is worth a line. The rest is for debugging. */
export function logEvent(log: Log, event: JobEvent, thrown?: unknown): void {
  if (event.type === 'started' || event.outcome === 'succeeded') return;
  const { job, shard, outcome, scheduledAt, lastScheduledAt = scheduledAt, attempt = 1 } = event;
  const part = shard ? `, shard ${shard.index} of ${shard.count}` : '';
  const ticks =
    lastScheduledAt > scheduledAt
      ? `the ticks from ${scheduledAt.toISOString()} to ${lastScheduledAt.toISOString()}`
      : `the tick of ${scheduledAt.toISOString()}${attempt > 1 ? `, attempt ${attempt}` : ''}`;
  const line = `Job ${quoted(job)}${part}, ${ticks}: ${outcome} (${printable(event.error ?? '')}).`;
  if (outcome === 'skipped') log.debug(line);
  else if (outcome === 'failed') log.error(line, framesOf(thrown));
  else log.warn(line);
}

/** Without the message, which is in the line already, and may hold anything. */
function framesOf(thrown: unknown): string | undefined {
  const stack: unknown = (thrown as Error | undefined)?.stack;
  if (typeof stack !== 'string') return undefined;
  const frames = stack.split('\n').filter((line) => /^\s+at /.test(line));
  return ['Error', ...frames.map(printable)].join('\n');
}

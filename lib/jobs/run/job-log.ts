import { logFailure } from '../../support/errors';
import type { Log } from '../../support/log';
import { printable, quoted } from '../../support/text';
import type { JobEvent } from '../job.types';

/**
 * Logs a tick that was lost or went wrong as a warning or an error. A tick that was skipped or
 * postponed is logged only for debugging.
 */
export function logEvent(log: Log, event: JobEvent): void {
  if (event.type === 'started' || (event.type === 'ended' && event.outcome === 'succeeded')) return;
  const { job, shard, scheduledAt, attempt = 1 } = event;
  const lastScheduledAt = (event.type === 'ended' && event.lastScheduledAt) || scheduledAt;
  const part = shard ? `, shard ${shard.index} of ${shard.count}` : '';
  const ticks =
    lastScheduledAt > scheduledAt
      ? `the ticks from ${scheduledAt.toISOString()} to ${lastScheduledAt.toISOString()}`
      : `the tick of ${scheduledAt.toISOString()}${attempt > 1 ? `, attempt ${attempt}` : ''}`;
  const verdict = event.type === 'stuck' ? 'stuck' : event.outcome;
  const line = `Job ${quoted(job)}${part}, ${ticks}: ${verdict} (${printable(event.error ?? '')}).`;
  if (event.type === 'stuck') {
    log.error(
      `${line} Its handler has not returned since the abort, and holds up the job. Have it heed its signal, or restart this replica.`,
    );
  } else if (event.outcome === 'failed' || 'thrown' in event) logFailure(log, line, event.thrown);
  else if (event.outcome === 'skipped' || event.outcome === 'postponed') log.debug(line);
  else log.warn(line);
}

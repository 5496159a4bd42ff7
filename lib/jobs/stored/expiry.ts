import type { Stat } from '../../zookeeper/protocol';
import { type JobRecord, waitingOf } from '../record/records';

const MINUTE_MS = 60_000;
const DAY_MS = 1440 * MINUTE_MS;

/**
 * How long a stored schedule that has nothing left to do is kept. Until then its history can be
 * read, and repeating the call that stored it runs nothing. Undefined while it has work.
 */
export function keptForMs(record: JobRecord | undefined): number | undefined {
  // A record that was removed stays a while, since versions would start again in a new znode.
  if (!record || (record.removed && !record.claim)) return 10 * MINUTE_MS;
  const { schedule, through, claim, pending, history } = record;
  const isPast = typeof schedule.time === 'number' && through >= schedule.time;
  if (!isPast || claim || pending || waitingOf(record).length > 0) return undefined;
  return history[0]?.outcome === 'succeeded' ? DAY_MS : 7 * DAY_MS;
}

/** On the server's clock. */
export function expiresAtMs(record: JobRecord | undefined, { mtimeMs }: Stat): number {
  return mtimeMs + (keptForMs(record) ?? Infinity);
}

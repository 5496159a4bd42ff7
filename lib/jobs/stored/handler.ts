import { keyOf } from '../../group/placement';
import { DEFAULT_MISSED_WITHIN_MS, type Job, maxLatenessMs } from '../job';
import type { Schedule } from '../time/schedule';

/** What `@OnJob` declares: a job's options and its code, for any number of stored schedules. */
export interface Handler extends Omit<Job, 'schedule' | 'zoneIsPinned' | 'missedWithinMs'> {
  /** Undefined if the user has not set it, which lets a single tick run however late. */
  readonly missedWithinMs: number | undefined;
  readonly concurrency: number;
}

export function seedOf({ placement, shards }: Handler, schedule: string): string | undefined {
  return placement === 'spread' || shards ? keyOf(schedule, 'spread') : undefined;
}

function missedRuleOf(
  { missed, missedWithinMs }: Handler,
  isOneOff: boolean,
): Pick<Job, 'missed' | 'missedWithinMs'> {
  return {
    missed: isOneOff && missed === 'skip' ? 'latest' : missed,
    missedWithinMs: missedWithinMs ?? (isOneOff ? Infinity : DEFAULT_MISSED_WITHIN_MS),
  };
}

/** How late a tick of the handler's schedules may start, if it has not had to wait. */
export function latenessOf(handler: Handler, kind: 'recurring' | 'one-off'): number {
  return maxLatenessMs(missedRuleOf(handler, kind === 'one-off'));
}

/** The job of one of the handler's schedules. */
export function jobOf(handler: Handler, name: string, schedule: Schedule): Job {
  const { key, announcedAs, retries, timeoutMs, placement, shards, slots, backlog } = handler;
  const isOneOff = typeof schedule.source.time === 'number';
  const { missed, missedWithinMs } = missedRuleOf(handler, isOneOff);
  return {
    name,
    key,
    announcedAs,
    seed: seedOf(handler, name),
    schedule,
    zoneIsPinned: true,
    missed,
    missedWithinMs,
    formerLatenessMs: isOneOff ? latenessOf(handler, 'recurring') : undefined,
    retries,
    backoff: handler.backoff,
    timeoutMs,
    placement,
    shards,
    handler: handler.handler,
    slots,
    backlog,
    enabled: true,
  };
}

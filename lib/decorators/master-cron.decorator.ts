import { Cron, type CronOptions } from '@nestjs/schedule';
import type { JobOptions } from '../jobs/job.types';
import { gateMethod } from '../nest/gated-method';

/** A cron expression, or the time of a single tick. */
export type CronTime = Parameters<typeof Cron>[0];

export type MasterCronOptions = CronOptions & JobOptions;

/**
 * `@Cron` for a group: each tick starts once, on one replica, and the method is given a `JobRun`.
 *
 * @example
 * \@MasterCron('0 3 * * *', { timeZone: 'Europe/Berlin' })
 * async send({ scheduledAt, signal }: JobRun) {}
 */
export function MasterCron(cronTime: CronTime, options: MasterCronOptions = {}): MethodDecorator {
  return gateMethod('MasterCron', options, Cron(cronTime, options));
}

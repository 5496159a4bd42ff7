import type { JobOptions, RateLimitOptions } from '../jobs/job.types';
import { gateMethod } from '../nest/gated-method';
import { monitored } from '../nest/scheduler-internals';

export interface OnJobOptions extends Omit<JobOptions, 'name'> {
  /** How many of the handler's runs a replica has at once. Default: 10. */
  concurrency?: number;
  /**
   * Limits how often the handler's runs start in the whole group, and spaces the starts evenly.
   * Retries and triggers count too.
   *
   * @example
   * rateLimit: { max: 50, perMs: 1000 }
   */
  rateLimit?: RateLimitOptions;
}

/**
 * Makes the method the handler of the schedules that `JobsService.schedule` stores for it.
 *
 * @example
 * \@OnJob('report', { retries: 2 })
 * async report({ data, scheduledAt }: JobRun<{ tenantId: string }>) {}
 */
export function OnJob(handler: string, options: OnJobOptions = {}): MethodDecorator {
  return gateMethod('OnJob', options, monitored, { kind: 'handler', name: handler });
}

import type { JobOptions } from '../jobs/job.types';
import { gateMethod } from './gated-method';

/**
 * Skips the method on a standby: the call then gives `undefined`, or a promise of it. Together with
 * `@Cron`, in either order, it makes the method a job, and takes the job's options.
 *
 * @example
 * \@OnlyOnMaster()
 * \@Interval(30_000)
 * poll() {}
 */
export function OnlyOnMaster(options: JobOptions = {}): MethodDecorator {
  return gateMethod('OnlyOnMaster', { options });
}

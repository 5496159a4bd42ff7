import type { JobOptions } from '../jobs/job.types';
import { gateMethod } from '../nest/gated-method';
import { choice, parseOptions } from '../support/validation';

export interface OnlyOnMasterOptions extends JobOptions {
  /**
   * What happens to a call that may not run here, whoever makes the call. With `'throw'` it fails
   * with `NotMasterError`, and with `'skip'` it gives `undefined`.
   */
  onStandby?: 'throw' | 'skip';
}

const FIELDS = { onStandby: choice('throw', 'skip') };

/**
 * Runs the method only on the master. On a standby a plain call gives `undefined`, or a promise of
 * it, a route answers 503, and a message or a GraphQL call fails. Together with `@Cron`, in either
 * order, it makes the method a job, and takes the job's options.
 *
 * @example
 * \@OnlyOnMaster()
 * \@Interval(30_000)
 * poll() {}
 */
export function OnlyOnMaster({ onStandby, ...options }: OnlyOnMasterOptions = {}): MethodDecorator {
  const given = parseOptions('@OnlyOnMaster()', FIELDS, { onStandby });
  return gateMethod('OnlyOnMaster', { ...options, ...given });
}

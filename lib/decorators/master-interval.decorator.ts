import type { JobOptions } from '../jobs/job.types';
import { Interval } from '../jobs/time/parse-schedule';
import { gateMethod } from '../nest/gated-method';
import { monitored } from '../nest/scheduler-internals';

export interface MasterIntervalOptions extends JobOptions {
  disabled?: boolean;
}

/**
 * A job whose ticks are the multiples of `everyMs` since the Unix epoch, so that no deploy shifts
 * them. `everyMs` must be at least 1000.
 *
 * @example
 * \@MasterInterval(600_000)
 * async sync({ signal }: JobRun) {}
 */
export function MasterInterval(
  everyMs: number,
  options: MasterIntervalOptions = {},
): MethodDecorator {
  return gateMethod('MasterInterval', options, monitored, {
    kind: 'job',
    cronTime: new Interval(everyMs),
  });
}

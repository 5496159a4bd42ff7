/**
 * Monitors such as `@nestjs/observe` find scheduled methods at the point where Nest's scheduler
 * wraps them. The scheduler never gets the methods of our jobs, so each of those methods is passed
 * through the same wrapping here.
 */
import type { Declaration } from '../jobs/job';
import type { JobHandler, JobRun } from '../jobs/job.types';
import { resultOf } from '../support/results';
import { markScheduled, type WrapScheduled } from './scheduler-internals';

/**
 * Wraps the job's handler so that monitors see it. The wrapper keeps the handler's result or error.
 */
export function shownToMonitors(
  wrap: WrapScheduled,
  instance: object,
  { name, handler }: Declaration,
  kind: 'cron' | 'interval',
): JobHandler {
  // Nest's wrapper gives no result, and swallows errors.
  const results = new WeakMap<JobRun, Promise<unknown>>();
  const method = (run: JobRun): Promise<unknown> => {
    const result = resultOf(handler, run);
    results.set(run, result);
    return result;
  };
  const wrapped = wrap(markScheduled(method, kind, name), instance);
  return async (run) => {
    await wrapped(run);
    const result = results.get(run);
    if (!results.delete(run)) {
      throw new Error('A monitor of @nestjs/schedule did not call the method, so nothing ran.');
    }
    return result;
  };
}

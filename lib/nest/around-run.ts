import type { AroundRun } from '../zk-leader.options';
import { currentActivities, inside } from './activity';

/**
 * Calls `work` through the user's wrapper. Whatever the wrapper does, `work` is called once at most
 * and is waited for, and the result is a success only if `work` has succeeded.
 */
export function callAround(
  aroundRun: AroundRun | undefined,
  run: Parameters<AroundRun>[0],
  work: () => Promise<unknown>,
): Promise<unknown> {
  return aroundRun ? callThrough(aroundRun, run, work) : work();
}

async function callThrough(
  aroundRun: AroundRun,
  run: Parameters<AroundRun>[0],
  work: () => Promise<unknown>,
): Promise<unknown> {
  // The wrapper may call `next` from another async context, such as that of a pool.
  const [activity] = currentActivities();
  let result: Promise<unknown> | undefined;
  let isOver = false;
  const next = (): Promise<unknown> => {
    const isRefused = result !== undefined || isOver;
    const promise = isRefused
      ? Promise.reject(new Error('aroundRun may call next() once, before it returns.'))
      : (result = inside(activity!, work));
    promise.catch(() => {});
    return promise;
  };
  try {
    await aroundRun(run, next);
  } finally {
    isOver = true;
    await result?.catch(() => {});
  }
  if (!result) throw new Error('aroundRun returned without calling next(), so nothing ran.');
  return result;
}

import { AsyncLocalStorage } from 'node:async_hooks';
import { isPromise } from 'node:util/types';
import type { JobRun } from '../jobs/job.types';

/** Work that the library started or let through: a gated call, a `whileLeader` task or a run. */
export interface Activity {
  readonly parent?: Activity;
  readonly run?: JobRun;
  readonly onEnd?: () => void;
  /** The job's own method, which its run may enter once on any replica. */
  pass?: { readonly gate: object; readonly key: string | symbol };
  hasEnded?: boolean;
}

/** It holds no state of any app: each activity is reachable only from its own async calls. */
const storage = new AsyncLocalStorage<Activity>();
let liveCount = 0;

/** Calls `work` as the activity, which ends when the result settles. */
export function perform<T>(activity: Activity, work: () => T): T {
  const end = (): void => {
    activity.hasEnded = true;
    activity.onEnd?.();
    // Before Node 24, storage that is switched on slows every promise of the process.
    if (--liveCount === 0) storage.disable();
  };
  liveCount++;
  let isPending = false;
  try {
    const result = storage.run(activity, work);
    if (!isPromise(result)) return result;
    isPending = true;
    // A new promise, so that a rejection which the caller ignores is still reported as unhandled.
    return result.finally(end) as T;
  } finally {
    if (!isPending) end();
  }
}

/** The live activities that the caller is inside of, innermost first. */
export function currentActivities(): Activity[] {
  const activities: Activity[] = [];
  for (let activity = storage.getStore(); activity; activity = activity.parent) {
    if (!activity.hasEnded) activities.push(activity);
  }
  return activities;
}

/**
 * The run that the caller is part of, in a job's handler and in all the code that it calls.
 *
 * @example
 * \@OnlyOnMaster()
 * \@Cron('0 3 * * *')
 * async send() {
 *   await this.mailer.sendAll({ signal: currentJobRun()?.signal });
 * }
 */
export function currentJobRun(): JobRun | undefined {
  return currentActivities().find(({ run }) => run)?.run;
}

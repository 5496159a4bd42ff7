import { AsyncLocalStorage } from 'node:async_hooks';
import type { JobRun } from '../jobs/job.types';
import type { TaskRun } from '../tasks/task.types';

interface Scope {
  readonly parent?: Activity;
  readonly onEnd?: () => void;
  hasEnded?: boolean;
}

/** A gated call, or one start of a `whileLeader` task. */
export interface CallActivity extends Scope {
  readonly kind: 'call';
  readonly gate: object;
}

export interface RunActivity extends Scope {
  readonly kind: 'run';
  readonly gate: object;
  /** A run of a job, or one start of a singleton task. */
  readonly run: JobRun | TaskRun;
  /** Whether the run's gated calls pass even if this replica is not the master. */
  readonly mayPass: () => boolean;
  /** The key of the job's own method. It is cleared once the run has entered that method. */
  entry?: string | symbol;
  /** The first error with which the gate refused a call of this run. */
  refusal?: Error;
}

/** A request or a message on its way to a gated method. */
export interface RouteActivity extends Scope {
  readonly kind: 'route';
  readonly key: string | symbol;
  readonly isHttp: boolean;
}

export interface LockActivity extends Scope {
  readonly kind: 'lock';
  readonly gate: object;
  readonly name: string;
  readonly lock: object;
}

/** The work that a gated call is part of. It decides what becomes of the call on a standby. */
export type Activity = CallActivity | RunActivity | RouteActivity | LockActivity;

/**
 * All apps of the process can share this storage, since an activity is reachable only from its own
 * async calls.
 */
const storage = new AsyncLocalStorage<Activity>();
let liveCount = 0;

/** Begins the activity. Gives the function that ends the activity, which must be called once. */
export function begin(activity: Activity): () => void {
  liveCount++;
  return () => {
    activity.hasEnded = true;
    activity.onEnd?.();
    // Before Node 24, an enabled `AsyncLocalStorage` slows every promise of the process.
    if (--liveCount === 0) storage.disable();
  };
}

export function inside<T>(activity: Activity, work: () => T): T {
  return storage.run(activity, work);
}

/** Calls `work` as the activity, which ends when the result settles. */
export async function perform<T>(activity: Activity, work: () => Promise<T>): Promise<T> {
  const end = begin(activity);
  try {
    return await inside(activity, work);
  } finally {
    end();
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
  const run = currentActivities().find((activity) => activity.kind === 'run')?.run;
  return run && 'job' in run ? run : undefined;
}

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
  /** Or a start of a singleton task. */
  readonly run: JobRun | TaskRun;
  /** Whether its gated calls pass, wherever the master is. */
  readonly mayPass: () => boolean;
  /** The job's own method, until the run has entered it. */
  entry?: string | symbol;
  /** The first error that the gate gave it. */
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

/** What a gated call is part of, which decides what becomes of it on a standby. */
export type Activity = CallActivity | RunActivity | RouteActivity | LockActivity;

/** It holds no state of any app: each activity is reachable only from its own async calls. */
const storage = new AsyncLocalStorage<Activity>();
let liveCount = 0;

/** Gives the function that ends it, to be called once. */
export function begin(activity: Activity): () => void {
  liveCount++;
  return () => {
    activity.hasEnded = true;
    activity.onEnd?.();
    // Before Node 24, storage that is switched on slows every promise of the process.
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

import type { MemberContext } from '../claims/member-context';
import type { Lane } from '../link/pacer';
import type { Roster } from '../support/roster';
import type { NextStep, SerialLoop } from '../support/serial-loop';
import type { ZkClient } from '../zookeeper/client';
import type { JobEvent, JobRun } from './job.types';
import type { Overruns } from './run/overruns';
import type { JobClock, JobTime } from './time/job-time';

export interface HeldClaim {
  /** Whether the job is placed on the master: neither spread nor sharded. */
  readonly isForMaster: boolean;
  /** Whether the claim is certain to be the run's right now. */
  isHeld(): boolean;
  /** The abort, if any, by which a handler that returns now has not succeeded. It does not read the run's signal. */
  cutShortBy(): Error | undefined;
}

/** Wraps the call of every handler. */
export type RunInterceptor = (
  run: JobRun,
  next: () => Promise<unknown>,
  claim: HeldClaim,
) => Promise<unknown>;

export interface RunHandle {
  readonly job: { readonly name: string };
  reload(): void;
  disown(): boolean;
}

/** What the drivers of all jobs share. */
export interface JobContext extends MemberContext {
  /** The app's own connection. */
  readonly client: ZkClient;
  /** The same, but through the keeper while that connection is cut off. */
  readonly runClient: ZkClient;
  readonly hostTime: JobTime;
  readonly time: JobClock;
  readonly interceptors: RunInterceptor[];
  readonly overruns: Overruns;
  /** Every attempt on this replica, also of a job that has been removed here. */
  readonly liveRuns: Roster<RunHandle>;
  /** A loop whose steps wait for their turn in that lane. */
  loopOf(step: () => Promise<NextStep>, laneOf?: () => Lane): SerialLoop;
  emit(event: JobEvent): void;
  /** A record has been added to the group. */
  recordAdded(): void;
}

import type { MemberContext } from '../claims/member-context';
import type { Lane } from '../link/pacer';
import type { Roster } from '../support/roster';
import type { NextStep, SerialLoop } from '../support/serial-loop';
import type { ZkClient } from '../zookeeper/client';
import type { JobEvent, JobRun } from './job.types';
import type { Overruns } from './run/overruns';
import type { HostJobClock, JobClock } from './time/job-time';

export interface HeldClaim {
  /** Whether the job is placed on the master: neither spread nor sharded. */
  readonly isForMaster: boolean;
  /** Whether the run is certain to hold its claim right now. */
  isHeld(): boolean;
  /**
   * The abort, if any, that keeps the run from counting as a success if the handler returns now.
   * Calling this does not count as reading the run's `signal`.
   */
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
  /** The app's own connection too, but it goes through the keeper while `client` is cut off. */
  readonly runClient: ZkClient;
  readonly hostTime: HostJobClock;
  readonly time: JobClock;
  readonly interceptors: RunInterceptor[];
  readonly overruns: Overruns;
  /** Every attempt under way on this replica, even if its job has been removed here. */
  readonly liveRuns: Roster<RunHandle>;
  /** Makes a loop whose steps wait for their turn in the pacer's lane that `laneOf` names. */
  loopOf(step: () => Promise<NextStep>, laneOf?: () => Lane): SerialLoop;
  emit(event: JobEvent): void;
  /** Call when a record has been added to the group. */
  recordAdded(): void;
}

import type { MemberContext } from '../claims/member-context';
import type { Roster } from '../support/roster';
import type { NextStep, SerialLoop } from '../support/serial-loop';
import type { ZkClient } from '../zookeeper/client';
import type { JobEvent, JobRun } from './job.types';
import type { Agenda } from './time/agenda';
import type { JobTime, TimeOf, WaitOf } from './time/job-time';

export interface RunClaim {
  /** Whether the job is placed on the master: neither spread nor sharded. */
  readonly isForMaster: boolean;
  /** Whether the claim is certain to be the run's right now. */
  isHeld(): boolean;
}

/** Wraps the call of every handler. */
export type RunInterceptor = (
  run: JobRun,
  next: () => Promise<unknown>,
  claim: RunClaim,
) => Promise<unknown>;

export interface RunHandle {
  readonly job: { readonly name: string };
  reload(): void;
  disown(): boolean;
}

/** What the loops of all jobs share. */
export interface JobContext extends MemberContext {
  /** That of `records`. */
  readonly client: ZkClient;
  /** Likewise. */
  readonly runClient: ZkClient;
  readonly time: JobTime;
  readonly timeOf: TimeOf;
  readonly waitOf: WaitOf;
  readonly agenda: Agenda;
  readonly interceptors: RunInterceptor[];
  /** Every attempt on this replica, also of a job that has been removed here. */
  readonly liveRuns: Roster<RunHandle>;
  /** A loop on the agenda, whose steps wait for their turn. */
  loopOf(step: () => Promise<NextStep>, owner?: { readonly isUrgent: boolean }): SerialLoop;
  emit(event: JobEvent): void;
  /** A record has been added to the group. */
  recordAdded(): void;
}

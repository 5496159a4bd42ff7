import type { Layout } from '../election/layout';
import type { Leadership } from '../keeper/leadership';
import type { KeeperLink } from '../keeper/link';
import type { Clock } from '../support/clock';
import type { Log } from '../support/log';
import type { JobTime } from './job-time';
import type { JobEvent, JobRun } from './job.types';
import type { LiveRuns } from './live-runs';
import type { PlacementView } from './placement-view';

export interface RunClaim {
  /** Whether the job is placed on the master: neither spread nor sharded. */
  readonly isForMaster: boolean;
  /** Whether the lock is certain to be the run's right now. */
  isHeld(): boolean;
}

/** Wraps the call of every handler. */
export type RunInterceptor = (
  run: JobRun,
  next: () => Promise<unknown>,
  claim: RunClaim,
) => Promise<unknown>;

/** What the loops of all jobs share. */
export interface JobContext {
  readonly link: KeeperLink;
  readonly leadership: Leadership;
  readonly clock: Clock;
  readonly time: JobTime;
  readonly layout: Layout;
  readonly log: Log;
  readonly memberId: string;
  readonly leaseMs: number;
  readonly runs: LiveRuns;
  readonly view: PlacementView;
  readonly interceptors: RunInterceptor[];
  /** Aborted once the keeper is closed, when no write can succeed any more. */
  readonly closed: AbortSignal;
  /** False before the app has bootstrapped, while it has left the group, and during shutdown. */
  isWorking(): boolean;
  /** Has `view` read every member, from now on. */
  demandAllMembers(): void;
  emit(event: JobEvent): void;
  readonly onError: (error: unknown) => void;
}

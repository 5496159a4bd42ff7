/** What the server tells the page. Types only: both sides import it. */
import type { Membership } from '../status/group-status';
import type { JobState } from '../jobs/job.types';
import type { JobReport } from '../status/job-report';
import type { LockReport } from '../status/lock-report';
import type { TaskReport } from '../status/task-report';

export interface Overview {
  readonly group: string;
  /** The id of the replica that sends it. */
  readonly servedBy: string;
  readonly actions: boolean;
  /** Absent until the group has been read once. */
  readonly membership?: Membership;
  readonly tasks?: TaskReport[];
  readonly locks?: LockReport[];
  readonly readAt?: Date;
  readonly stale?: string;
}

/** What a page asks to be shown of the jobs. */
export interface View {
  readonly search: string;
  readonly filter?: JobState;
  /** From 0. */
  readonly page: number;
  /** Jobs that are open, and so stay whatever their state. */
  readonly kept: string[];
}

export interface Paging {
  /** Of the jobs on this page, in order. */
  readonly names: string[];
  readonly page: number;
  readonly lastPage: number;
  /** The place of its first job among the `matching` ones. */
  readonly first: number;
  readonly matching: number;
  /** Of the whole group. */
  readonly total: number;
  /** Of the jobs that the search finds. */
  readonly counts: Partial<Record<JobState, number>>;
}

export interface Update {
  readonly overview: Overview;
  readonly paging: Paging;
  /** The page's jobs that differ from the last update of this stream: all of them in its first. */
  readonly changed: JobReport[];
}

export type Action =
  /** `tick` is a past one to run again, in epoch milliseconds. */
  | { readonly type: 'trigger'; readonly job: string; readonly tick?: number }
  | { readonly type: 'pause' | 'resume' | 'cancel' | 'unschedule'; readonly job: string }
  | { readonly type: 'handover'; readonly term: number };

/** A value after its way through JSON. */
export type Sent<T> = T extends Date
  ? string
  : T extends object
    ? { [K in keyof T]: Sent<T[K]> }
    : T;

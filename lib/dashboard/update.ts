/** What the server tells the page. Types only: both sides import it. */
import type { JobState } from '../jobs/job.types';
import type { Membership } from '../status/group-status';
import type { HandlerReport } from '../status/handler-report';
import type { JobReport } from '../status/job-report';
import type { LockStatus } from '../status/lock-report';
import type { TaskReport } from '../status/task-report';

export interface Overview extends Partial<LockStatus> {
  readonly group: string;
  /** The id of the replica that sends it. */
  readonly servedBy: string;
  readonly actions: boolean;
  /** Absent until the group has been read once. */
  readonly membership?: Membership;
  /** What is in trouble, in words. */
  readonly summary?: string[];
  /** Of `handlerCount`, those in trouble before the others. */
  readonly handlers?: Omit<HandlerReport, 'worst'>[];
  readonly handlerCount?: number;
  readonly countedAt?: Date;
  readonly tasks?: TaskReport[];
  readonly readAt?: Date;
  readonly stale?: string;
}

/** What a page asks to be shown. Stored schedules are among it with a `handler` or a `search`. */
export interface View {
  readonly search: string;
  readonly handler?: string;
  readonly cause?: string;
  readonly filter?: JobState;
  /** From 0. */
  readonly page: number;
  /** Jobs that are open, and so are sent whether or not they match. */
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
  /** Of the jobs that the search finds. */
  readonly counts: Partial<Record<JobState, number>>;
}

export interface Update {
  readonly overview: Overview;
  /** Absent while the jobs are searched for the first time. */
  readonly paging?: Paging;
  /** Of the jobs that this stream has been asked for, those that differ from its last update. */
  readonly changed: JobReport[];
  /** And those that do not exist. */
  readonly gone: string[];
}

export type Action =
  | { readonly type: 'trigger' | 'pause' | 'resume' | 'unschedule'; readonly job: string }
  | { readonly type: 'cancel'; readonly job: string; readonly force?: boolean }
  /** In epoch milliseconds. */
  | { readonly type: 'rerun'; readonly job: string; readonly ticks: number[] }
  | { readonly type: 'pause handler' | 'resume handler'; readonly handler: string }
  | { readonly type: 'retry'; readonly handler: string; readonly cause?: string }
  | { readonly type: 'handover'; readonly term: number };

/** Ticks that did not run, and share an entry of a job's history. */
export interface Row {
  readonly job: string;
  readonly tick: number;
  readonly lastTick: number;
  readonly ticks?: number;
}

/** A value after its way through JSON. */
export type Sent<T> = T extends Date
  ? string
  : T extends object
    ? { [K in keyof T]: Sent<T[K]> }
    : T;

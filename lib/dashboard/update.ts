/** What the server tells the page. Types only: both sides import it. */
import type { ActionType, RequestOf } from '../actions';
import type { Question } from '../actions/action';
import type { JobState } from '../jobs/job.types';
import type { Membership } from '../status/group-status';
import type { HandlerReport } from '../status/handler-report';
import type { JobReport } from '../status/job-status';
import type { LockStatus } from '../status/lock-report';
import type { TaskReport } from '../status/task-report';
import type { Sentence } from '../status/troubles';

export interface Overview extends Partial<LockStatus> {
  readonly group: string;
  /** The id of the replica that sends the overview. */
  readonly servedBy: string;
  readonly actions: boolean;
  /** Absent until the group has been read once. */
  readonly membership?: Membership;
  /** What is in trouble, and what else should be known. */
  readonly summary?: Sentence[];
  readonly notes?: Sentence[];
  /**
   * The handlers, of which there are `handlerCount` in all. If there are too many to send, those
   * whose state is `ok` are left out first.
   */
  readonly handlers?: Omit<HandlerReport, 'worst'>[];
  readonly handlerCount?: number;
  readonly countedAt?: Date;
  readonly tasks?: TaskReport[];
  readonly readAt?: Date;
  readonly stale?: string;
}

/**
 * What a page asks to be shown. Stored schedules are included only if the view has a `handler` or a
 * `search`.
 */
export interface View {
  readonly search: string;
  readonly handler?: string;
  readonly cause?: string;
  readonly filter?: JobState;
  /** From 0. */
  readonly page: number;
  /** The names of the jobs that the user has expanded. They are sent whether or not they match. */
  readonly kept: string[];
}

export interface Paging {
  /** The names of the jobs on this page, in order. */
  readonly names: string[];
  readonly page: number;
  readonly lastPage: number;
  /** The index of this page's first job among the `matching` jobs. */
  readonly first: number;
  readonly matching: number;
  /** How many jobs the search finds, and how many of those each filter would show. */
  readonly found: number;
  readonly counts: Partial<Record<JobState, number>>;
}

export interface JobRow extends JobReport {
  readonly isRunnable: boolean;
  readonly isHandlerPaused: boolean;
  /** For each entry of the job's history, whether the entry has a tick that can be run again. */
  readonly canRunAgain: boolean[];
  /** While a sharded tick runs: how its shards stand, in words. */
  readonly parts?: string[];
}

export interface Update {
  readonly overview: Overview;
  /** Absent while the jobs are searched for the first time. */
  readonly paging?: Paging;
  /** The jobs that this stream follows, and that have changed since its last update. */
  readonly changed: JobRow[];
  /** The names of the jobs that this stream follows, and that do not exist. */
  readonly gone: string[];
}

type PageActionType = Exclude<ActionType, 'retry' | 'unscheduleMany'>;

export type PageAction = {
  [Type in PageActionType]: { readonly type: Type } & RequestOf<Type>;
}[PageActionType];

/**
 * The replica's answer. It has either an `action` to send back, with any `question` to ask first,
 * or a `text` that says what has been done.
 */
export interface Answer {
  readonly action?: PageAction;
  readonly question?: Question;
  readonly text?: string;
}

/** The type of a value after it has been sent as JSON, which turns each date into a string. */
export type Sent<T> = T extends Date
  ? string
  : T extends object
    ? { [K in keyof T]: Sent<T[K]> }
    : T;

import type { JobState } from '../../jobs/job.types.js';
import type { JobRow, Overview, PageAction, Paging, Sent } from '../update.js';
import type { Outage } from './connection.mjs';

export type Job = Sent<JobRow>;

/** All that the page shows is drawn from this. */
export interface PageState {
  overview?: Sent<Overview>;
  paging?: Paging;
  /** Set from a change of the list until the first update for the new list. */
  isAwaited?: boolean;
  /** The jobs that are drawn. */
  jobs: Job[];
  /** The names of the jobs that are expanded or named by a link, and that do not exist. */
  missing: string[];
  /**
   * Set while the list is held in place. It has the jobs as they were when the hold began, so that
   * each row keeps its shape.
   */
  held?: ReadonlyMap<string, Job>;
  outage?: Outage;
  search: string;
  handler?: string;
  cause?: string;
  filter?: JobState;
  page: number;
  expanded: ReadonlySet<string>;
}

/** What a button asks for. */
export type Intent =
  | PageAction
  | { readonly type: 'expand'; readonly job: string }
  | { readonly type: 'filter'; readonly state?: JobState }
  | {
      readonly type: 'list';
      readonly handler?: string;
      readonly state?: JobState;
      readonly cause?: string;
    }
  | { readonly type: 'page'; readonly page: number };

export function isStale({ outage, overview }: PageState): boolean {
  return outage !== undefined || overview?.stale !== undefined;
}

/**
 * The time on the replica's clock at its last reading. The browser's clock may be off, and the
 * times in a stale view should stand still.
 */
export function nowMsOf({ overview }: PageState): number {
  return overview?.readAt ? Date.parse(overview.readAt) : Date.now();
}

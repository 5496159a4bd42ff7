import type { JobState } from '../../jobs/job.types.js';
import type { JobReport } from '../../status/job-report.js';
import type { Action, Overview, Paging, Row, Sent } from '../update.js';
import type { Outage } from './connection.mjs';

export type Job = Sent<JobReport>;

/** All that the page shows is drawn from this. */
export interface PageState {
  overview?: Sent<Overview>;
  paging?: Paging;
  /** Those that are drawn. */
  jobs: Job[];
  /** While someone works down the list: its jobs as they were, whose shape it keeps. */
  held?: ReadonlyMap<string, Job>;
  outage?: Outage;
  search: string;
  handler?: string;
  cause?: string;
  filter?: JobState;
  page: number;
  expanded: ReadonlySet<string>;
}

/** What a button asks for. `count` is how many schedules it is about. */
export type Intent =
  | (Action & { readonly count?: number })
  | ({ readonly type: 'rerun row' } & Row)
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

/** The replica's clock at its last reading: the browser's may be off, and a stale view stands still. */
export function nowMsOf({ overview }: PageState): number {
  return overview?.readAt ? Date.parse(overview.readAt) : Date.now();
}

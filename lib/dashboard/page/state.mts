import type { JobReport, JobState } from '../../status/job-report.js';
import type { Action, Overview, Sent } from '../update.js';

export type Job = Sent<JobReport>;

/** All that the page shows is drawn from this. */
export interface PageState {
  overview?: Sent<Overview>;
  readonly jobs: Map<string, Job>;
  /** Whether the replica that serves the page has stopped answering. */
  isCutOff: boolean;
  search: string;
  filter?: JobState;
  page: number;
  readonly expanded: Set<string>;
}

/** What a button asks for. */
export type Intent =
  | Action
  | { readonly type: 'expand'; readonly job: string }
  | { readonly type: 'filter'; readonly state?: JobState }
  | { readonly type: 'page'; readonly page: number };

export function isStale({ isCutOff, overview }: PageState): boolean {
  return isCutOff || overview?.stale !== undefined;
}

/** The replica's clock at its last reading: the browser's may be off, and a stale view stands still. */
export function nowMsOf({ overview }: PageState): number {
  return overview?.readAt ? Date.parse(overview.readAt) : Date.now();
}

import { type GroupAccess, retryBriefly } from '../group/access';
import type { JobRecord } from '../jobs/state/record';
import { requireHandler } from '../work/look-up';
import type { TickChoice } from '../work/retry';
import { scanJobs } from './job-scan';
import { type Scope, ScopedTaker } from './job-selection';

class RetrySearch extends ScopedTaker {
  readonly jobs: string[] = [];
  ticks = 0;

  constructor(
    scope: Scope,
    private readonly choose: TickChoice,
  ) {
    super(scope);
  }

  offer(record: JobRecord): void {
    const { length } = this.choose(record);
    if (length > 0) this.jobs.push(record.name);
    this.ticks += length;
  }
}

/** The names of the jobs that have ticks to run again, and how many those are. */
export function findRetries(
  access: GroupAccess,
  scope: Scope,
  choose: TickChoice,
): Promise<Pick<RetrySearch, 'jobs' | 'ticks'>> {
  return retryBriefly(access, async () => {
    if (scope.handler !== undefined) await requireHandler(access, scope.handler);
    const search = new RetrySearch(scope, choose);
    await scanJobs(access, [search]);
    return search;
  });
}

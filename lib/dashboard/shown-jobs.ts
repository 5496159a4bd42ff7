import { readGroup } from '../group/group';
import type { GroupStatus } from '../status/group-status';
import type { JobReport } from '../status/job-report';
import { readReports } from '../status/one-job';
import { withParts } from '../status/shard-report';
import type { LocalGroup } from '../status/status.module';
import type { Searches } from './searches';
import type { Paging, View } from './update';

/** Of a page's present jobs and those that it showed before, which it may hold still. */
const MAX_FOLLOWED = 150;

export interface Shown {
  readonly paging?: Paging;
  readonly jobs: JobReport[];
  readonly gone: string[];
}

/** The jobs of one stream. */
export class ShownJobs {
  private followed: string[] = [];

  constructor(
    private readonly group: LocalGroup,
    private readonly searches: Searches,
    private readonly view: View,
  ) {}

  /** What the feed has of them, which takes no request. */
  recall(status: GroupStatus): Shown {
    const paging = this.searches.pagingOf(this.view, status);
    const wanted = new Set([...this.view.kept, ...(paging?.names ?? []), ...this.followed]);
    this.followed = [...wanted].slice(0, MAX_FOLLOWED);
    return { paging, jobs: status.jobs.filter(({ name }) => wanted.has(name)), gone: [] };
  }

  async read(status: GroupStatus): Promise<Shown> {
    const { access, feed } = this.group;
    const { paging, jobs: known } = this.recall(status);
    const unknown = this.followed.filter((name) => !known.some((job) => job.name === name));
    const stored =
      unknown.length === 0
        ? []
        : await readReports(access, await readGroup(feed.reader, access.layout), unknown);
    return {
      paging,
      jobs: await Promise.all([...known, ...stored].map((job) => withParts(access, job))),
      gone: unknown.filter((name) => !stored.some((job) => job.name === name)),
    };
  }
}

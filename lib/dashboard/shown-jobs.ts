import { historyOf } from '../jobs/state/packed-history';
import { ticksOfRow, undoneAmong } from '../jobs/state/reruns';
import type { GroupStatus } from '../status/group-status';
import { readVerdicts } from '../status/job-selection';
import { describeJobs, toJobReport } from '../status/job-status';
import { describeShards } from '../status/shard-report';
import type { LocalGroup } from '../status/status.module';
import type { Verdict } from '../status/verdict';
import type { Searches } from './searches';
import type { JobRow, Paging, View } from './update';

/**
 * How many jobs a stream follows. Those are the jobs that its page lists, and then the jobs that
 * the page listed earlier, whose rows it may still be holding in place.
 */
const MAX_FOLLOWED = 150;

export interface Shown {
  readonly paging?: Paging;
  readonly jobs: JobRow[];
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

  /** Gives only the jobs that are in `status` already, and so takes no request. */
  recall(status: GroupStatus): Shown {
    const { paging, known } = this.follow(status);
    return { paging, jobs: known.map((job) => rowOf(job, job.record.definition.data)), gone: [] };
  }

  async read(status: GroupStatus): Promise<Shown> {
    const { access, feed } = this.group;
    const { paging, known } = this.follow(status);
    const unknown = this.followed.filter((name) => !known.some((job) => job.name === name));
    const verdicts = [...known, ...(await readVerdicts(access, unknown, feed.reader))];
    const [rows, parts] = await Promise.all([
      describeJobs(access, verdicts, rowOf),
      Promise.all(verdicts.map((job) => describeShards(access, job))),
    ]);
    return {
      paging,
      jobs: rows.map((row, index) => ({ ...row, parts: parts[index] })),
      gone: unknown.filter((name) => !verdicts.some((job) => job.name === name)),
    };
  }

  private follow(status: GroupStatus): { paging?: Paging; known: Verdict[] } {
    const paging = this.searches.pagingOf(this.view, status);
    const wanted = new Set([...this.view.kept, ...(paging?.names ?? []), ...this.followed]);
    this.followed = [...wanted].slice(0, MAX_FOLLOWED);
    return { paging, known: status.jobs.filter(({ name }) => wanted.has(name)) };
  }
}

function rowOf(job: Verdict, data: string | undefined): JobRow {
  const { record, isRunnable } = job;
  const isHandlerPaused = job.handlerFacts.isPaused;
  const entries = historyOf(record);
  const singles = entries.filter(({ tick, lastTick = tick }) => lastTick === tick);
  const undone = undoneAmong(
    record,
    singles.map(({ tick }) => tick),
  );
  const canRunAgain = entries.map((entry) => {
    if (singles.includes(entry)) return undone.includes(entry.tick);
    return !entry.madeGood || undoneAmong(record, ticksOfRow(record, entry)).length > 0;
  });
  return { ...toJobReport(job, data), isRunnable, isHandlerPaused, canRunAgain };
}

/** Serves `get` and `list`. The lists that are asked for together share one scan. */
import { type GroupAccess, retryBriefly } from '../group/access';
import type { JobListOptions, JobStatus } from '../jobs/job.types';
import type { JobRecord } from '../jobs/state/record';
import { sleep } from '../support/clock';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { lookUp } from '../work/look-up';
import { nodeName } from '../zookeeper/node-name';
import { JobReader, listSegments, type ReadOptions } from './job-reader';
import { JobSelection } from './job-selection';
import { describeJobs, toJobStatus } from './job-status';

/**
 * While `list` calls keep coming, they are gathered until none has come for this long. The names of
 * the znodes are then listed again, so that the listing is newer than every call.
 */
const LULL_MS = 10;
const MAX_GATHER_MS = 200;

/** The jobs that the caller's own replica declares. ZooKeeper may have no records for them yet. */
export interface DeclaredJobs {
  readonly jobs: readonly { readonly name: string }[];
  firstRecord(name: string): JobRecord | undefined;
}

interface Call {
  readonly options: JobListOptions;
  readonly resolve: (jobs: JobStatus[]) => void;
  readonly reject: (error: unknown) => void;
}

interface Lane {
  readonly calls: Call[];
  readonly loop: SerialLoop;
}

export class JobLister {
  /**
   * A call with a prefix usually reads few records. So such calls have the second lane, where they
   * do not wait behind the calls that read everything.
   */
  private readonly lanes: readonly [Lane, Lane];

  constructor(
    private readonly access: GroupAccess,
    private readonly local: DeclaredJobs,
  ) {
    this.lanes = [this.newLane(), this.newLane()];
  }

  get(name: string): Promise<JobStatus | undefined> {
    const { access } = this;
    return retryBriefly(access, async () => {
      const selection = new JobSelection();
      const reader = new JobReader(access, [selection], this.optionsFor([{ name }]));
      const { unreadable } = await reader.readNamed([nodeName(name)]);
      // `lookUp` is called for its error: it throws if the record is damaged or in a newer format.
      if (unreadable.size > 0) await lookUp(access, name);
      return (await describeJobs(access, selection.jobs, toJobStatus))[0];
    });
  }

  list(options: JobListOptions): Promise<JobStatus[]> {
    const { calls, loop } = this.lanes[options.prefix ? 1 : 0];
    return new Promise((resolve, reject) => {
      calls.push({ options, resolve, reject });
      loop.wake();
    });
  }

  private newLane(): Lane {
    const calls: Call[] = [];
    const step = async (): Promise<NextStep> => {
      const served = calls.splice(0);
      if (served.length === 0) return undefined;
      await retryBriefly(this.access, () => this.serve(served, calls)).catch((error: unknown) => {
        for (const { reject } of [...served, ...calls.splice(0)]) reject(error);
      });
      return 0;
    };
    // The loop needs no error handler, since a step that fails rejects the calls that it serves.
    return { calls, loop: new SerialLoop(this.access.clock, step, () => {}) };
  }

  /**
   * Answers `calls` from one scan. Calls that arrive in `later` before the scan begins are moved to
   * `calls`, and are answered too.
   */
  private async serve(calls: Call[], later: Call[]): Promise<void> {
    const { access, local } = this;
    const { clock } = access;
    let segments = await listSegments(access);
    if (later.length > 0) {
      const untilMs = clock.monoMs() + MAX_GATHER_MS;
      while (later.length > 0 && clock.monoMs() < untilMs) {
        calls.push(...later.splice(0));
        await sleep(clock, LULL_MS);
      }
      segments = await listSegments(access);
    }
    const selections = calls.map(({ options }) => new JobSelection(options));
    await new JobReader(access, selections, this.optionsFor(local.jobs)).scan(segments);
    for (const [index, { resolve }] of calls.entries()) {
      resolve(await describeJobs(access, selections[index]!.jobs, toJobStatus));
    }
  }

  private optionsFor(jobs: DeclaredJobs['jobs']): ReadOptions {
    const entries = jobs.map(
      ({ name }) => [nodeName(name), () => this.local.firstRecord(name)] as const,
    );
    return { firstRecords: new Map(entries) };
  }
}

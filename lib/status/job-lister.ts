/** Serves `get` and `list`. The lists that are asked for together share one scan. */
import { type GroupAccess, retryBriefly } from '../group/access';
import { readGroup } from '../group/group';
import type { JobListOptions, JobStatus } from '../jobs/job.types';
import type { JobRecord } from '../jobs/record/records';
import { HandlerRecord } from '../jobs/stored/handler-record';
import { sleep } from '../support/clock';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { quoted } from '../support/text';
import { nodeName } from '../zookeeper/node-name';
import { readRecords } from '../zookeeper/read-records';
import { decode, newerFormat } from '../zookeeper/record';
import { JobScan, type Segments } from './job-scan';
import { JobDescriber } from './job-status';
import { readNamesakes, withData } from './namesakes';
import { shownWork } from './shown-work';

/** Calls that keep coming are gathered until a lull, and the names are then listed again. */
const LULL_MS = 10;
const MAX_GATHER_MS = 200;

/** The jobs that the caller's own replica declares, whose records may be yet to come. */
export interface LocalJobs {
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
  /** Calls with a prefix read few records as a rule, so they do not wait behind the others. */
  private readonly lanes: readonly [Lane, Lane];

  constructor(
    private readonly access: GroupAccess,
    private readonly local: LocalJobs,
  ) {
    this.lanes = [this.newLane(), this.newLane()];
  }

  get(name: string): Promise<JobStatus | undefined> {
    const { access } = this;
    const { client, layout, clock } = access;
    return retryBriefly(access, async () => {
      // Requests are served in order, so the records come after its sync.
      const [group, found] = await Promise.all([
        readGroup(client, layout),
        readNamesakes(access, nodeName(name), this.local.firstRecord(name)),
      ]);
      if (found.hasNewer) throw newerFormat(`Job ${quoted(name)}`);
      const {
        jobs: [record],
        conflicts,
      } = shownWork({ ...found, group, handlers: [] });
      if (!record) return undefined;
      const [handler, whole] = await Promise.all([
        record.handler === undefined
          ? undefined
          : client.get(`${layout.handlers}/${nodeName(record.handler)}`),
        withData(access, record),
      ]);
      const handlers = [decode(HandlerRecord, handler?.data).record ?? []].flat();
      return new JobDescriber({ group, handlers }, clock.wallMs()).status(whole, conflicts);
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
    // A step reports its errors to its callers.
    return { calls, loop: new SerialLoop(this.access.clock, step, () => {}) };
  }

  /** It takes up those in `later` that come early enough. */
  private async serve(calls: Call[], later: Call[]): Promise<void> {
    const { client, bulkClient, layout, clock } = this.access;
    let names = await this.listNames();
    if (later.length > 0) {
      const untilMs = clock.monoMs() + MAX_GATHER_MS;
      while (later.length > 0 && clock.monoMs() < untilMs) {
        calls.push(...later.splice(0));
        await sleep(clock, LULL_MS);
      }
      names = await this.listNames();
    }
    const [group, handlerZnodes] = await Promise.all([
      readGroup(client, layout),
      readRecords(bulkClient, layout.handlers, HandlerRecord),
    ]);
    const handlers = handlerZnodes.map(({ record }) => record);
    const { local } = this;
    const firsts = new Map(
      local.jobs.map(({ name }) => [nodeName(name), () => local.firstRecord(name)]),
    );
    const scan = new JobScan(
      this.access,
      { group, handlers },
      calls.map(({ options }) => options),
    );
    await scan.read(names, firsts);
    for (const [index, { resolve }] of calls.entries()) resolve(await scan.result(index));
  }

  private async listNames(): Promise<Segments> {
    const { client, layout } = this.access;
    const [, jobs = [], schedules = [], tasks = []] = await Promise.all([
      client.sync(layout.root),
      client.children(layout.jobs),
      client.children(layout.schedules),
      client.children(layout.tasks),
    ]);
    return { jobs, schedules, tasks };
  }
}

/** One pass over a group's records, in bounded memory, for any number of takers. */
import type { GroupAccess } from '../group/access';
import { type GroupReader, readGroup } from '../group/group';
import type { JobStatus } from '../jobs/job.types';
import type { JobRecord } from '../jobs/state/record';
import { JOB_CODEC, skim, type Skimmed } from '../jobs/store/codec';
import { HandlerRecord } from '../jobs/store/handler-record';
import { mapInSlices } from '../support/clock';
import { readInSlices, readRecords } from '../zookeeper/read-records';
import { decode } from '../zookeeper/record';
import type { JobReport, Verdict } from './job-report';
import { JobDescriber } from './job-status';
import { readNamesakes, withData } from './namesakes';
import { shownWork } from './shown-work';
import type { WorkSnapshot } from './snapshot';

const DATA_AT_ONCE = 500;
const NAMES_IN_A_TURN = 5000;

/** The names of the znodes in each folder. */
export type Segments = Record<'jobs' | 'schedules' | 'tasks', string[]>;
/** By segment, the record of each job that this replica declares, for while ZooKeeper has none. */
export type FirstRecords = ReadonlyMap<string, () => JobRecord | undefined>;
type Surroundings = Pick<WorkSnapshot, 'group' | 'handlers'>;

export type Named = Pick<Skimmed, 'name' | 'handler'>;

/** Keeps what it needs of the records that go by. */
export interface Taker {
  readonly wantsDeclared: boolean;
  /** Whether the znode of that name can hold a job that it wants. */
  mayWant(segment: string): boolean;
  /** All that can be told from the job's name and handler. */
  fits(job: Named): boolean;
  /** For a record that fits. */
  offer(record: JobRecord, verdictOf: () => Verdict): void;
}

/** `reader` may be a cache. The stored schedules are never read through it. */
export async function scanJobs(
  access: GroupAccess,
  takers: readonly Taker[],
  reader: GroupReader = access.client,
): Promise<JobScan> {
  const [segments, surroundings] = await Promise.all([
    listSegments(access, reader),
    readSurroundings(access, reader),
  ]);
  const scan = new JobScan(access, surroundings, takers);
  await scan.read(segments);
  return scan;
}

export async function listSegments(
  { client, layout }: GroupAccess,
  reader: GroupReader = client,
): Promise<Segments> {
  const [, jobs = [], schedules = [], tasks = []] = await Promise.all([
    client.sync(layout.root),
    reader.children(layout.jobs),
    client.children(layout.schedules),
    reader.children(layout.tasks),
  ]);
  return { jobs, schedules, tasks };
}

export async function readSurroundings(
  { client, layout }: GroupAccess,
  reader: GroupReader = client,
): Promise<Surroundings> {
  const group = await readGroup(reader, layout);
  const handlers = await readRecords(reader, layout.handlers, HandlerRecord);
  return { group, handlers: handlers.map(({ record }) => record) };
}

export class JobScan {
  /** The segments of the stored schedules that have the name of a declared job or a task. */
  readonly namesakes: string[] = [];
  /** How many it has read. */
  recordCount = 0;
  private readonly describer: JobDescriber;
  private readonly conflicts = new Map<string, string>();
  private readonly wholes = new Map<JobRecord, JobRecord>();

  constructor(
    private readonly access: GroupAccess,
    private readonly surroundings: Surroundings,
    private readonly takers: readonly Taker[],
  ) {
    this.describer = new JobDescriber(surroundings, access.clock.wallMs());
  }

  async read(segments: Segments, firsts: FirstRecords = new Map()): Promise<void> {
    const { bulkClient, layout, clock } = this.access;
    const declared = new Set([...segments.jobs, ...firsts.keys()]);
    const tasks = new Set(segments.tasks);
    const schedules: string[] = [];
    const sort = (segment: string): void => {
      if (declared.has(segment) || tasks.has(segment)) this.namesakes.push(segment);
      else if (this.mayWant(segment)) schedules.push(segment);
    };
    await mapInSlices(clock, segments.schedules, sort, NAMES_IN_A_TURN);
    const shared = new Set([...this.namesakes, ...[...tasks].filter((each) => declared.has(each))]);
    const wantsDeclared = this.takers.some((taker) => taker.wantsDeclared);
    const jobs = [...declared].filter(
      (each) => wantsDeclared && !shared.has(each) && this.mayWant(each),
    );
    this.recordCount = jobs.length + schedules.length;

    await readInSlices(bulkClient, layout.jobs, jobs, (names, znodes) => {
      for (const [index, znode] of znodes.entries()) {
        this.offerRecord(decode(JOB_CODEC, znode?.data).record ?? firsts.get(names[index]!)?.());
      }
    });
    await readInSlices(bulkClient, layout.schedules, schedules, (_, znodes) => {
      for (const znode of znodes) this.offer(skim(znode?.data));
    });
    const offerShown = async (segment: string): Promise<void> => {
      const found = await readNamesakes(this.access, segment, firsts.get(segment)?.());
      const work = shownWork({ ...found, ...this.surroundings });
      for (const record of work.jobs) this.offerRecord(record);
      for (const [name, conflict] of work.conflicts) this.conflicts.set(name, conflict);
    };
    await Promise.all([...shared].filter(this.mayWant).map(offerShown));
  }

  /** With all their data. Call after `read`, as likewise `reports`. */
  statuses(records: JobRecord[]): Promise<JobStatus[]> {
    return this.describe(records, (record) => this.describer.status(record, this.conflicts));
  }

  reports(records: JobRecord[]): Promise<JobReport[]> {
    return this.describe(records, (record) => this.describer.report(record, this.conflicts));
  }

  private async describe<T>(records: JobRecord[], map: (record: JobRecord) => T): Promise<T[]> {
    const { wholes } = this;
    const { bulkClient: client, layout, clock } = this.access;
    const lacking = records.filter(
      (each) => each.definition.dataNode !== undefined && !wholes.has(each),
    );
    const complete = async (record: JobRecord): Promise<unknown> =>
      wholes.set(record, await withData({ client, layout }, record));
    while (lacking.length > 0) await Promise.all(lacking.splice(-DATA_AT_ONCE).map(complete));
    return mapInSlices(clock, records, (each) => map(wholes.get(each) ?? each));
  }

  private readonly mayWant = (segment: string): boolean =>
    this.takers.some((taker) => taker.mayWant(segment));

  private offerRecord(record: JobRecord | undefined): void {
    if (record) {
      this.offer({ name: record.name, handler: record.definition.handler, read: () => record });
    }
  }

  /** A record is checked, and judged, only once some taker may want it. */
  private offer(job: Skimmed | undefined): void {
    const takers = job ? this.takers.filter((taker) => taker.fits(job)) : [];
    const record = takers.length > 0 ? job!.read() : undefined;
    if (!record) return;
    let verdict: Verdict | undefined;
    for (const taker of takers) {
      taker.offer(record, () => (verdict ??= this.describer.verdict(record)));
    }
  }
}

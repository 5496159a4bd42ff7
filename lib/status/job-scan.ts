/** One pass over a group's records, for any number of lists. Each keeps only what it will give. */
import * as v from 'valibot';
import type { GroupAccess } from '../group/access';
import type { JobListOptions, JobState, JobStatus } from '../jobs/job.types';
import { JobRecord } from '../jobs/record/records';
import { mapInSlices } from '../support/clock';
import { readInSlices } from '../zookeeper/read-records';
import { decode, UNCHECKED } from '../zookeeper/record';
import { JobSelection } from './job-selection';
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

export class JobScan {
  private readonly selections: JobSelection[];
  private readonly describer: JobDescriber;
  private readonly conflicts = new Map<string, string>();
  private readonly wholes = new Map<JobRecord, JobRecord>();

  constructor(
    private readonly access: GroupAccess,
    private readonly setting: Pick<WorkSnapshot, 'group' | 'handlers'>,
    lists: JobListOptions[],
  ) {
    this.selections = lists.map((options) => new JobSelection(options));
    this.describer = new JobDescriber(setting, access.clock.wallMs());
  }

  async read(segments: Segments, firsts: FirstRecords): Promise<void> {
    const { bulkClient, layout, clock } = this.access;
    const [declared, tasks] = [
      new Set([...segments.jobs, ...firsts.keys()]),
      new Set(segments.tasks),
    ];
    const shared = new Set([...declared].filter((segment) => tasks.has(segment)));
    const schedules: string[] = [];
    const sort = (segment: string): void => {
      if (declared.has(segment) || tasks.has(segment)) shared.add(segment);
      else if (this.mayWant(segment)) schedules.push(segment);
    };
    await mapInSlices(clock, segments.schedules, sort, NAMES_IN_A_TURN);
    const wantsDeclared = this.selections.some(({ options }) => options.handler === undefined);
    const jobs = [...declared].filter(
      (each) => wantsDeclared && !shared.has(each) && this.mayWant(each),
    );

    await readInSlices(bulkClient, layout.jobs, jobs, (names, znodes) => {
      for (const [index, znode] of znodes.entries()) {
        this.offer(decode(JobRecord, znode?.data).record ?? firsts.get(names[index]!)?.());
      }
    });
    await readInSlices(bulkClient, layout.schedules, schedules, (_, znodes) => {
      for (const znode of znodes) this.offer(decode<JobRecord>(UNCHECKED, znode?.data).record);
    });
    const offerShown = async (segment: string): Promise<void> => {
      const found = await readNamesakes(this.access, segment, firsts.get(segment)?.());
      const work = shownWork({ ...found, ...this.setting });
      for (const record of work.jobs) this.offer(record);
      for (const [name, conflict] of work.conflicts) this.conflicts.set(name, conflict);
    };
    await Promise.all([...shared].filter(this.mayWant).map(offerShown));
  }

  /** Of the list in that place. Call after `read`. */
  async result(index: number): Promise<JobStatus[]> {
    const { wholes, describer, conflicts } = this;
    const { bulkClient: client, layout, clock } = this.access;
    const { records } = this.selections[index]!;
    const lacking = records.filter((each) => each.dataNode !== undefined && !wholes.has(each));
    const complete = async (record: JobRecord): Promise<unknown> =>
      wholes.set(record, await withData({ client, layout }, record));
    while (lacking.length > 0) await Promise.all(lacking.splice(-DATA_AT_ONCE).map(complete));
    return mapInSlices(clock, records, (each) =>
      describer.status(wholes.get(each) ?? each, conflicts),
    );
  }

  private readonly mayWant = (segment: string): boolean =>
    this.selections.some(({ mayWant }) => mayWant(segment));

  /** A record is checked, and its state is worked out, only once some list may want it. */
  private offer(record: JobRecord | undefined): void {
    if (typeof record?.name !== 'string' || record.removed) return;
    let isSound: boolean | undefined;
    let state: JobState | undefined;
    const stateOf = (): JobState => (state ??= this.describer.verdict(record).state);
    for (const selection of this.selections) {
      if (selection.fits(record) && (isSound ??= v.is(JobRecord, record)))
        selection.offer(record, stateOf);
    }
  }
}

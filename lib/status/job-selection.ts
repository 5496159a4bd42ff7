/** What one call of `list` keeps of the records that go by: never much more than it will give. No I/O. */
import type { JobListOptions, JobState } from '../jobs/job.types';
import type { JobRecord } from '../jobs/record/records';
import { byName } from '../support/text';
import { segmentFilter } from '../zookeeper/node-name';

export class JobSelection {
  /** Whether the znode of that name can hold a job that it wants. */
  readonly mayWant: (segment: string) => boolean;
  private kept: JobRecord[] = [];
  /** Set once it has enough: no later name can be among them. */
  private lastName: string | undefined;

  constructor(readonly options: JobListOptions) {
    this.mayWant = segmentFilter(options.prefix ?? '');
  }

  /** By name. */
  get records(): JobRecord[] {
    return this.kept.toSorted(byName).slice(0, this.options.limit);
  }

  /** All that can be told without its state. */
  fits({ name, handler }: JobRecord): boolean {
    const { options, lastName } = this;
    if (options.handler !== undefined && handler !== options.handler) return false;
    if (lastName !== undefined && name > lastName) return false;
    return name.startsWith(options.prefix ?? '') && name > (options.after ?? '');
  }

  /** For a record that fits. */
  offer(record: JobRecord, stateOf: () => JobState): void {
    const { state, limit = Infinity } = this.options;
    if (state !== undefined && stateOf() !== state) return;
    if (this.kept.push(record) < 2 * limit) return;
    this.kept = this.records;
    this.lastName = this.kept.at(-1)!.name;
  }
}

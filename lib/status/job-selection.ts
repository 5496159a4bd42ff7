/** Takers that pick jobs by handler and by the start of their name. No I/O. */
import type { JobListOptions } from '../jobs/job.types';
import type { JobRecord } from '../jobs/state/record';
import { byName } from '../support/text';
import { segmentFilter } from '../zookeeper/node-name';
import type { Verdict } from './job-report';
import type { Named, Taker } from './job-scan';

export type Scope = Pick<JobListOptions, 'handler' | 'prefix'>;

export abstract class ScopedTaker implements Taker {
  readonly wantsDeclared: boolean;
  readonly mayWant: (segment: string) => boolean;

  constructor(private readonly scope: Scope) {
    this.wantsDeclared = scope.handler === undefined;
    this.mayWant = segmentFilter(scope.prefix ?? '');
  }

  fits({ name, handler }: Named): boolean {
    const { scope } = this;
    return (this.wantsDeclared || handler === scope.handler) && name.startsWith(scope.prefix ?? '');
  }

  abstract offer(record: JobRecord, verdictOf: () => Verdict): void;
}

export class JobNames extends ScopedTaker {
  readonly names = new Set<string>();

  offer({ name }: JobRecord): void {
    this.names.add(name);
  }
}

/** What one call of `list` keeps: never much more than it will give. */
export class JobSelection extends ScopedTaker {
  private kept: JobRecord[] = [];
  /** Set once it has enough: no later name can be among them. */
  private lastName: string | undefined;

  constructor(private readonly options: JobListOptions) {
    super(options);
  }

  /** By name. */
  get records(): JobRecord[] {
    return this.kept.toSorted(byName).slice(0, this.options.limit);
  }

  override fits(job: Named): boolean {
    if (this.lastName !== undefined && job.name > this.lastName) return false;
    return super.fits(job) && job.name > (this.options.after ?? '');
  }

  offer(record: JobRecord, verdictOf: () => Verdict): void {
    const { state, limit = Infinity } = this.options;
    if (state !== undefined && verdictOf().state !== state) return;
    if (this.kept.push(record) < 2 * limit) return;
    this.kept = this.records;
    this.lastName = this.kept.at(-1)!.name;
  }
}

import type { GroupAccess } from '../group/access';
import type { GroupReader } from '../group/group';
import type { JobListOptions } from '../jobs/job.types';
import { byName } from '../support/text';
import { nodeName } from '../zookeeper/node-name';
import { JobReader, type JobVisitor } from './job-reader';
import type { Verdict } from './verdict';

/**
 * Keeps the verdicts that match the options of `list`. It never holds more than twice the `limit`.
 */
export class JobSelection implements JobVisitor {
  private kept: Verdict[] = [];
  /**
   * The last name that is kept, once `limit` verdicts have been found. No job with a later name can
   * be in the result.
   */
  private lastName: string | undefined;

  constructor(readonly scope: JobListOptions = {}) {}

  /** Sorted by name. */
  get jobs(): Verdict[] {
    return this.kept.toSorted(byName).slice(0, this.scope.limit);
  }

  wants(name: string): boolean {
    return name > (this.scope.after ?? '') && name <= (this.lastName ?? name);
  }

  visit(job: Verdict): void {
    const { state = job.state, limit = Infinity } = this.scope;
    if (job.state !== state || this.kept.push(job) < 2 * limit) return;
    this.kept = this.jobs;
    this.lastName = this.kept.at(-1)!.name;
  }
}

/**
 * Gives the verdicts on the named jobs. A job that does not exist or cannot be read is left out.
 */
export async function readVerdicts(
  access: GroupAccess,
  names: readonly string[],
  cache?: GroupReader,
): Promise<Verdict[]> {
  if (names.length === 0) return [];
  const selection = new JobSelection();
  await new JobReader(access, [selection], { cache }).readNamed(names.map(nodeName));
  return selection.jobs;
}

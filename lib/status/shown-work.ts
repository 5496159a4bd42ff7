/** Of the records that share a name, those that are shown. No I/O. */
import { announcedKeys } from '../group/group';
import { conflictText, isLive, type Kind, kindOf } from '../group/names';
import { activeHandlerOf } from '../jobs/state/expiry';
import type { JobRecord } from '../jobs/state/record';
import type { WorkSnapshot } from './snapshot';

export interface ShownWork extends WorkSnapshot {
  /** By name. */
  readonly conflicts: ReadonlyMap<string, string>;
}

export function shownWork({ group, jobs, tasks, handlers }: WorkSnapshot): ShownWork {
  const kindOfJob = ({ definition: { handler } }: JobRecord): Kind =>
    handler === undefined ? 'declared' : 'stored';
  const declared = new Set(jobs.flatMap((job) => (kindOfJob(job) === 'declared' ? job.name : [])));
  const taskNames = new Set(tasks.map(({ record }) => record.name));
  const shared = new Map<string, JobRecord | undefined>();
  for (const name of taskNames) if (declared.has(name)) shared.set(name, undefined);
  for (const job of jobs) {
    const isShared = declared.has(job.name) || taskNames.has(job.name);
    if (isShared && kindOfJob(job) === 'stored') shared.set(job.name, job);
  }

  const keys = shared.size > 0 ? announcedKeys(group) : new Set<string>();
  const shown = new Map<string, (Kind | undefined)[]>();
  const conflicts = new Map<string, string>();
  for (const [name, stored] of shared) {
    const handler = activeHandlerOf(stored);
    const records = {
      stored: Boolean(stored),
      declared: declared.has(name),
      task: taskNames.has(name),
    };
    const kind = kindOf(name, { ...records, handler }, keys);
    const inCode = (['declared', 'task'] as const).filter((each) =>
      isLive(each, name, handler, keys),
    );
    // In a deploy that makes a job of a task, each runs on the replicas that have it.
    if (handler === undefined) shown.set(name, [kind, ...inCode]);
    else shown.set(name, [kind]);
    if (handler !== undefined && inCode[0]) {
      conflicts.set(name, conflictText(inCode[0]));
    }
  }
  const isShown = (name: string, kind: Kind): boolean => shown.get(name)?.includes(kind) ?? true;
  return {
    group,
    handlers,
    jobs: jobs.filter((job) => isShown(job.name, kindOfJob(job))),
    tasks: tasks.filter(({ record }) => isShown(record.name, 'task')),
    conflicts,
  };
}

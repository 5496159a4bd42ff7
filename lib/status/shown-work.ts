/** Of the records that share a name, those that are shown. No I/O. */
import { announcedKeys } from '../group/group';
import { conflictText, type Kind, kindOf, liveKinds } from '../group/names';
import type { JobRecord } from '../jobs/record/records';
import type { WorkSnapshot } from './snapshot';

export interface ShownWork extends WorkSnapshot {
  /** By name. */
  readonly conflicts: ReadonlyMap<string, string>;
}

export function shownWork({ group, jobs, tasks }: WorkSnapshot): ShownWork {
  const kindOfJob = ({ handler }: JobRecord): Kind =>
    handler === undefined ? 'declared' : 'stored';
  const declared = new Set(jobs.flatMap((job) => (kindOfJob(job) === 'declared' ? job.name : [])));
  const taskNames = new Set(tasks.map(({ record }) => record.name));
  const shared = new Map<string, string | undefined>();
  for (const name of taskNames) if (declared.has(name)) shared.set(name, undefined);
  for (const { name, handler } of jobs) {
    if (handler !== undefined && (declared.has(name) || taskNames.has(name)))
      shared.set(name, handler);
  }

  const keys = shared.size > 0 ? announcedKeys(group) : new Set<string>();
  const shown = new Map<string, (Kind | undefined)[]>();
  const conflicts = new Map<string, string>();
  for (const [name, stored] of shared) {
    const records = { stored, declared: declared.has(name), task: taskNames.has(name) };
    const kind = kindOf(name, records, keys);
    const inCode = liveKinds(name, undefined, keys) as ('declared' | 'task')[];
    // In a deploy that makes a job of a task, each runs on the replicas that have it.
    if (stored === undefined) shown.set(name, [kind, ...inCode]);
    else shown.set(name, kind === 'task' ? [kind, 'stored'] : [kind]);
    if (stored !== undefined && inCode[0])
      conflicts.set(name, conflictText(inCode[0], kind === 'stored'));
  }
  const isShown = (name: string, kind: Kind): boolean => shown.get(name)?.includes(kind) ?? true;
  return {
    group,
    jobs: jobs.filter((job) => isShown(job.name, kindOfJob(job))),
    tasks: tasks.filter(({ record }) => isShown(record.name, 'task')),
    conflicts,
  };
}

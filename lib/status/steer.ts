/** What an operator does to jobs and tasks alike. */
import { type GroupAccess, patiently } from '../group/access';
import { mayHaveHappened, UnknownJobError } from '../jobs/admin/errors';
import type { JobAdmin } from '../jobs/admin/job-admin';
import { quoted } from '../support/text';
import type { Task } from '../tasks/task';
import { pruneTasks, setTaskPaused } from '../tasks/task-admin';

const DEFAULT_PRUNE_AGE_MS = 30 * 86_400_000;

interface Steering {
  readonly access: GroupAccess;
  readonly admin: JobAdmin;
}

/** Pauses or resumes all that has the name. */
export function setPaused(
  { access, admin }: Steering,
  name: string,
  isPaused: boolean,
  localTask?: Task,
): Promise<void> {
  return patiently(access, async (signal) => {
    const found = await admin.lookUp(name, localTask !== undefined);
    const { kind, hasTask } = found;
    if (!kind || !(kind === 'task' ? hasTask : found[kind])) throw new UnknownJobError(name);
    if (hasTask) await setTaskPaused(access, name, isPaused, signal, localTask);
    await admin.setPaused(name, found, isPaused, signal);
  }).catch((error: unknown) => {
    throw mayHaveHappened(`Job ${quoted(name)}`, error);
  });
}

/** Deletes the jobs and tasks that no member knows and that were last written long ago. */
export async function pruneGroup(
  { access, admin }: Steering,
  olderThanMs = DEFAULT_PRUNE_AGE_MS,
  dryRun = false,
): Promise<string[]> {
  const jobs = await admin.prune(olderThanMs, dryRun);
  return [...jobs, ...(await pruneTasks(access, olderThanMs, dryRun))].toSorted();
}

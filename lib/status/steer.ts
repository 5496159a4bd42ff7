/** What an operator does to jobs and tasks alike. */
import type { GroupAccess } from '../group/access';
import type { JobAdmin } from '../jobs/admin/job-admin';
import type { Task } from '../tasks/task';
import { pruneTasks, setTaskPaused } from '../tasks/task-admin';

const DEFAULT_PRUNE_AGE_MS = 30 * 86_400_000;

interface Steering {
  readonly access: GroupAccess;
  readonly admin: JobAdmin;
}

/** Pauses or resumes the task of that name, or else the job. */
export async function setPaused(
  { access, admin }: Steering,
  name: string,
  isPaused: boolean,
  localTask?: Task,
): Promise<void> {
  if (await setTaskPaused(access, name, isPaused, localTask)) return;
  await (isPaused ? admin.pause(name) : admin.resume(name));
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

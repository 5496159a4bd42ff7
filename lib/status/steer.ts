import type { GroupAccess } from '../group/access';
import type { JobAdmin } from '../jobs/admin/job-admin';
import type { Task } from '../tasks/task';
import { setTaskPaused } from '../tasks/task-admin';

/** Pauses or resumes the task of that name, or else the job. */
export async function setPaused(
  { access, admin }: { access: GroupAccess; admin: JobAdmin },
  name: string,
  isPaused: boolean,
  localTask?: Task,
): Promise<void> {
  if (await setTaskPaused(access, name, isPaused, localTask)) return;
  await (isPaused ? admin.pause(name) : admin.resume(name));
}

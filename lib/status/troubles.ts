/** What `status --check` and the health check fail for. No I/O. */
import type { GroupStatus } from './group-status';
import { DEFAULT_TOLERANCE, type JobReport, type Tolerance, problemOf } from './job-report';
import type { TaskReport } from './task-report';

export interface Trouble {
  readonly problem: 'stuck' | 'overdue' | 'failing' | 'idle' | 'conflicting' | 'unknown';
  readonly kind: 'job' | 'task' | 'lock';
  readonly name: string;
}

export function troublesOf(
  { jobs, tasks }: Pick<GroupStatus, 'jobs' | 'tasks'>,
  tolerance = DEFAULT_TOLERANCE,
): Trouble[] {
  const found = (kind: Trouble['kind'], name: string, problem?: Trouble['problem']): Trouble[] =>
    problem ? [{ problem, kind, name }] : [];
  return [
    ...jobs.flatMap((job) => found('job', job.name, problemOfJob(job, tolerance))),
    ...tasks.flatMap((task) => found('task', task.name, problemOfTask(task, tolerance))),
  ];
}

function problemOfJob(job: JobReport, tolerance: Tolerance): Trouble['problem'] | undefined {
  if (job.state === 'stuck') return 'stuck';
  if (job.conflict) return 'conflicting';
  return job.paused ? undefined : problemOf(job, tolerance);
}

function problemOfTask(
  { state, partitions }: TaskReport,
  tolerance: Tolerance,
): Trouble['problem'] | undefined {
  if (state === 'stuck' || state === 'idle') return state;
  const isFailing = partitions.some(({ failures }) => failures >= tolerance.failures);
  return state === 'failing' && isFailing ? 'failing' : undefined;
}

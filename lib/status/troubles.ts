/** What `status --check` and the health check fail for, and the words for it everywhere. No I/O. */
import { counted, quoted } from '../support/text';
import type { GroupStatus } from './group-status';
import type { HandlerReport } from './handler-report';
import { DEFAULT_TOLERANCE, type JobReport, problemOf, type Tolerance } from './job-report';
import type { TaskReport } from './task-report';

export const PROBLEMS = ['stuck', 'overdue', 'failing', 'idle', 'conflicting', 'unknown'] as const;
const NOUNS = { job: 'Job', task: 'Task', lock: 'The holder of lock' };

export type Problem = (typeof PROBLEMS)[number];

export type Trouble = { readonly problem: Problem; readonly name: string } & (
  | { readonly kind: keyof typeof NOUNS }
  | {
      readonly kind: 'handler';
      /** The worst of its schedules that have the problem. */
      readonly examples: string[];
      /** How many have it. Unknown under another tolerance than the default. */
      readonly count?: number;
      readonly schedules: number;
    }
);

type Work = Pick<GroupStatus, 'jobs' | 'handlers' | 'tasks'>;

export function troublesOf(
  { jobs, handlers, tasks }: Work,
  tolerance = DEFAULT_TOLERANCE,
): Trouble[] {
  const found = (kind: 'job' | 'task', name: string, problem?: Problem): Trouble[] =>
    problem ? [{ problem, kind, name }] : [];
  return [
    ...jobs.flatMap((job) => found('job', job.name, problemOfJob(job, tolerance))),
    ...handlers.flatMap((handler) => troublesOfHandler(handler, tolerance)),
    ...tasks.flatMap((task) => found('task', task.name, problemOfTask(task, tolerance))),
  ];
}

/** Of the work that some member has. The rest is gone from the code, or switched off. */
export function groupTroubles({ jobs, handlers, tasks }: Work): Trouble[] {
  return troublesOf({
    jobs: jobs.filter(({ state, conflict }) => state !== 'unowned' || conflict),
    handlers: handlers.filter(({ state }) => state !== 'unowned'),
    tasks,
  });
}

/** A sentence for each handler's problem, and one for all else that has a problem. They have no errors in them. */
export function sentencesOn(troubles: Trouble[]): string[] {
  return PROBLEMS.flatMap((problem) => {
    const having = troubles.filter((trouble) => trouble.problem === problem);
    const singles = having.filter((trouble) => trouble.kind !== 'handler');
    const more = new Set(singles.map(({ name }) => name)).size - 1;
    const verb = more > 0 ? `and ${more} more are` : 'is';
    return [
      ...singles
        .slice(0, 1)
        .map(({ kind, name }) => `${NOUNS[kind]} ${quoted(name)} ${verb} ${problem}.`),
      ...having
        .filter((trouble) => trouble.kind === 'handler')
        .map(({ name, count = 'some', schedules }) => {
          const share = `${count} of ${counted(schedules, 'schedule')}`;
          return `Handler ${quoted(name)}: ${share} ${count === 1 ? 'is' : 'are'} ${problem}.`;
        }),
    ];
  });
}

/** What `status` and the page open with. Empty if all is well. */
export function summaryOf(status: GroupStatus): string[] {
  const held = status.handlers.flatMap(({ name, state, schedules, backlog }) => {
    if (state === 'paused') {
      return `Handler ${quoted(name)} is paused, and ${backlog} of its schedules wait.`;
    }
    const isLost = state === 'unowned' && schedules > 0;
    return isLost ? `Handler ${quoted(name)} is on no replica, so its schedules do not run.` : [];
  });
  const masterless = status.master ? [] : ['The group has no master.'];
  return [...masterless, ...sentencesOn(groupTroubles(status)), ...held];
}

function troublesOfHandler(handler: HandlerReport, tolerance: Tolerance): Trouble[] {
  const { name, paused, states, schedules, worst, backlog, standstillMs = 0 } = handler;
  const isDefault =
    tolerance.failures === DEFAULT_TOLERANCE.failures &&
    tolerance.overdueMs === DEFAULT_TOLERANCE.overdueMs;
  return (['stuck', 'overdue', 'failing'] as const).flatMap((problem): Trouble[] => {
    const examples = worst
      .filter((each) => problemOfJob({ ...each, paused }, tolerance) === problem)
      .map((each) => each.name);
    // When no slot comes free, all the schedules that wait for one are overdue together.
    const standsStill = problem === 'overdue' && !paused && standstillMs > tolerance.overdueMs;
    if (standsStill) {
      return [{ problem, kind: 'handler', name, examples, count: backlog, schedules }];
    }
    const count = isDefault && (!paused || problem === 'stuck') ? states[problem] : undefined;
    return examples.length > 0 || count
      ? [{ problem, kind: 'handler', name, examples, count, schedules }]
      : [];
  });
}

function problemOfJob(
  job: Pick<JobReport, 'state' | 'conflict' | 'paused' | 'failures' | 'overdueMs'>,
  tolerance: Tolerance,
): Problem | undefined {
  if (job.state === 'stuck') return 'stuck';
  if (job.conflict) return 'conflicting';
  return job.paused || job.state === 'paused' ? undefined : problemOf(job, tolerance);
}

function problemOfTask(
  { state, partitions }: TaskReport,
  tolerance: Tolerance,
): Problem | undefined {
  if (state === 'stuck' || state === 'idle') return state;
  const isFailing = partitions.some(({ failures }) => failures >= tolerance.failures);
  return state === 'failing' && isFailing ? 'failing' : undefined;
}

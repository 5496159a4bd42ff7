/**
 * What is in trouble, and the words for it. The summary, `--check`, the health check, the gauges,
 * the page and the master's log all take it from `troublesOf`. No I/O.
 */
import { counted, quoted } from '../support/text';
import type { Membership, WorkStatus } from './group-status';
import { type HandlerProblem, type HandlerReport, problemsOfHandler } from './handler-report';
import { problemOfTask } from './task-report';
import { DEFAULT_TOLERANCE, problemOf } from './verdict';

export const PROBLEMS = [
  'stuck',
  'unowned',
  'overdue',
  'failing',
  'idle',
  'conflicting',
  'unreadable',
  'unknown',
] as const;
export type Problem = (typeof PROBLEMS)[number];

const NOUNS = { job: 'Job', task: 'Task', lock: 'The holder of lock' };

/** The advice that is given for work that no replica can run. */
export const HOW_TO_END = {
  job: 'If that is on purpose, prune it. Or pause it, and cancel any trigger.',
  task: 'If that is on purpose, prune it or pause it.',
  schedule: 'If that is on purpose, unschedule it. Or pause it, and cancel any trigger.',
  handler:
    'If that is on purpose, unschedule all its schedules. Or pause the handler, and cancel any triggers.',
};

const HOW_TO_MEND =
  'If it is from a newer release or has a new time zone, upgrade here. Otherwise remove the znode with deleteall in zkCli, and store any schedule again.';

export type Trouble = { readonly name: string } & (
  | { readonly kind: keyof typeof NOUNS | 'znode'; readonly problem: Problem }
  | ({ readonly kind: 'handler'; readonly schedules: number } & HandlerProblem)
);

/** A sentence never quotes the text of an error, since a health route is often open to anyone. */
export interface Sentence {
  readonly text: string;
  /** What the sentence is about. If that is several jobs or tasks, `name` is the first of them. */
  readonly about?: Pick<Trouble, 'kind' | 'name'> & { problem?: Problem; isOneOfMany?: boolean };
}

export function troublesOf(
  status: Omit<WorkStatus, keyof Membership>,
  tolerance = DEFAULT_TOLERANCE,
): Trouble[] {
  const found = (kind: 'job' | 'task' | 'znode', name: string, problem?: Problem): Trouble[] =>
    problem ? [{ problem, kind, name }] : [];
  const ofHandler = (handler: HandlerReport): Trouble[] => {
    const subject = { kind: 'handler', name: handler.name, schedules: handler.schedules } as const;
    return problemsOfHandler(handler, tolerance).map((each) => ({ ...subject, ...each }));
  };
  return [
    ...status.jobs.flatMap((job) => found('job', job.name, problemOf(job, tolerance))),
    ...status.handlers.flatMap(ofHandler),
    ...status.tasks.flatMap((task) => found('task', task.name, problemOfTask(task, tolerance))),
    ...status.unreadable.flatMap((path) => found('znode', path, 'unreadable')),
  ];
}

/**
 * Gives a sentence for each problem of each handler. Jobs that have the same problem share one
 * sentence, and so do tasks.
 */
export function sentencesOn(troubles: readonly Trouble[]): Sentence[] {
  return PROBLEMS.flatMap((problem) => {
    const having = troubles.filter((trouble) => trouble.problem === problem);
    if (problem === 'unreadable' && having.length > 0) {
      return [{ text: unreadableText(having.map(({ name }) => name)) }];
    }
    const singles = (['job', 'task', 'lock'] as const).flatMap((kind) => {
      const names = having.filter((trouble) => trouble.kind === kind).map(({ name }) => name);
      const predicate =
        problem === 'unowned' && kind !== 'lock'
          ? `due, and on no replica. ${HOW_TO_END[kind]}`
          : `${problem}.`;
      return sentenceOn(kind, names, predicate, problem);
    });
    const handlers = having
      .filter((trouble) => trouble.kind === 'handler')
      .map(({ kind, name, count = 'some', schedules }): Sentence => {
        const share = `${count} of ${counted(schedules, 'schedule')} ${count === 1 ? 'is' : 'are'}`;
        const predicate =
          problem === 'unowned'
            ? `due, and no replica has the handler. ${HOW_TO_END.handler}`
            : `${problem}.`;
        const text = `Handler ${quoted(name)}: ${share} ${predicate}`;
        return { text, about: { kind, name, problem } };
      });
    return [...singles, ...handlers];
  });
}

/** What `status` and the page open with. Empty if nothing is in trouble. */
export function summaryOf(status: WorkStatus): Sentence[] {
  const masterless = status.master ? [] : [{ text: 'The group has no master.' }];
  return [...masterless, ...sentencesOn(troublesOf(status))];
}

/** Gives notes on what is not trouble, or not yet, but should be known all the same. */
export function notesOn({ jobs, handlers }: WorkStatus): Sentence[] {
  const calm = jobs.filter(({ problem }) => !problem);
  const unowned = calm.filter(({ state }) => state === 'unowned').map(({ name }) => name);
  const failed = calm.filter(({ failure }) => failure).map(({ name }) => name);
  const ofHandlers = handlers.flatMap((handler) => {
    const { name, state, schedules, states, backlog, pausedFailures } = handler;
    const isTrouble = problemsOfHandler(handler).some(({ problem }) => problem === 'unowned');
    const isUnowned = state === 'unowned' && schedules > (states.finished ?? 0) && !isTrouble;
    const predicates = [
      handler.paused && `is paused, and ${backlog} of its schedules wait.`,
      isUnowned && 'is on no replica, so its schedules will not run.',
      pausedFailures > 0 && `has ${counted(pausedFailures, 'schedule')} paused after a failure.`,
    ];
    const about = { kind: 'handler', name } as const;
    return predicates
      .filter(Boolean)
      .map((each) => ({ text: `Handler ${quoted(name)} ${each}`, about }));
  });
  return [
    ...ofHandlers,
    ...sentenceOn('job', unowned, 'on no replica, and will not run.', 'unowned'),
    ...sentenceOn('job', failed, 'paused after a failure.'),
  ];
}

function sentenceOn(
  kind: keyof typeof NOUNS,
  names: readonly string[],
  predicate: string,
  problem?: Problem,
): Sentence[] {
  const [name] = names;
  if (name === undefined) return [];
  const more = new Set(names).size - 1;
  const text = `${NOUNS[kind]} ${quoted(name)} ${more > 0 ? `and ${more} more are` : 'is'} ${predicate}`;
  return [{ text, about: { kind, name, problem, isOneOfMany: more > 0 } }];
}

function unreadableText(paths: readonly string[]): string {
  const others = paths.length > 1 ? ', nor can others' : '';
  return `The znode ${quoted(paths[0]!)} cannot be read${others}. ${HOW_TO_MEND}`;
}

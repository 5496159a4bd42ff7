import { type GroupAccess, retryBriefly } from '../group/access';
import { readPausedAt } from '../jobs/store/handler-record';
import { counted, quoted } from '../support/text';
import type { Task } from '../tasks/task';
import { requireHandler } from '../work/look-up';
import { setHandlerPaused, setPaused } from '../work/pause';
import { type Action, changedSince } from './action';

type Switched = { readonly changed: boolean };

/**
 * `localTask` is the task of that name on the caller's own replica. ZooKeeper may have no record
 * for it yet.
 */
type PauseRequest = { readonly job: string; readonly localTask?: Task };

/** `pausedAt` identifies the pause that the question was about, by the time at which it began. */
type HandlerRequest = { readonly handler: string; readonly pausedAt?: number };

/**
 * Neither pausing nor resuming a job asks a question, since each undoes a mistaken use of the
 * other.
 */
function switchingJob(isPaused: boolean): Action<PauseRequest, Switched> {
  return {
    propose: async (_, request) => ({ request }),

    async perform(context, { job, localTask }) {
      const { changed, kind, stored } = await setPaused(context, job, isPaused, localTask);
      const subject = `${kind === 'task' ? 'Task' : 'Job'} ${quoted(job)}`;
      const [paused, resumed] =
        kind === 'task'
          ? ['is paused.', 'is resumed.']
          : ['is paused. A run under way finishes.', 'is resumed, from its next tick.'];
      if (isPaused) {
        return { changed, text: `${subject} ${changed ? paused : 'was paused already.'}` };
      }

      const handler = kind === 'stored' ? stored?.record.definition.handler : undefined;
      if (handler === undefined || (await pauseOf(context.access, handler)) === undefined) {
        return { changed, text: `${subject} ${changed ? resumed : 'was not paused.'}` };
      }
      const own = changed ? 'is resumed' : 'has no pause of its own';
      const text = `${subject} ${own}, but its handler ${quoted(handler)} is paused. Its ticks wait until the handler is resumed.`;
      return { changed, text, isPartial: true };
    },
  };
}

function switchingHandler(isPaused: boolean): Action<HandlerRequest, Switched> {
  const verb = isPaused ? 'Pause' : 'Resume';
  const effect = isPaused
    ? 'Runs under way finish, and its ticks wait.'
    : 'The ticks that have waited run now.';
  const outcomeOf = (handler: string, changed: boolean): Switched & { text: string } => {
    const done = `is ${isPaused ? 'paused' : 'resumed'}. ${effect}`;
    const unchanged = isPaused ? 'was paused already.' : 'was not paused.';
    return { changed, text: `Handler ${quoted(handler)} ${changed ? done : unchanged}` };
  };
  return {
    async propose(context, { handler }) {
      const { access } = context;
      await retryBriefly(access, () => requireHandler(access, handler));
      const pausedAt = await pauseOf(access, handler);
      if ((pausedAt !== undefined) === isPaused) return { outcome: outcomeOf(handler, false) };
      const count = await context.schedulesOf?.(handler);
      const size = count === undefined ? '' : `, with its ${counted(count, 'schedule')}`;
      const text = [`${verb} the handler ${quoted(handler)}${size}?`];
      return { request: { handler, pausedAt }, question: { verb, text, effect } };
    },

    async perform({ access }, { handler, pausedAt: seen }) {
      const changed = await setHandlerPaused(access, handler, isPaused, ({ pausedAt = seen }) => {
        if (pausedAt === (seen ?? pausedAt)) return;
        throw changedSince(`Handler ${quoted(handler)} has been resumed and paused again`);
      });
      return outcomeOf(handler, changed);
    },
  };
}

function pauseOf(access: GroupAccess, handler: string): Promise<number | undefined> {
  return retryBriefly(access, () => readPausedAt(access, handler));
}

export const pause = switchingJob(true);
export const resume = switchingJob(false);
export const pauseHandler = switchingHandler(true);
export const resumeHandler = switchingHandler(false);

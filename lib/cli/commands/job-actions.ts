import { ACTIONS } from '../../actions';
import { RISK_OF_FORCE } from '../../actions/cancel';
import { readGroup } from '../../group/group';
import { Owners } from '../../status/owners';
import { quoted } from '../../support/text';
import { unquoted } from '../../support/validation';
import type { Located } from '../../work/look-up';
import { command, type Command } from '../command';
import { act, YES } from '../confirm';
import { CliError, EXIT } from '../exit';
import { named, toggle } from '../flags';
import { openGroup, type OperatorSession } from '../session';
import type { Target } from '../target';

/** A task has neither path nor record. */
interface OpenJob extends Partial<Located> {
  readonly session: OperatorSession;
  readonly job: string;
  readonly owner?: string;
}

/**
 * Connects, and finds the job and its owner. All that the output needs is read here, before the
 * edit, so that no read can fail once the edit is made.
 */
export async function openJob(target: Target, typed: string, mayBeTask = false): Promise<OpenJob> {
  const session = await openGroup(target);
  const { client, layout } = session.access;
  return session.persist(async () => {
    // The name is used as typed if there is such a job. Otherwise stray spaces and quotes are
    // removed from it.
    const asTyped = await session.admin.lookUp(typed);
    const job = asTyped.kind ? typed : unquoted(typed);
    const { kind, stored, declared } = job === typed ? asTyped : await session.admin.lookUp(job);
    if (kind === 'task' && mayBeTask) return { session, job };
    const located = kind === 'declared' ? declared : stored;
    if (!located) throw await session.unknownJob(job);
    const { owner } = new Owners(await readGroup(client, layout)).of(located.record);
    return { session, job, owner, ...located };
  });
}

function switching(
  action: 'pause' | 'resume',
  wording: Pick<Command, 'summary' | 'details'>,
): Command {
  return command({
    ...wording,
    operand: 'job',
    instead: ['handler'],
    flags: { handler: named('all the stored schedules of this handler', 'name'), yes: YES },
    async run({ target, operand: typed, flags: { handler, yes }, output }) {
      if (handler !== undefined) {
        const session = await openGroup(target);
        const { changed, text } = await act(session, ACTIONS[`${action}Handler`], { handler }, yes);
        output.print({ action, handler, changed }, () => [text]);
        return EXIT.ok;
      }
      const { session, job, owner } = await openJob(target, typed, true);
      const { changed, text } = await act(session, ACTIONS[action], { job }, yes);
      output.print({ action, job, owner, changed }, () => [text]);
      return EXIT.ok;
    },
  });
}

export const pause = switching('pause', {
  summary: "skip a job's ticks, stop a task, or have a handler's ticks wait",
  details:
    'Pauses a job, a task or a handler for the whole group, and across restarts. Runs under way finish.',
});

export const resume = switching('resume', {
  summary: 'end the pause of a job, a task or a handler',
  details:
    'Resumes a task, or a job from its next tick: its paused ticks are not made up for, except that\nof a one-off. The ticks of a handler have waited, and run now.',
});

export const cancel = command({
  summary: "abort a job's run",
  details: 'Aborts the run under way, and drops its retries and all ticks and triggers that wait.',
  operand: 'job',
  flags: { force: toggle(RISK_OF_FORCE), yes: YES },
  async run({ target, operand: typed, flags, output }) {
    const { session, job, owner } = await openJob(target, typed);
    const request = { job, force: flags.force };
    const { result, text } = await act(session, ACTIONS.cancel, request, flags.yes);
    output.print({ action: 'cancel', job, owner, result }, () => [
      text + (result === 'stuck' ? ' To do so, pass --force.' : ''),
    ]);
    return EXIT.ok;
  },
});

export const unschedule = command({
  summary: 'remove a stored schedule, or many',
  details: 'Removes stored schedules, with their data and history. A run under way finishes.',
  operand: 'job',
  instead: ['handler', 'prefix'],
  flags: {
    handler: named('all the stored schedules of this handler', 'name'),
    prefix: named('all the stored schedules whose names begin so', 'text'),
    yes: YES,
  },
  async run({ target, operand: typed, flags: { handler, prefix, yes }, output }) {
    if (typed === '') {
      const session = await openGroup(target);
      const { count, text } = await act(session, ACTIONS.unscheduleMany, { handler, prefix }, yes);
      output.print({ action: 'unschedule', count }, () => [text]);
      return EXIT.ok;
    }
    const { session, job, owner } = await openJob(target, typed);
    const { removed, text } = await act(session, ACTIONS.unschedule, { job }, yes);
    if (!removed) throw new CliError('unknown', `There is no stored schedule ${quoted(job)}.`);
    output.print({ action: 'unschedule', job, owner }, () => [text]);
    return EXIT.ok;
  },
});

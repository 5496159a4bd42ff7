/** The same edits that `JobsService` makes. */
import { readGroup } from '../../group/group';
import { waitingAttemptsOf } from '../../jobs/state/next';
import { takeCount } from '../../status/census';
import { placer } from '../../status/job-status';
import { counted, quoted } from '../../support/text';
import { unquoted } from '../../support/validation';
import { cancelText, RISK_OF_FORCE, switchText } from '../../work/effects';
import { type Located, requireHandler } from '../../work/look-up';
import { setHandlerPaused, setPaused } from '../../work/pause';
import { command, type Command, type Invocation } from '../command';
import { confirm, YES } from '../confirm';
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

/** Reads before the edit, so that nothing can fail once it is made. */
export async function openJob(target: Target, typed: string, mayBeTask = false): Promise<OpenJob> {
  const session = await openGroup(target);
  const { client, layout } = session.access;
  return session.persist(async () => {
    // The name as typed if there is such a job, and otherwise without stray spaces and quotes.
    const asTyped = await session.admin.lookUp(typed);
    const job = asTyped.kind ? typed : unquoted(typed);
    const { kind, stored, declared } = job === typed ? asTyped : await session.admin.lookUp(job);
    if (kind === 'task' && mayBeTask) return { session, job };
    const located = kind === 'declared' ? declared : stored;
    if (!located) throw await session.unknownJob(job);
    const { owner } = placer(await readGroup(client, layout))(located.record);
    return { session, job, owner, ...located };
  });
}

async function switchHandler(
  action: 'pause' | 'resume',
  handler: string,
  { target, flags, output }: Invocation<{ yes: typeof YES }>,
): Promise<void> {
  const session = await openGroup(target);
  const { access } = session;
  await session.persist(() => requireHandler(access, handler));
  const { count } = await session.persist(() => takeCount(access));
  const { schedules = 0 } = count.tallies.find(({ name }) => name === handler) ?? {};
  const isPaused = action === 'pause';
  const subject = `the handler ${quoted(handler)}, with its ${counted(schedules, 'schedule')}`;
  await confirm(`${isPaused ? 'Pause' : 'Resume'} ${subject}?`, flags.yes);
  const changed = await session.guard(setHandlerPaused(access, handler, isPaused));
  output.print({ action, handler, schedules, changed }, () => [
    switchText('Handler', handler, { isPaused, isChanged: changed }),
  ]);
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
    async run(invocation) {
      const { target, operand: typed, flags, output } = invocation;
      if (flags.handler !== undefined) {
        await switchHandler(action, flags.handler, invocation);
        return EXIT.ok;
      }
      const { session, job, owner, record } = await openJob(target, typed, true);
      const isPaused = action === 'pause';
      const changed = await session.guard(setPaused(session, job, isPaused));
      output.print({ action, job, owner, changed }, () => [
        switchText(record ? 'Job' : 'Task', job, { isPaused, isChanged: changed }),
      ]);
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
    const { session, job, owner, record } = await openJob(target, typed);
    const nowMs = session.access.clock.wallMs();
    const hasRun = record!.run !== undefined || waitingAttemptsOf(record!, nowMs).length > 0;
    const risk = flags.force ? ` Force ${RISK_OF_FORCE}.` : '';
    if (hasRun) await confirm(`Cancel the run of ${quoted(job)}?${risk}`, flags.yes);
    const result = hasRun ? await session.guard(session.admin.cancel(job, flags.force)) : 'nothing';
    output.print({ action: 'cancel', job, owner, result }, () => [
      cancelText(job, result) + (result === 'stuck' ? ' To do so, pass --force.' : ''),
    ]);
    return EXIT.ok;
  },
});

export const unschedule = command({
  summary: 'remove a stored schedule',
  details: 'Removes a stored schedule, with its data and history. A run under way finishes.',
  operand: 'job',
  flags: { yes: YES },
  async run({ target, operand: typed, flags, output }) {
    const { session, job, owner } = await openJob(target, typed);
    await confirm(`Remove the schedule ${quoted(job)}, with its data and history?`, flags.yes);
    if (!(await session.guard(session.admin.unschedule(job)))) {
      throw new CliError('unknown', `There is no stored schedule ${quoted(job)}.`);
    }
    output.print({ action: 'unschedule', job, owner }, () => [`Job ${quoted(job)} is removed.`]);
    return EXIT.ok;
  },
});

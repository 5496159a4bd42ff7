/** The same edits that `JobsService` makes. */
import { readGroup } from '../../group/group';
import type { JobRecord } from '../../jobs/record/records';
import { isUnfinished } from '../../jobs/record/triggers';
import { dueAtMs, placer } from '../../status/job-status';
import { setPaused } from '../../work/pause';
import { quoted } from '../../support/text';
import { unquoted } from '../../support/validation';
import { type Command, command } from '../command';
import { confirm, YES } from '../confirm';
import { CliError, EXIT } from '../exit';
import { toggle } from '../flags';
import { openGroup, type OperatorSession } from '../session';
import type { Target } from '../target';

interface OpenJob {
  readonly session: OperatorSession;
  readonly job: string;
  /** Undefined for a task. */
  readonly record?: JobRecord;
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
    const record = (kind === 'declared' ? declared : stored)?.record;
    if (!record) throw await session.unknownJob(job);
    return { session, job, record, owner: placer(await readGroup(client, layout))(record).owner };
  });
}

function switching(
  action: 'pause' | 'resume',
  wording: Record<'summary' | 'details' | 'job' | 'task', string>,
): Command {
  return command({
    summary: wording.summary,
    details: wording.details,
    operand: 'job',
    flags: {},
    async run({ target, operand: typed, output }) {
      const { session, job, owner, record } = await openJob(target, typed, true);
      await session.guard(setPaused(session, job, action === 'pause'));
      output.print({ action, job, owner }, () => [
        record ? `Job ${quoted(job)} ${wording.job}` : `Task ${quoted(job)} ${wording.task}`,
      ]);
      return EXIT.ok;
    },
  });
}

export const pause = switching('pause', {
  summary: "skip a job's ticks, or stop a task, until it is resumed",
  details: "Pauses a job or a task for the whole group, and across restarts. A job's run finishes.",
  job: 'is paused. A run under way finishes.',
  task: 'is paused.',
});

export const resume = switching('resume', {
  summary: 'end the pause of a job or a task',
  details:
    'Resumes a task, or a job from its next tick. Paused ticks are not made up for, except that of a one-off.',
  job: 'is resumed, from its next tick.',
  task: 'is resumed.',
});

export const cancel = command({
  summary: "abort a job's run",
  details: 'Aborts the run under way, and drops its retries and all ticks and triggers that wait.',
  operand: 'job',
  flags: { force: toggle('let the next run start although this one has not returned'), yes: YES },
  async run({ target, operand: typed, flags, output }) {
    const { session, job, owner, record } = await openJob(target, typed);
    const nowMs = session.access.clock.wallMs();
    const hasRun =
      isUnfinished(record!) || record!.pending !== undefined || dueAtMs(record!, nowMs) <= nowMs;
    if (hasRun) {
      await confirm(`Cancel the run of ${quoted(job)}?`, flags.yes);
      await session.guard(session.admin.cancel(job, flags.force));
    }
    output.print({ action: 'cancel', job, owner }, () => [
      `Job ${quoted(job)} ${hasRun ? 'is cancelled' : 'has no run to cancel'}.`,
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

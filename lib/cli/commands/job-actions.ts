import { readStatus } from '../../status/group-status';
import { setPaused } from '../../status/steer';
import { quoted } from '../../support/text';
import { type Command, command } from '../command';
import { EXIT } from '../exit';
import { openGroup } from '../session';

interface Wording {
  readonly summary: string;
  readonly details: string;
  /** What became of the job, given the member that owns it. */
  done(owner: string | undefined): string;
}

/** The same edit that `JobsService` makes. */
function jobAction(action: 'trigger' | 'pause' | 'resume', wording: Wording): Command {
  return command({
    summary: wording.summary,
    details: wording.details,
    takesJob: true,
    flags: {},
    async run({ target, job: typed, output }) {
      const session = await openGroup(target);
      const job = await session.jobNamed(typed);
      // Before the edit, so that nothing can fail once it is made.
      const { jobs } = await session.persist(() => readStatus(session.access));
      const owner = jobs.find(({ name }) => name === job)?.owner;
      await session.guard<unknown>(
        action === 'trigger'
          ? session.admin.trigger(job)
          : setPaused(session, job, action === 'pause'),
      );
      output.print({ action, job, owner }, () => [`Job ${quoted(job)} ${wording.done(owner)}`]);
      return EXIT.ok;
    },
  });
}

export const trigger = jobAction('trigger', {
  summary: 'run a job once, now',
  details:
    "Has the job's owner run it once, after any run under way, even while it is paused.\nIt does not wait for the run: see the outcome with `history`.",
  done: (owner) =>
    owner === undefined
      ? 'is triggered, but no member can run it now. The trigger lapses after five minutes.'
      : `is triggered; ${quoted(owner)} will run it.`,
});

export const pause = jobAction('pause', {
  summary: "skip a job's ticks until it is resumed",
  details: 'Pauses a job for the whole group, and across restarts. A run under way finishes.',
  done: () => 'is paused. A run under way finishes.',
});

export const resume = jobAction('resume', {
  summary: 'end the pause of a job',
  details: 'Resumes a job from its next tick. The ticks of the pause are not made up for.',
  done: () => 'is resumed, from its next tick.',
});

import * as v from 'valibot';
import { ACTIONS } from '../../actions';
import { smallJson } from '../../support/json';
import { printable, quoted } from '../../support/text';
import { awaitTrigger } from '../../work/trigger';
import { command } from '../command';
import { EXIT } from '../exit';
import { date, toggle } from '../flags';
import { coloured } from '../format';
import { openJob } from './job-actions';

export const trigger = command({
  summary: 'run a job once, now, or run a past tick again',
  details:
    "Has the job's owner run it once, after any run under way, even while it is paused. A past tick that did not succeed carries on where it stopped.",
  operand: 'job',
  flags: {
    data: {
      help: "up to 4 KB for the handler's run.data",
      value: 'json',
      schema: v.optional(v.pipe(v.string(), v.parseJson(undefined, 'not JSON.'))),
    },
    'scheduled-at': date('the tick to run again, as `history` shows it'),
    fresh: toggle('start that tick over, without its checkpoint, its data and its finished shards'),
    wait: toggle('wait for the outcome, and exit with 1 unless it has succeeded'),
  },
  async run({ target, operand: name, flags, output }) {
    const data = flags.data === undefined ? undefined : smallJson('--data', flags.data);
    const { session, job, owner } = await openJob(target, name);
    const request = { job, tick: flags['scheduled-at']?.getTime(), data, fresh: flags.fresh };
    const { id } = await session.guard(ACTIONS.trigger.perform(session, request));
    const subject = `Job ${quoted(job)}`;
    const stored =
      owner === undefined
        ? `${subject} is triggered, but no member can run it now. The trigger waits until it has run or is cancelled.`
        : `${subject} is triggered; ${quoted(owner)} will run it.`;
    if (!flags.wait) {
      output.print({ action: 'trigger', job, owner }, () => [stored]);
      return EXIT.ok;
    }

    console.error(stored);
    const run = await session.guard(awaitTrigger(session, job, id, new AbortController().signal));
    output.print({ action: 'trigger', job, owner, run }, () => [
      `${subject} ${coloured(printable(run.outcome))}${run.error ? `: ${printable(run.error)}` : '.'}`,
    ]);
    return run.outcome === 'succeeded' ? EXIT.ok : EXIT.failed;
  },
});

import { findRetries } from '../../status/retry-search';
import { counted } from '../../support/text';
import { retryText } from '../../work/effects';
import { CAUSE, choiceOf, type Retried, retryJobs } from '../../work/retry';
import { command } from '../command';
import { confirm, YES } from '../confirm';
import { EXIT } from '../exit';
import { date, named } from '../flags';
import { Progress } from '../progress';
import { openGroup } from '../session';
import { openJob } from './job-actions';

export const retry = command({
  summary: 'run the ticks again that failed, were interrupted or were missed',
  details:
    "Runs the newest tick of each job that matches again, if it went wrong. It carries on where it\nstopped, within its handler's concurrency, and even during a pause.",
  operand: 'job',
  instead: ['handler', 'prefix'],
  flags: {
    handler: named('the stored schedules of this handler', 'name'),
    prefix: named('the jobs whose names begin so', 'text'),
    since: date('every such tick from then on, such as "2027-01-31 03:00" or 12h'),
    cause: { help: 'only those with this cause, as `status` shows it', value: 'id', schema: CAUSE },
    yes: YES,
  },
  async run({ target, operand: typed, flags, output }) {
    const choose = choiceOf(flags);
    const one = typed === '' ? undefined : await openJob(target, typed);
    const session = one?.session ?? (await openGroup(target));
    const { jobs, ticks } = one
      ? { jobs: [one.job], ticks: choose(one.record!).length }
      : await session.guard(findRetries(session.access, flags, choose));
    if (ticks > (one ? 1 : 0)) {
      await confirm(
        `Run ${counted(ticks, 'tick')} of ${counted(jobs.length, 'job')} again?`,
        flags.yes,
      );
    }
    const progress = new Progress();
    const show = (done: number): void => progress.show('Asking for', done, jobs.length);
    const retried: Retried = await session
      .guard(retryJobs(session, jobs, choose, show))
      .finally(() => progress.clear());
    output.print({ action: 'retry', ...retried }, () => [retryText(retried)]);
    return retried.refused.length === 0 ? EXIT.ok : EXIT.failed;
  },
});

import { JOB_STATES } from '../../jobs/job';
import { readStatus } from '../../status/group-status';
import { summaryOf } from '../../status/troubles';
import { choice } from '../../support/validation';
import { requireHandler } from '../../work/look-up';
import { command } from '../command';
import { CliError, EXIT } from '../exit';
import { named, toggle } from '../flags';
import { openGroup } from '../session';
import { statusLines } from '../status-lines';
import { listingOf, shownStatusOf } from '../status-view';
import { watch } from '../watch';

export const status = command({
  summary: 'show what is in trouble, the master, and each job and handler',
  details:
    'Shows what is in trouble, the master, the standbys in order of succession, the jobs, handlers,\ntasks and locks. With a filter, it lists the first jobs and schedules that match. It writes nothing.',
  flags: {
    handler: named('list the stored schedules of this handler', 'name'),
    prefix: named('list the jobs and schedules whose names begin so', 'text'),
    state: {
      help: 'list those in this state, such as failing',
      value: 'state',
      schema: choice(...JOB_STATES),
    },
    all: toggle('list all that match, or else every job and schedule, as --json does'),
    watch: toggle('keep showing it until Ctrl-C; with --json, one line for each change', 'w'),
    check: toggle('exit with 1 if there is no master, or anything in the group is in trouble'),
  },
  async run({ target, flags, output }) {
    if (flags.watch && flags.check) {
      throw new CliError('usage', '--check gives one verdict, so it cannot go with --watch.');
    }
    const session = await openGroup(target);
    const { access } = session;
    const { handler } = flags;
    if (handler !== undefined) await session.persist(() => requireHandler(access, handler));
    const listing = listingOf({ ...flags, all: flags.all ?? output.isJson });
    // Before a watch too, so that an error which waiting will not cure ends it.
    const found = await session.persist(() => readStatus(access, listing));
    if (flags.watch) await watch(access, listing, output);
    else {
      const shown = await session.persist(() => shownStatusOf(access, found, listing));
      output.print(shown, () => statusLines(shown));
    }
    return flags.check && summaryOf(found).length > 0 ? EXIT.failed : EXIT.ok;
  },
});

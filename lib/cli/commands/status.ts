import { type GroupStatus, readStatus } from '../../status/group-status';
import { troublesOf } from '../../status/troubles';
import { command } from '../command';
import { CliError, EXIT } from '../exit';
import { toggle } from '../flags';
import { openGroup } from '../session';
import { statusLines } from '../status-lines';
import { watch } from '../watch';

export const status = command({
  summary: 'show the master, the queue, and each job with its last and next run',
  details:
    'Shows the master, the standbys in order of succession, the jobs, tasks and locks. It writes nothing.',
  flags: {
    watch: toggle('keep showing it until Ctrl-C; with --json, one line for each change', 'w'),
    check: toggle('exit with 1 if there is no master, or a job or a task is in trouble'),
  },
  async run({ target, flags, output }) {
    if (flags.watch && flags.check) {
      throw new CliError('usage', '--check gives one verdict, so it cannot go with --watch.');
    }
    const session = await openGroup(target);
    // Before a watch too, so that an error which waiting will not cure ends it.
    const found = await session.persist(() => readStatus(session.access));
    if (flags.watch) await watch(session.access, output);
    else output.print(found, () => statusLines(found));
    return flags.check && !isSound(found) ? EXIT.failed : EXIT.ok;
  },
});

function isSound({ master, jobs, tasks }: GroupStatus): boolean {
  // A job that no member has is gone from the code, or switched off.
  const owned = jobs.filter(({ state, conflict }) => state !== 'unowned' || conflict);
  return master !== undefined && troublesOf({ jobs: owned, tasks }).length === 0;
}

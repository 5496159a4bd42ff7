import { readMembership } from '../../status/group-status';
import { printable } from '../../support/text';
import { pruneGroup } from '../../work/prune';
import { command } from '../command';
import { CliError, EXIT } from '../exit';
import { duration, toggle } from '../flags';
import { openGroup } from '../session';

export const prune = command({
  summary: 'delete the records of jobs and tasks that no member knows',
  details:
    'Deletes the znodes of jobs and tasks that no member knows and that were last written\nlong ago, with their history and their pause.',
  flags: {
    'older-than': duration('the time since the last write (default: 30d)'),
    'dry-run': toggle('list the jobs, and delete nothing'),
    force: toggle('prune even a group with no members, in which every job looks forgotten'),
  },
  async run({ target, flags, output }) {
    const session = await openGroup(target);
    const dryRun = flags['dry-run'] ?? false;
    const { members } = await session.persist(() => readMembership(session.access));
    if (members.length === 0 && !dryRun && !flags.force) {
      throw new CliError(
        'failed',
        'The group has no members, so every job looks forgotten. Start the app, or pass --force.',
      );
    }
    const jobs = await session.guard(pruneGroup(session.access, flags['older-than'], dryRun));
    output.print({ dryRun, jobs }, () =>
      jobs.length === 0
        ? ['Nothing to prune.']
        : [dryRun ? 'Would delete:' : 'Deleted:', ...jobs.map((name) => `  ${printable(name)}`)],
    );
    return EXIT.ok;
  },
});

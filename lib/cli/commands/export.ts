import { once } from 'node:events';
import { listed } from '../../support/text';
import { exportGroup, type ExportListener } from '../../work/export';
import { BackupWriter } from '../backup-file';
import { command } from '../command';
import { CliError, EXIT } from '../exit';
import { Progress } from '../progress';
import { openGroup } from '../session';

export const exportCommand = command({
  summary: 'print all stored schedules and handlers, as JSON Lines',
  details:
    'Prints a backup for `import`: the stored schedules and handlers, with their data, pauses\nand progress. It writes nothing to ZooKeeper.',
  flags: {},
  async run({ target }) {
    const session = await openGroup(target);
    const [writer, progress] = [new BackupWriter(), new Progress()];
    const unreadable = new Set<string>();
    const listener: ExportListener = {
      progressed: (done, total) => process.stdout.isTTY || progress.show('Exported', done, total),
      unreadable: (segment) => unreadable.add(segment),
    };
    const print = async (): Promise<void> => {
      process.stdout.write(writer.header(target.name, new Date()));
      for await (const items of exportGroup(
        session.access,
        listener,
        new AbortController().signal,
      )) {
        const text = items.map((item) => writer.line(item)).join('');
        if (!process.stdout.write(text)) await once(process.stdout, 'drain');
      }
    };
    await session.guard(print()).finally(() => progress.clear());
    if (unreadable.size === 0) return EXIT.ok;
    throw new CliError(
      'failed',
      `The export is whole but for these znodes, which are unreadable: ${listed([...unreadable])}.`,
    );
  },
});

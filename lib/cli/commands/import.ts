import { MAX_IMPORTED } from '../../jobs/job';
import { isFinished } from '../../jobs/stored/expiry';
import { dueAtMs } from '../../status/job-status';
import { messageOf } from '../../support/errors';
import { MAX_LISTED, printable } from '../../support/text';
import { unquoted } from '../../support/validation';
import { type BackupItem, Importer } from '../../work/backup';
import { ScheduleWriter } from '../../work/schedule-writer';
import { nodeName } from '../../zookeeper/node-name';
import { ZkError } from '../../zookeeper/protocol';
import { readBackup } from '../backup-file';
import { command } from '../command';
import { CliError, EXIT } from '../exit';
import { toggle } from '../flags';
import { Progress } from '../progress';
import { openGroup, type OperatorSession } from '../session';

/** Two of the writer's batches, so that one is read while the other is written. */
const IN_FLIGHT = 2000;

interface Contents {
  readonly source: BackupItem & { type: 'group' };
  readonly handlers: number;
  /** The names of the schedules' znodes. */
  readonly segments: string[];
  /** How many have a tick that is due. */
  readonly due: number;
}

export const importCommand = command({
  summary: 'load what `export` has printed into a group',
  details:
    "Loads stored schedules and handlers into a group, which may be new. It checks the whole file\nfirst. A schedule that exists takes the file's times, data and pause, and keeps its progress.\nIt is safe to repeat.",
  operand: 'file',
  flags: { 'dry-run': toggle('check the file and count, and write nothing') },
  async run({ target, operand, flags, output }) {
    const [path, dryRun] = [unquoted(operand), flags['dry-run'] ?? false];
    const progress = new Progress();
    try {
      const contents = await check(path, progress);
      const { handlers, segments, due } = contents;
      const session = await openGroup(target, { mayBeNew: true });
      const { client, layout } = session.access;
      const present = new Set(await session.persist(() => client.children(layout.schedules)));
      const added = segments.filter((segment) => !present.has(segment)).length;
      if (present.size + added > MAX_IMPORTED) {
        throw new CliError(
          'failed',
          `The group has ${present.size} schedules, and no room for ${added} more: the limit is ${MAX_IMPORTED}.`,
        );
      }
      const refused = dryRun ? [] : await session.guard(load(session, path, contents, progress));
      progress.clear();
      const schedules = segments.length;
      output.print({ dryRun, handlers, schedules, added, due, refused }, () => [
        `${dryRun ? 'Would import' : 'Imported'} ${schedules - refused.length} schedules and ${handlers} handlers. Of the file's schedules, ${added} are new here, and ${due} have a tick that is due.`,
        ...(refused.length > 0 ? [`${refused.length} were refused:`] : []),
        ...refused.slice(0, MAX_LISTED).map(({ error }) => `  ${printable(error)}`),
      ]);
      return refused.length > 0 ? EXIT.failed : EXIT.ok;
    } finally {
      progress.clear();
    }
  },
});

async function check(path: string, progress: Progress): Promise<Contents> {
  const segments: string[] = [];
  const nowMs = Date.now();
  let [handlers, due] = [0, 0];
  let source: Contents['source'] | undefined;
  for await (const item of readBackup(path)) {
    if (item.type === 'group') source = item;
    else if (item.type === 'handler') handlers++;
    else {
      const { record } = item;
      progress.show('Checked', segments.push(nodeName(record.name)));
      due += Number(!record.paused && !isFinished(record) && dueAtMs(record, nowMs) <= nowMs);
    }
  }
  return { source: source!, handlers, segments, due };
}

/** Gives the schedules that the group would not take. */
async function load(
  session: OperatorSession,
  path: string,
  { source, segments }: Contents,
  progress: Progress,
): Promise<{ name: string; error: string }[]> {
  const { access } = session;
  const { signal } = new AbortController();
  const writer = new ScheduleWriter(access, {
    announces: () => false,
    timeOf: () => access.clock.wallMs(),
  });
  const importer = await session.persist(() => Importer.begin(access, writer, source));
  const refused: { name: string; error: string }[] = [];
  const writes: Promise<void>[] = [];
  let failure: ZkError | undefined;
  let done = 0;
  for await (const item of readBackup(path)) {
    if (item.type === 'handler') {
      await session.persist(() => importer.addHandler(item.record, signal));
    }
    if (item.type !== 'schedule') continue;
    const write = importer.addSchedule(item).catch((error: unknown) => {
      if (error instanceof ZkError && error.code !== 'too-large') failure = error;
      else refused.push({ name: item.record.name, error: messageOf(error) });
    });
    if (writes.push(write) > IN_FLIGHT) await writes.shift();
    if (failure) break;
    progress.show('Imported', ++done, segments.length);
  }
  await Promise.all(writes);
  if (failure) throw failure;
  await importer.end(signal);
  return refused;
}

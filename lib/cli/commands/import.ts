import { MAX_IMPORTED } from '../../jobs/limits';
import { isOverdue } from '../../jobs/state/importing';
import { jobFromJson } from '../../jobs/store/codec';
import { HostJobClock } from '../../jobs/time/job-time';
import { dueAtMs } from '../../status/verdict';
import { messageOf } from '../../support/errors';
import { counted, MAX_LISTED, printable } from '../../support/text';
import { choice, unquoted } from '../../support/validation';
import type { BackupItem, SavedSchedule } from '../../work/backup';
import { Importer } from '../../work/import';
import { ScheduleWriter } from '../../work/schedule-writer';
import { nodeName } from '../../zookeeper/node-name';
import { ZkError } from '../../zookeeper/protocol';
import { readBackup } from '../backup-file';
import { command } from '../command';
import { CliError, EXIT } from '../exit';
import { toggle } from '../flags';
import { Progress } from '../progress';
import { openGroup, type OperatorSession } from '../session';

/**
 * As many schedules as two of the writer's batches hold, so that one batch is read from the file
 * while the other is written.
 */
const IN_FLIGHT = 2000;

interface Contents {
  readonly source: BackupItem & { type: 'group' };
  readonly handlers: number;
  /** The names of the schedules' znodes. */
  readonly segments: string[];
  /** How many schedules have a tick that is due. */
  readonly due: number;
  /** Whether any schedule has work that is over five minutes late. */
  readonly hasOverdue: boolean;
}

export const importCommand = command({
  summary: 'load what `export` has printed into a group',
  details:
    "Loads stored schedules and handlers into a group, which may be new. It checks the whole file\nfirst. A schedule that exists takes the file's times, data and pause, and keeps its progress.\nIt is safe to repeat. An old backup cannot know what has run since, so ticks that are over\nfive minutes late need --overdue.",
  operand: 'file',
  flags: {
    'dry-run': toggle('check the file and count, and write nothing'),
    overdue: {
      help: 'for ticks that are over five minutes late: run them, or record them as missed',
      value: 'run|miss',
      schema: choice('run', 'miss'),
    },
  },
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
      const { access } = session;
      const writer = new ScheduleWriter(access, {
        announces: () => false,
        time: new HostJobClock(access.clock),
      });
      const importer = await session.persist(() =>
        Importer.begin(access, writer, contents.source, flags.overdue === 'miss'),
      );
      const overdue = contents.hasOverdue ? await countOverdue(session, importer, path) : 0;
      if (overdue > 0 && !dryRun && flags.overdue === undefined) {
        throw new CliError(
          'failed',
          `${counted(overdue, 'schedule')} would owe ticks that are over five minutes late, and may have run since the export. Nothing was imported. Pass "--overdue run" to run those ticks, or "--overdue miss" to record them as missed.`,
        );
      }
      const refused = dryRun
        ? []
        : await session.guard(load(session, importer, path, contents, progress));
      progress.clear();
      const schedules = segments.length;
      output.print({ dryRun, handlers, schedules, added, due, overdue, refused }, () => [
        `${dryRun ? 'Would import' : 'Imported'} ${schedules - refused.length} schedules and ${handlers} handlers. Of the file's schedules, ${added} are new here, and ${due} have a tick that is due.`,
        ...(overdue > 0 ? [`Of those, ${overdue} are over five minutes late.`] : []),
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
  let hasOverdue = false;
  let source: Contents['source'] | undefined;
  for await (const item of readBackup(path)) {
    if (item.type === 'group') source = item;
    else if (item.type === 'handler') handlers++;
    else {
      const record = jobFromJson(item.record);
      progress.show('Checked', segments.push(nodeName(record.name)));
      due += Number(dueAtMs({ record, nowMs }) <= nowMs);
      hasOverdue ||= isOverdue(record, nowMs);
    }
  }
  return { source: source!, handlers, segments, due, hasOverdue };
}

/**
 * Counts the schedules that, once imported into this group, would owe work that is over five
 * minutes late. Work that a handler's pause holds is not counted.
 */
async function countOverdue(
  session: OperatorSession,
  importer: Importer,
  path: string,
): Promise<number> {
  const waiting: SavedSchedule[] = [];
  let count = 0;
  const look = async (items: SavedSchedule[]): Promise<void> => {
    const verdicts = await session.persist(() =>
      Promise.all(items.map((item) => importer.willBeOverdue(item))),
    );
    count += verdicts.filter(Boolean).length;
  };
  for await (const item of readBackup(path)) {
    if (item.type === 'handler') await session.persist(() => importer.noteHandler(item.record));
    if (item.type === 'schedule') waiting.push(item);
    if (waiting.length >= IN_FLIGHT || item.type === 'group') await look(waiting.splice(0));
  }
  return count;
}

/** Imports the file, and returns the schedules that the group has refused. */
async function load(
  session: OperatorSession,
  importer: Importer,
  path: string,
  { segments }: Contents,
  progress: Progress,
): Promise<{ name: string; error: string }[]> {
  const { signal } = new AbortController();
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

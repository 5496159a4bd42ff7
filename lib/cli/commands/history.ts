import type { JobHistoryEntry } from '../../jobs/job.types';
import { MAX_SHARDS } from '../../jobs/limits';
import { toHistoryEntry } from '../../jobs/state/entry';
import { historyOf } from '../../jobs/state/packed-history';
import { formatDuration } from '../../support/duration';
import { printable, quoted } from '../../support/text';
import { integer } from '../../support/validation';
import { type LastFailure, readLastFailures } from '../../work/last-failures';
import { command } from '../command';
import { EXIT } from '../exit';
import { coloured, formatTime, table, zoneNote } from '../format';
import { openJob } from './job-actions';

export const history = command({
  summary: 'list the recent runs of a job, with their errors',
  details: 'Lists the recent ticks of a job, newest first: those that ran and those that did not.',
  operand: 'job',
  flags: {
    shard: {
      help: 'of one part of a sharded job, counted from 0',
      value: 'index',
      schema: integer(0, MAX_SHARDS - 1),
    },
  },
  async run({ target, operand: typed, flags, output }) {
    const { session, job, path, record } = await openJob(target, typed);
    const { access, admin } = session;
    // The text for a whole job ends with the last failure of the job or of each shard, which is
    // read separately. So the stacks of the entries need not be fetched.
    const listsFailures = flags.shard === undefined && !output.isJson;
    const entries = listsFailures
      ? historyOf(record!).map(toHistoryEntry)
      : await session.persist(() => admin.history(job, flags.shard));
    const failures: LastFailure[] = listsFailures
      ? await session.persist(() => readLastFailures(access, path!, record!))
      : entries.filter(({ stack }) => stack);
    output.print(entries, () => {
      if (entries.length === 0) return [`Job ${quoted(job)} has not run yet.`];
      const header = ['TICK', 'OUTCOME', 'TOOK', 'REPLICA', 'NOTE'];
      const rows = table([header, ...entries.map(rowOf)]);
      return [...rows, '', ...failures.flatMap(failureLines), zoneNote()];
    });
    return EXIT.ok;
  },
});

function failureLines({ shard, replica, stack, error = '' }: LastFailure): string[] {
  const place = replica === undefined ? '' : ` on ${quoted(replica)}`;
  const title = `The last failure${shard === undefined ? '' : `, shard ${shard}${place}`}:`;
  return [title, ...(stack ?? error).split(/\r?\n/).map((line) => `  ${printable(line)}`), ''];
}

function rowOf(entry: JobHistoryEntry): string[] {
  const { scheduledAt, lastScheduledAt = scheduledAt, attempt = 1, durationMs } = entry;
  const notes = [
    entry.triggered && 'triggered',
    attempt > 1 && `attempt ${attempt}`,
    lastScheduledAt > scheduledAt &&
      `${entry.ticks ?? 'many'} ticks, up to ${formatTime(lastScheduledAt)}`,
    entry.error,
  ];
  return [
    formatTime(scheduledAt),
    coloured(printable(entry.outcome)),
    durationMs === undefined ? '-' : formatDuration(durationMs),
    printable(entry.replica ?? '-'),
    printable(notes.filter(Boolean).join('; ')),
  ];
}

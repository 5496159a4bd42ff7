import type { MasterStatus, MemberStatus } from '../status/group-status';
import type { JobReport } from '../status/job-status';
import { printable, quoted } from '../support/text';
import { coloured, formatRelative, formatTime, table, zoneNote } from './format';
import { handlerLines } from './handler-lines';
import type { ShownStatus } from './status-view';
import { lockLines, taskLines } from './task-lines';

const NONE = '-';
const AWAY = 'connected, but not in the queue, so it takes no work';

/** A group's status, for people. */
export function statusLines(status: ShownStatus): string[] {
  const { summary, group, master, members, jobs, handlers, tasks } = status;
  const standbys = members.filter(({ role }) => role === 'standby');
  const away = members.filter(({ role }) => role === 'away');
  const queue = standbys.map((member, index) => `${index + 1}. ${describe(member)}`);
  const head = table([
    ['Group', printable(group)],
    ['Master', master ? describeMaster(master) : 'none'],
    ...labelled('Queue', queue.length > 0 ? queue : ['empty']),
    ...labelled(
      'Away',
      away.map((member) => `${describe(member)}: ${AWAY}`),
    ),
  ]);
  const top = [
    ...(summary.length === 0 && status.countedAt ? ['Nothing is in trouble.'] : summary),
    ...status.notes,
    '',
    ...head,
    '',
    ...(status.countedAt ? handlerLines(handlers) : ['Counting the stored schedules…', '']),
    ...taskLines(tasks),
    ...lockLines(status),
  ];
  if (jobs.length === 0) return [...top, handlers.length > 0 ? 'No job is listed.' : 'No jobs.'];

  const header = ['JOB', 'STATE', 'SCHEDULE', 'OWNER', 'LAST RUN', 'NEXT RUN'];
  const notes = [...jobs.flatMap(troubleLines), ...jobs.flatMap(progressLines)];
  if (status.hasMore) {
    notes.push(`These are the first ${jobs.length} that match. For all, pass --all.`);
  }
  return [...top, ...table([header, ...jobs.map(rowOf)]), '', ...notes, zoneNote()];
}

function labelled(label: string, lines: string[]): string[][] {
  return lines.map((line, index) => [index === 0 ? label : '', line]);
}

function describe({ id, host, pid }: MemberStatus | MasterStatus): string {
  return printable(id === `${host}:${pid}` ? id : `${id} (${host}, pid ${pid})`);
}

function describeMaster(master: MasterStatus): string {
  const since = `, since ${formatTime(master.since)}`;
  return `${describe(master)}, term ${master.term}${since}`;
}

function rowOf(job: JobReport): string[] {
  const { lastRun, nextRunAt } = job;
  const remarks = [
    `${job.schedule} ${job.timeZone}`,
    job.shards && `${job.shards} shards`,
    job.handler && `handler ${job.handler}`,
  ];
  const outcome = lastRun && coloured(printable(lastRun.outcome));
  return [
    printable(job.name),
    // `ok` and `finished` are shown in green only if the job's last run has succeeded.
    /ok|finished/.test(job.state) && lastRun?.outcome !== 'succeeded'
      ? job.state
      : coloured(job.state),
    printable(remarks.filter(Boolean).join(', ')),
    printable(job.owner ?? NONE),
    lastRun?.startedAt ? `${outcome} ${formatRelative(lastRun.startedAt)}` : NONE,
    nextRunAt ? `${formatTime(nextRunAt)} (${formatRelative(nextRunAt)})` : NONE,
  ];
}

function progressLines(job: ShownStatus['jobs'][number]): string[] {
  const { name, running, conflict, parts = [], waitingTriggers } = job;
  const checkpoint = JSON.stringify(running?.checkpoint) as string | undefined;
  return [
    conflict,
    ...parts.map(printable),
    checkpoint && `its run is at the checkpoint ${printable(checkpoint)}.`,
    waitingTriggers.length > 0 && `waiting triggers: ${waitingTriggers.length}.`,
  ].flatMap((note) => (note ? `Job ${quoted(name)}: ${note}` : []));
}

/** Describes the job's trouble below the table, since its row has no room for that. */
function troubleLines({ name, trouble, lastFailure }: JobReport): string[] {
  if (trouble === undefined) return [];
  if (!trouble.endsWith(':')) return [`Job ${quoted(name)}: ${trouble}`];
  return [`Job ${quoted(name)} ${trouble} ${printable(lastFailure?.error ?? '')}`];
}

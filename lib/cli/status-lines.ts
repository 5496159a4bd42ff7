import type { GroupStatus, MasterStatus, MemberStatus } from '../status/group-status';
import type { JobReport } from '../status/job-report';
import { printable, quoted } from '../support/text';
import { coloured, formatRelative, formatTime, table, zoneNote } from './format';
import { lockLines, taskLines } from './task-lines';

const NONE = '-';

/** A group's status, for people. */
export function statusLines({ group, master, members, jobs, tasks, locks }: GroupStatus): string[] {
  const standbys = members.filter(({ role }) => role === 'standby');
  const away = members.filter(({ role }) => role === 'away');
  const queue = standbys.map((member, index) => `${index + 1}. ${describe(member)}`);
  const head = table([
    ['Group', printable(group)],
    ['Master', master ? describeMaster(master) : 'none'],
    ...labelled('Queue', queue.length > 0 ? queue : ['empty']),
    ...labelled('Away', away.map(describe)),
  ]);
  const top = [...head, '', ...taskLines(tasks), ...lockLines(locks)];
  if (jobs.length === 0) return [...top, 'No jobs.'];

  const header = ['JOB', 'STATE', 'SCHEDULE', 'OWNER', 'LAST RUN', 'NEXT RUN'];
  const notes = [...jobs.flatMap(notesOn), ...jobs.flatMap(progressOf)];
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
    coloured(job.state),
    printable(remarks.filter(Boolean).join(', ')),
    printable(job.owner ?? NONE),
    lastRun?.startedAt ? `${outcome} ${formatRelative(lastRun.startedAt)}` : NONE,
    nextRunAt ? `${formatTime(nextRunAt)} (${formatRelative(nextRunAt)})` : NONE,
  ];
}

function progressOf({ name, running, conflict, waitingTriggers: { length } }: JobReport): string[] {
  const checkpoint = JSON.stringify(running?.checkpoint) as string | undefined;
  return [
    conflict,
    checkpoint && `its run is at the checkpoint ${printable(checkpoint)}.`,
    length > 0 && `waiting triggers: ${length}.`,
  ].flatMap((note) => (note ? `Job ${quoted(name)}: ${note}` : []));
}

/** What a row has no room for. */
function notesOn({ name, state, trouble, lastFailure }: JobReport): string[] {
  if (trouble === undefined) return [];
  if (state !== 'failing') return [`Job ${quoted(name)}: ${trouble}`];
  return [`Job ${quoted(name)} ${trouble} ${printable(lastFailure?.error ?? '')}`];
}

import type { GroupStatus, MasterStatus, MemberStatus } from '../status/group-status';
import type { JobReport } from '../status/job-report';
import { printable, quoted } from '../support/text';
import { coloured, formatDuration, formatRelative, formatTime, table, zoneNote } from './format';

const NONE = '-';

/** A group's status, for people. */
export function statusLines({ group, master, members, jobs }: GroupStatus): string[] {
  const standbys = members.filter(({ role }) => role === 'standby');
  const away = members.filter(({ role }) => role === 'away');
  const queue = standbys.map((member, index) => `${index + 1}. ${describe(member)}`);
  const head = table([
    ['Group', printable(group)],
    ['Master', master ? describeMaster(master) : 'none'],
    ...labelled('Queue', queue.length > 0 ? queue : ['empty']),
    ...labelled('Away', away.map(describe)),
  ]);
  if (jobs.length === 0) return [...head, '', 'No jobs.'];

  const header = ['JOB', 'STATE', 'SCHEDULE', 'OWNER', 'LAST RUN', 'NEXT RUN'];
  const notes = jobs.flatMap(notesOn);
  return [...head, '', ...table([header, ...jobs.map(rowOf)]), '', ...notes, zoneNote()];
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
  const outcome = lastRun && coloured(printable(lastRun.outcome));
  return [
    printable(job.name),
    coloured(job.state),
    printable(`${job.schedule} ${job.timeZone}${job.shards ? `, ${job.shards} shards` : ''}`),
    printable(job.owner ?? NONE),
    lastRun?.startedAt ? `${outcome} ${formatRelative(lastRun.startedAt)}` : NONE,
    nextRunAt ? `${formatTime(nextRunAt)} (${formatRelative(nextRunAt)})` : NONE,
  ];
}

/** What a row has no room for. */
function notesOn({ name, state, overdueMs, running, lastFailure }: JobReport): string[] {
  const subject = `Job ${quoted(name)}`;
  if (state === 'unowned') return [`${subject}: no member can run it.`];
  if (state === 'stuck') {
    return [
      `${subject}: its run was aborted, and has not returned. Restart the replica that runs it.`,
    ];
  }
  if (state === 'overdue') {
    const cause = running ? `, behind a run on ${quoted(running.replica ?? '')}` : '';
    return [`${subject}: a tick has waited for ${formatDuration(overdueMs)}${cause}.`];
  }
  if (state !== 'failing' || !lastFailure) return [];
  return [`${subject} ${printable(`${lastFailure.outcome}: ${lastFailure.error ?? ''}`)}`];
}

/** The tasks and locks of a group's status, for people. */
import type { LockStatus } from '../status/lock-report';
import type { PartitionReport, TaskReport } from '../status/task-report';
import { printable } from '../support/text';
import { coloured, formatRelative, table } from './format';

const MAX_LOCK_ROWS = 10;

export function taskLines(tasks: TaskReport[]): string[] {
  if (tasks.length === 0) return [];
  const rows = tasks.flatMap(({ name, state, partitions }) =>
    partitions.map(({ index, replica, startedAt, ...partition }) => [
      index === 0 ? printable(name) : '',
      index === 0 ? coloured(state) : '',
      String(index),
      printable(replica ?? '-'),
      startedAt ? formatRelative(startedAt) : '-',
      partition.stuck ? 'stuck' : printable(failureText(partition)),
    ]),
  );
  return [...table([['TASK', 'STATE', 'PARTITION', 'REPLICA', 'STARTED', 'FAILURE'], ...rows]), ''];
}

function failureText({ failures, error, failedOn }: Partial<PartitionReport>): string {
  const place = failedOn === undefined ? '' : `, last on ${failedOn}`;
  return error === undefined ? '' : `${failures} in a row${place}: ${error}`;
}

/** A lock that was taken a moment ago, and that nobody waits for, is only counted. */
export function lockLines({ locks: all, lockCount }: LockStatus): string[] {
  if (lockCount === 0) return [];
  const locks = all
    .filter(({ waiting, heldSince }) => waiting > 0 || heldSince)
    .slice(0, MAX_LOCK_ROWS);
  if (locks.length === 0) return [`Locks held: ${lockCount}. Nobody waits for one.`, ''];
  const rows = locks.map(({ name, holder, askedAt, heldSince, waiting, waiters }) => [
    printable(name),
    printable(holder),
    formatRelative(askedAt),
    heldSince ? formatRelative(heldSince) : '-',
    String(waiting),
    printable(waiters.join(', ')),
  ]);
  const header = ['LOCK', 'HOLDER', 'ASKED', 'TAKEN', 'WAITING', 'NEXT'];
  const more =
    lockCount > locks.length
      ? [`These are ${locks.length} of ${lockCount} locks, the longest lines first.`]
      : [];
  return [...table([header, ...rows]), ...more, ''];
}

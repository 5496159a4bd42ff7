/** The tasks and locks of a group's status, for people. */
import type { LockStatus } from '../status/lock-report';
import type { TaskReport } from '../status/task-report';
import { printable } from '../support/text';
import { coloured, formatRelative, table } from './format';

export function taskLines(tasks: TaskReport[]): string[] {
  if (tasks.length === 0) return [];
  const rows = tasks.flatMap(({ name, state, partitions }) =>
    partitions.map(({ index, replica, startedAt, stuck, failures, error }) => [
      index === 0 ? printable(name) : '',
      index === 0 ? coloured(state) : '',
      String(index),
      printable(replica ?? '-'),
      startedAt ? formatRelative(startedAt) : '-',
      stuck ? 'stuck' : error === undefined ? '' : printable(`${failures} in a row: ${error}`),
    ]),
  );
  return [...table([['TASK', 'STATE', 'PARTITION', 'REPLICA', 'STARTED', 'FAILURE'], ...rows]), ''];
}

export function lockLines({ locks, lockCount }: LockStatus): string[] {
  if (locks.length === 0) return [];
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

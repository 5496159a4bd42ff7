/** The tasks and locks of a group's status, for people. */
import type { LockReport } from '../status/lock-report';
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

export function lockLines(locks: LockReport[]): string[] {
  if (locks.length === 0) return [];
  const rows = locks.map(({ name, holder, askedAt, waiting }) => [
    printable(name),
    printable(holder),
    formatRelative(askedAt),
    String(waiting),
  ]);
  return [...table([['LOCK', 'HOLDER', 'ASKED', 'WAITING'], ...rows]), ''];
}

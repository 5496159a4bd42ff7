/**
 * Stored schedules, declared jobs and tasks share one set of names. This file decides which kind of
 * work a name belongs to, with no I/O.
 */
import { range } from '../support/lists';
import { declaredKeys, keyOf } from './placement';

export const MAX_PARTITIONS = 256;

export type Kind = 'stored' | 'declared' | 'task';

/** The records that exist under one name. */
export interface RecordsOfName extends Record<Kind, boolean> {
  /** The stored schedule's handler. Undefined if there is no such schedule, or it has finished. */
  readonly handler: string | undefined;
}

/** Members announce a handler under this name, which no job can have. */
export function announcedName(handler: string): string {
  return `handler\n${handler}`;
}

export function handlerKeys(handler: string): string[] {
  return (['master', 'spread'] as const).map((variant) => keyOf(announcedName(handler), variant));
}

/**
 * The key includes the count of partitions. So members that declare different counts, as during a
 * deploy, do not share the task.
 */
export function taskKey(name: string, partitions: number): string {
  return keyOf(`task\n${name}`, `${partitions} shards`);
}

/** A member that has the task announces one of these keys. */
export function taskKeys(name: string): string[] {
  return range(MAX_PARTITIONS).map((index) => taskKey(name, index + 1));
}

/** Whether a member has work of this kind under the name, with or without a record. */
export function isLive(
  kind: Kind,
  name: string,
  handler: string | undefined,
  keys: Set<string>,
): boolean {
  const storedKeys = handler === undefined ? [] : handlerKeys(handler);
  const own = kind === 'stored' ? storedKeys : (kind === 'task' ? taskKeys : declaredKeys)(name);
  return own.some((key) => keys.has(key));
}

/**
 * A name belongs to its stored schedule while that schedule has not finished. Otherwise, work that
 * a member announces wins over a leftover record.
 */
export function kindOf(name: string, records: RecordsOfName, keys: Set<string>): Kind | undefined {
  if (records.handler !== undefined) return 'stored';
  const kinds: Kind[] = ['stored', 'declared', 'task'];
  return (
    kinds.find((kind) => isLive(kind, name, undefined, keys)) ?? kinds.find((kind) => records[kind])
  );
}

/** For the log and the status. `other` is what the code declares. */
export function conflictText(other: 'declared' | 'task'): string {
  const noun = other === 'task' ? 'task' : 'declared job';
  return `A stored schedule and a ${noun} have this name, and only the schedule runs. Unschedule the one, or rename the other.`;
}

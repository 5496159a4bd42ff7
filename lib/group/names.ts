/** Stored schedules, declared jobs and tasks share their names. Which of them has one? No I/O. */
import { declaredKeys, keyOf } from './placement';

export const MAX_PARTITIONS = 256;

export type Kind = 'stored' | 'declared' | 'task';

/** The records that exist under one name. For a stored schedule it is the name of its handler. */
export interface Namesakes {
  readonly stored?: string;
  readonly declared?: boolean;
  readonly task?: boolean;
}

/** Members announce a handler under this name, which is no job's. */
export function announcedName(handler: string): string {
  return `handler\n${handler}`;
}

export function handlerKeys(handler: string): string[] {
  return (['master', 'spread'] as const).map((variant) => keyOf(announcedName(handler), variant));
}

/** Members that differ in the count, during a deploy, do not share the task. */
export function taskKey(name: string, partitions: number): string {
  return keyOf(`task\n${name}`, `${partitions} shards`);
}

/** A member that has the task announces one of these. */
export function taskKeys(name: string): string[] {
  return Array.from({ length: MAX_PARTITIONS }, (_, index) => taskKey(name, index + 1));
}

/**
 * The kinds that a member has under the name, whether or not they have a record. The first has the
 * name. That is a stored schedule if it can be, since its call came before the deploy.
 */
export function liveKinds(name: string, handler: string | undefined, keys: Set<string>): Kind[] {
  const keysOf: [Kind, string[]][] = [
    ['stored', handler === undefined ? [] : handlerKeys(handler)],
    ['declared', declaredKeys(name)],
    ['task', taskKeys(name)],
  ];
  return keysOf.flatMap(([kind, own]) => (own.some((key) => keys.has(key)) ? kind : []));
}

/** What a member has wins over a record that is left over. */
export function kindOf(name: string, records: Namesakes, keys: Set<string>): Kind | undefined {
  const kinds: Kind[] = ['stored', 'declared', 'task'];
  const isThere = (kind: Kind): boolean => (records[kind] ?? false) !== false;
  return liveKinds(name, records.stored, keys)[0] ?? kinds.find(isThere);
}

/** For the log and the status. `other` is what the code declares. */
export function conflictText(other: 'declared' | 'task', storedRuns: boolean): string {
  const noun = other === 'task' ? 'task' : 'declared job';
  const runs = storedRuns
    ? 'the schedule runs'
    : `the ${noun} runs, as no replica has the schedule's handler`;
  return `A stored schedule and a ${noun} have this name, and only ${runs}. Unschedule the one, or rename the other.`;
}

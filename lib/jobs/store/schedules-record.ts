import * as v from 'valibot';
import type { GroupAccess } from '../../group/access';
import { newerFormat } from '../../zookeeper/record';
import { RecordNode } from '../../zookeeper/record-node';

/** The record in the `schedules` znode, which is the parent of all stored schedules. */
export const SchedulesRecord = v.looseObject({
  /** The latest tick of any one-off that was cleared away to make room. */
  clearedThrough: v.optional(v.number()),
  /** The groups from which backups were last imported, newest first. */
  origins: v.optional(v.array(v.string())),
});

/** A group remembers this many of the groups from which it has imported. */
const MAX_ORIGINS = 16;

/**
 * Moves the stored `clearedThrough` forward to the given time, and notes the origin of a backup if
 * one is given.
 */
export async function markSchedules(
  { client, layout }: GroupAccess,
  { clearedThrough = -Infinity, origin }: { clearedThrough?: number; origin?: string },
  signal: AbortSignal,
): Promise<void> {
  await new RecordNode(client, layout.schedules, SchedulesRecord).update(({ kind, record }) => {
    if (kind === 'newer') throw newerFormat('The group');
    const isLater = clearedThrough > (record?.clearedThrough ?? -Infinity);
    const marked = isLater ? { ...record, clearedThrough } : record;
    if (origin === undefined) return isLater ? marked : undefined;
    const origins = [...new Set([origin, ...(record?.origins ?? [])])].slice(0, MAX_ORIGINS);
    return { ...marked, origins };
  }, signal);
}

import * as v from 'valibot';
import type { GroupAccess } from '../../group/access';
import { newerFormat } from '../../zookeeper/record';
import { RecordNode } from '../../zookeeper/record-node';

/** What the parent of all schedules holds. */
export const SchedulesRecord = v.looseObject({
  /** The latest time of a one-off that had to make room. */
  clearedThrough: v.optional(v.number()),
  /** Where the last backups that were imported came from. */
  origins: v.optional(v.array(v.string())),
});

/** How many of the groups that it has imported from a group remembers. */
const MAX_ORIGINS = 16;

/** Moves `clearedThrough` forward to that time, and notes the origin of a backup if there is one. */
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

import * as v from 'valibot';

/** What the parent of all schedules holds. */
export const SchedulesRecord = v.looseObject({
  /** The latest time of a one-off that had to make room. */
  clearedThrough: v.optional(v.number()),
  /** Where the last backups that were imported came from. */
  origins: v.optional(v.array(v.string())),
});

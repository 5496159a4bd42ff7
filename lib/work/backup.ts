/** The items of a backup: a group's stored schedules and handlers, in a form that any group can take in. */
import * as v from 'valibot';
import type { GroupAccess } from '../group/access';
import { MAX_SHARDS } from '../jobs/limits';
import type { JobRecord } from '../jobs/state/record';
import { step } from '../jobs/state/step';
import { JobJson, JSON_TEXT, ShardJson } from '../jobs/store/codec';
import { HandlerRecord } from '../jobs/store/handler-record';
import { SchedulesRecord } from '../jobs/store/schedules-record';
import { tryParse } from '../jobs/time/schedule';
import { MAX_JSON_BYTES } from '../support/json';
import { NAME } from '../support/validation';
import { decode } from '../zookeeper/record';

const Named = v.nonOptional(NAME);

export const BackupItem = v.variant('type', [
  v.object({
    type: v.literal('group'),
    /** Tells this group from one of the same name in another ensemble. */
    origin: v.pipe(v.string(), v.maxLength(64)),
    clearedThrough: v.optional(v.number()),
  }),
  v.object({
    type: v.literal('handler'),
    record: v.pipe(
      HandlerRecord,
      v.check(({ name }) => v.is(Named, name)),
    ),
  }),
  v.object({
    type: v.literal('schedule'),
    record: v.pipe(
      JobJson,
      v.check(({ name, handler }) => v.is(Named, name) && v.is(Named, handler)),
      v.check(
        ({ schedule }) => tryParse(schedule) !== undefined,
        'this host cannot read its time or its zone',
      ),
    ),
    data: v.optional(
      v.pipe(
        v.string(),
        v.maxBytes(MAX_JSON_BYTES),
        v.check((text) => v.is(JSON_TEXT, text)),
      ),
    ),
    shards: v.optional(
      v.array(
        v.tuple([v.pipe(v.number(), v.integer(), v.minValue(0), v.ltValue(MAX_SHARDS)), ShardJson]),
      ),
    ),
  }),
]);
export type BackupItem = v.InferOutput<typeof BackupItem>;
export type SavedSchedule = BackupItem & { type: 'schedule' };

/** For a removed schedule, of which an earlier release has left the data in place. */
export function withoutPast(record: JobRecord): JobRecord {
  return step({ ...record, run: undefined }, { type: 'remove' }, 0);
}

/** The first member makes `queue`, and nobody writes it, so its zxid and time are this group's alone. */
export async function readMarks({
  client,
  layout,
}: GroupAccess): Promise<{ origin: string; clearedThrough?: number; origins?: string[] }> {
  const [queue, parent] = await Promise.all([
    client.stat(layout.queue),
    client.get(layout.schedules),
  ]);
  const { czxid, mtimeMs } = queue ?? parent?.stat ?? {};
  return { ...decode(SchedulesRecord, parent?.data).record, origin: `${czxid}-${mtimeMs}` };
}

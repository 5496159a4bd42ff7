/**
 * The items of a backup: a group's stored schedules and handlers, in a form that any group can
 * import.
 */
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
    /** Tells the exported group apart from a group of the same name in another ensemble. */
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

/**
 * Erases the run, the data and the history from the record of a removed schedule. A record that an
 * earlier release has removed may still have its data.
 */
export function withoutPast(record: JobRecord): JobRecord {
  return step({ ...record, run: undefined }, { type: 'remove' }, 0);
}

/**
 * Gives the group's `origin`, and the marks that are stored on `schedules`. The origin is the zxid
 * and the time of the znode `queue`. The first member creates that znode and nobody writes it, so
 * the pair identifies this group.
 */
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

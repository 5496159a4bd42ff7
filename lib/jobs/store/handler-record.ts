/** A handler's record. It holds the handler's pause, and a copy of its options for display. */
import * as v from 'valibot';
import type { GroupAccess } from '../../group/access';
import { quoted } from '../../support/text';
import { pathIn } from '../../zookeeper/node-name';
import { readRecord } from '../../zookeeper/read-records';
import { newerFormat } from '../../zookeeper/record';
import { RecordNode } from '../../zookeeper/record-node';

/** What the group's budget is charged for one handler's record. */
export const HANDLER_BYTES = 3200;

export const HandlerRecord = v.looseObject({
  name: v.string(),
  /** The handler's options on the replica that wrote them last. */
  options: v.optional(
    v.looseObject({
      placement: v.string(),
      concurrency: v.number(),
      shards: v.optional(v.number()),
      /** The status allows for the waits that the rate limit causes. */
      rateLimit: v.optional(v.object({ max: v.number(), perMs: v.number() })),
    }),
  ),
  /** When the handler was paused, on the server's clock. It is unset while there is no pause. */
  pausedAt: v.optional(v.number()),
});
export type HandlerRecord = v.InferOutput<typeof HandlerRecord>;

/** 0.3.0 takes a record without this field for garbage, and then loses the pause. */
const REQUIRED_BY_0_3 = { waited: [] };

/** When the handler was paused, if it is. */
export async function readPausedAt(
  { client, layout }: Pick<GroupAccess, 'client' | 'layout'>,
  name: string,
): Promise<number | undefined> {
  return (await readRecord(client, pathIn(layout.handlers, name), HandlerRecord))?.pausedAt;
}

/** Edits the record, and creates it if it is missing. Gives false if `change` changes nothing. */
export async function editHandler(
  { client, layout, budget }: Pick<GroupAccess, 'client' | 'layout' | 'budget'>,
  name: string,
  change: (record: HandlerRecord) => HandlerRecord,
  signal: AbortSignal,
): Promise<boolean> {
  const node = new RecordNode(client, pathIn(layout.handlers, name), HandlerRecord);
  if (!(await node.find())) await budget.spend(HANDLER_BYTES, 'work');
  return node.update(({ kind, record }) => {
    if (kind === 'newer') throw newerFormat(`Handler ${quoted(name)}`);
    const next = change(record ?? { name, ...REQUIRED_BY_0_3 });
    return JSON.stringify(next) === JSON.stringify(record) ? undefined : next;
  }, signal);
}

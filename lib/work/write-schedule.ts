/**
 * Writes one stored schedule: its record, its data and the shards of a backup, in one transaction.
 */
import type { GroupAccess } from '../group/access';
import { blankRecord, type JobRecord } from '../jobs/state/record';
import { type JobChange, step } from '../jobs/state/step';
import { shardToJson } from '../jobs/store/codec';
import { DATA_PREFIX, dataFieldsOf } from '../jobs/store/data';
import { type JobNode, chargedBytesOf } from '../jobs/store/job-node';
import type { ScheduleRequest } from '../jobs/stored/define-schedule';
import { quoted } from '../support/text';
import type { Write } from '../zookeeper/protocol';
import { encode, newerFormat } from '../zookeeper/record';
import type { Reading } from '../zookeeper/record-node';
import { bytesOf, childrenOf } from './footprint';

interface Target {
  readonly node: JobNode;
  /** Undefined if the znode is missing. */
  readonly base: Reading<JobRecord> | undefined;
  /** The moment from which a new expression or interval gives ticks. */
  readonly nowMs: number;
  /** Is called just before the write is sent. */
  readonly onWrite: () => void;
}

/** Gives false if the znode has changed, or has been created, since `base` was read. */
export async function writeSchedule(
  access: GroupAccess,
  request: ScheduleRequest,
  { node, base, nowMs, onWrite }: Target,
  signal: AbortSignal,
): Promise<boolean> {
  const { name, restored: backup } = request;
  const { path } = node;
  if (base?.kind === 'newer') throw newerFormat(`Job ${quoted(name)}`);
  const old = base?.record ?? blankRecord(name);
  const children = base ? await childrenOf(access, { path, ...base }) : [];
  const oldData = children.find((child) => child.name === old.definition.dataNode);
  const data = dataFieldsOf(request.data, oldData && old.definition);

  const { placement, shards } = (old.isRemoved && backup ? backup.record : old).definition;
  const { schedule, zoneIsPinned, handler } = request;
  const times = { ...schedule.source, zoneIsPinned };
  const change = {
    definition: { times, schedule, placement, shards, handler, ...data },
    formerData: oldData?.data,
  };
  const event: JobChange = backup
    ? { type: 'import', ...change, backup, isMissing: !base }
    : { type: 'define', ...change };
  const record = step(old, event, nowMs);
  if (record === old) return true;

  const added: [name: string, text: string, bytes: number][] = [];
  if (data.dataNode !== undefined && data.dataNode !== oldData?.name) {
    added.push([data.dataNode, request.data!, Buffer.byteLength(request.data!)]);
  }
  for (const [index, shard] of (!base && backup?.isNewHere && backup.shards) || []) {
    const text = encode(shardToJson(shard));
    added.push([String(index), text, chargedBytesOf(shard, Buffer.byteLength(text))]);
  }
  const unused = children.filter(
    (child) => child.name.startsWith(DATA_PREFIX) && child.name !== data.dataNode,
  );
  const writes = [
    ...added.map(([child, text]): Write => ({
      op: 'create',
      path: `${path}/${child}`,
      mode: 'persistent',
      data: text,
    })),
    ...unused.map(({ deletion }) => deletion),
  ];
  const otherBytes =
    added.reduce((sum, [, , bytes]) => sum + path.length + bytes, 0) - bytesOf(unused);
  const options = { payer: 'call', edited: name, writes, otherBytes } as const;
  onWrite();
  return base
    ? (await node.write(base, record, signal, options)) !== undefined
    : node.create(record, options);
}

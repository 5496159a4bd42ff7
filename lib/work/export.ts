/** Reads a group as the items of a backup. It writes nothing. */
import * as v from 'valibot';
import type { GroupAccess } from '../group/access';
import { hasTicksToKeep } from '../jobs/state/expiry';
import { portableJob, portableShard } from '../jobs/state/importing';
import {
  JOB_CODEC,
  jobToJson,
  JSON_TEXT,
  SHARD_CODEC,
  type ShardJson,
  shardToJson,
} from '../jobs/store/codec';
import { HandlerRecord } from '../jobs/store/handler-record';
import type { Znode } from '../zookeeper/protocol';
import { readRecords } from '../zookeeper/read-records';
import { decode, newerFormat } from '../zookeeper/record';
import { type BackupItem, readMarks, type SavedSchedule, withoutPast } from './backup';
import { childrenOf, isShard } from './footprint';

const READ_AT_ONCE = 500;

export interface ExportListener {
  progressed(done: number, total: number): void;
  /** Is called for a schedule that is left out, because its record or its data cannot be read. */
  unreadable(segment: string): void;
}

/**
 * The group's item comes last, so that its `clearedThrough` covers all the one-offs that were
 * cleared away during the export.
 */
export async function* exportGroup(
  access: GroupAccess,
  listener: ExportListener,
  signal: AbortSignal,
): AsyncGenerator<BackupItem[]> {
  const { client, layout } = access;
  const persist = <T>(work: () => Promise<T>): Promise<T> => client.persist(work, signal);
  await persist(() => client.sync(layout.root));
  const handlers = await persist(() => readRecords(client, layout.handlers, HandlerRecord));
  yield handlers.map(({ record }) => ({ type: 'handler', record }));
  const segments = ((await persist(() => client.children(layout.schedules))) ?? []).toSorted();
  const read = (from: number): Promise<BackupItem[][]> =>
    persist(() =>
      Promise.all(
        segments
          .slice(from, from + READ_AT_ONCE)
          .map((segment) => savedOf(access, segment, listener)),
      ),
    );
  for (let from = 0; from < segments.length; from += READ_AT_ONCE) {
    yield (await read(from)).flat();
    listener.progressed(Math.min(from + READ_AT_ONCE, segments.length), segments.length);
  }
  const { origin, clearedThrough } = await persist(() => readMarks(access));
  yield [{ type: 'group', origin, clearedThrough }];
}

async function savedOf(
  access: GroupAccess,
  segment: string,
  listener: ExportListener,
): Promise<SavedSchedule[]> {
  const path = `${access.layout.schedules}/${segment}`;
  for (let last: Znode | undefined; ;) {
    const znode = await access.client.get(path);
    const { kind, record } = decode(JOB_CODEC, znode?.data);
    if (kind === 'newer') throw newerFormat(`The znode ${path}`);
    if (!znode || kind === 'empty') return [];
    if (record?.isRemoved && !hasTicksToKeep(record, access.clock.wallMs())) return [];
    if (!record || znode.stat.mzxid === last?.stat.mzxid) return (listener.unreadable(segment), []);
    if (record.isRemoved) return [{ type: 'schedule', record: jobToJson(withoutPast(record)) }];

    const { data: ownData, dataNode } = record.definition;
    const children = await childrenOf(access, { path, stat: znode.stat, record });
    const data = ownData ?? children.find(({ name }) => name === dataNode)?.data;
    last = znode;
    // The schedule's data has just been replaced, or is lost. The next round reads the record
    // again, and takes the data for lost if the record is unchanged.
    if (dataNode !== undefined && !v.is(JSON_TEXT, data)) continue;
    const shards = children.flatMap(({ name, data: text }): [number, ShardJson][] => {
      const shard = isShard(name) ? decode(SHARD_CODEC, text).record : undefined;
      return shard
        ? [[Number(name), shardToJson(portableShard(shard, record.run?.split?.serial))]]
        : [];
    });
    return [
      {
        type: 'schedule',
        record: jobToJson(portableJob(record)),
        shards: shards.length > 0 ? shards : undefined,
        data,
      },
    ];
  }
}

/** A group's stored schedules and handlers, as a stream of items that any group can take in. */
import * as v from 'valibot';
import type { GroupAccess } from '../group/access';
import { MAX_SHARDS } from '../jobs/job';
import { removed } from '../jobs/record/edits';
import { JobRecord, JSON_TEXT, ShardRecord } from '../jobs/record/records';
import { hasTicksToKeep, SchedulesRecord } from '../jobs/stored/expiry';
import { HandlerRecord, storeHandler, switchHandler } from '../jobs/stored/handler-record';
import { portable, type Shards } from '../jobs/stored/restore';
import { tryParse } from '../jobs/time/schedule';
import { MAX_JSON_BYTES } from '../support/json';
import { NAME } from '../support/validation';
import type { Znode } from '../zookeeper/protocol';
import { readRecords } from '../zookeeper/read-records';
import { decode, newerFormat } from '../zookeeper/record';
import { RecordNode } from '../zookeeper/record-node';
import { childrenOf, isShard } from './footprint';
import type { ScheduleWriter } from './schedule-writer';

const READ_AT_ONCE = 500;
/** How many of the groups that it has imported from a group remembers. */
const MAX_ORIGINS = 16;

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
      JobRecord,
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
        v.tuple([
          v.pipe(v.number(), v.integer(), v.minValue(0), v.ltValue(MAX_SHARDS)),
          ShardRecord,
        ]),
      ),
    ),
  }),
]);
export type BackupItem = v.InferOutput<typeof BackupItem>;
export type SavedSchedule = BackupItem & { type: 'schedule' };

export interface ExportListener {
  progressed(done: number, total: number): void;
  /** It has no record or no data that could be run. */
  unreadable(segment: string): void;
}

/** The group's item comes last, so that its mark covers all that was cleared away meanwhile. */
export async function* exportGroup(
  access: GroupAccess,
  listener: ExportListener,
  signal: AbortSignal,
): AsyncGenerator<BackupItem[]> {
  const { client, layout } = access;
  const persist = <T>(work: () => Promise<T>): Promise<T> => client.persist(work, signal);
  await persist(() => client.sync(layout.root));
  const handlers = await persist(() => readRecords(client, layout.handlers, HandlerRecord));
  yield handlers.map(({ record }) => ({ type: 'handler', record: { ...record, line: undefined } }));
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
    const { kind, record } = decode(JobRecord, znode?.data);
    if (kind === 'newer') throw newerFormat(`The znode ${path}`);
    if (!znode || kind === 'empty') return [];
    if (record?.removed && !hasTicksToKeep(record, access.clock.wallMs())) return [];
    if (!record || znode.stat.mzxid === last?.stat.mzxid) return (listener.unreadable(segment), []);
    if (record.removed) return [{ type: 'schedule', ...portable(withoutPast(record), []) }];

    const children = await childrenOf(access, { path, stat: znode.stat, record });
    const data = record.data ?? children.find(({ name }) => name === record.dataNode)?.data;
    last = znode;
    // Its data has just been replaced, or is lost.
    if (record.dataNode !== undefined && !v.is(JSON_TEXT, data)) continue;
    const shards = children.flatMap(({ name, data: text }): Shards => {
      const shard = isShard(name) ? decode(ShardRecord, text).record : undefined;
      return shard ? [[Number(name), shard]] : [];
    });
    return [{ type: 'schedule', ...portable(record, shards), data }];
  }
}

/** For a removed schedule, of which an earlier release has left the data in place. */
function withoutPast(record: JobRecord): JobRecord {
  const rest = { ...record, claim: undefined };
  return removed(rest) ?? rest;
}

/** The first member makes `queue`, and nobody writes it, so its zxid and time are this group's alone. */
async function readMarks({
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

/** Takes in the items of one backup. Each step is safe to repeat. */
export class Importer {
  private constructor(
    private readonly access: GroupAccess,
    private readonly writer: ScheduleWriter,
    private readonly source: BackupItem & { type: 'group' },
    private readonly isNewHere: boolean,
  ) {}

  static async begin(
    access: GroupAccess,
    writer: ScheduleWriter,
    source: BackupItem & { type: 'group' },
  ): Promise<Importer> {
    await access.client.sync(access.layout.root);
    const { origin, origins = [] } = await readMarks(access);
    return new Importer(access, writer, source, ![origin, ...origins].includes(source.origin));
  }

  /** Its options are left to the replicas that have it. */
  async addHandler({ name, waited, pausedAt }: HandlerRecord, signal: AbortSignal): Promise<void> {
    const { access } = this;
    await storeHandler(access, { name, waited }, signal);
    if (pausedAt === undefined || !this.isNewHere) return;
    await switchHandler(access, name, { isPaused: true, serverMs: pausedAt }, signal);
  }

  addSchedule(saved: SavedSchedule): Promise<void> {
    const { record, shards, data }: Omit<SavedSchedule, 'type'> = saved.record.removed
      ? { record: withoutPast(saved.record) }
      : saved;
    const { name, handler, schedule } = record;
    return this.writer.store({
      name,
      handler: handler!,
      schedule: tryParse(schedule)!,
      zoneIsPinned: schedule.zoneIsPinned,
      data,
      restored: { record, shards, isNewHere: this.isNewHere },
    });
  }

  /** Last, so that an import which was cut short is repeated on the same terms. */
  async end(signal: AbortSignal): Promise<void> {
    const { client, layout } = this.access;
    const { origin, clearedThrough = -Infinity } = this.source;
    await new RecordNode(client, layout.schedules, SchedulesRecord).update(({ kind, record }) => {
      if (kind === 'newer') throw newerFormat('The group');
      const latest = Math.max(clearedThrough, record?.clearedThrough ?? -Infinity);
      const origins = [...new Set([origin, ...(record?.origins ?? [])])].slice(0, MAX_ORIGINS);
      return { ...record, clearedThrough: latest > -Infinity ? latest : undefined, origins };
    }, signal);
  }
}

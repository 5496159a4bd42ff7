/** A group's stored schedules and handlers, as a stream of items that any group can take in. */
import * as v from 'valibot';
import type { GroupAccess } from '../group/access';
import { MAX_SHARDS } from '../jobs/limits';
import { hasTicksToKeep } from '../jobs/state/expiry';
import { type Backup, isOverdue, portableJob, portableShard } from '../jobs/state/importing';
import { blankRecord, type JobRecord } from '../jobs/state/record';
import { step } from '../jobs/state/step';
import {
  JOB_CODEC,
  jobFromJson,
  JobJson,
  jobToJson,
  JSON_TEXT,
  SHARD_CODEC,
  shardFromJson,
  ShardJson,
  shardToJson,
} from '../jobs/store/codec';
import { editHandler, HandlerRecord } from '../jobs/store/handler-record';
import { SchedulesRecord } from '../jobs/store/schedules-record';
import type { ScheduleRequest } from '../jobs/stored/define-schedule';
import { tryParse } from '../jobs/time/schedule';
import { MAX_JSON_BYTES } from '../support/json';
import { NAME } from '../support/validation';
import { pathIn } from '../zookeeper/node-name';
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
    // Its data has just been replaced, or is lost.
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

/** For a removed schedule, of which an earlier release has left the data in place. */
function withoutPast(record: JobRecord): JobRecord {
  return step({ ...record, run: undefined }, { type: 'remove' }, 0);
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
  /** Their ticks wait, so none of those is overdue. */
  private readonly pausedHandlers = new Set<string | undefined>();

  private constructor(
    private readonly access: GroupAccess,
    private readonly writer: ScheduleWriter,
    private readonly source: BackupItem & { type: 'group' },
    private readonly terms: Omit<Backup, 'record'>,
  ) {}

  static async begin(
    access: GroupAccess,
    writer: ScheduleWriter,
    source: BackupItem & { type: 'group' },
    missesOverdue = false,
  ): Promise<Importer> {
    await access.client.sync(access.layout.root);
    const { origin, origins = [] } = await readMarks(access);
    const isNewHere = ![origin, ...origins].includes(source.origin);
    return new Importer(access, writer, source, { isNewHere, missesOverdue });
  }

  /** Call for each handler, before its schedules. It writes nothing. */
  async noteHandler({ name, pausedAt }: HandlerRecord): Promise<void> {
    const { client, layout } = this.access;
    const { record } = decode(
      HandlerRecord,
      (await client.get(pathIn(layout.handlers, name)))?.data,
    );
    const isPaused =
      record?.pausedAt !== undefined || (pausedAt !== undefined && this.terms.isNewHere);
    if (isPaused) this.pausedHandlers.add(name);
  }

  /** Whether the schedule would owe work that is overdue after an import that misses nothing. It writes nothing. */
  async willBeOverdue(saved: SavedSchedule): Promise<boolean> {
    const { client, layout, clock } = this.access;
    const { name, restored } = this.requestOf(saved);
    const { definition } = restored!.record;
    const nowMs = clock.wallMs();
    if (this.pausedHandlers.has(definition.handler) || !isOverdue(restored!.record, nowMs)) {
      return false;
    }
    const znode = await client.get(pathIn(layout.schedules, name));
    const { record = blankRecord(name) } = decode(JOB_CODEC, znode?.data);
    const event = {
      type: 'import',
      definition,
      backup: { ...restored!, missesOverdue: false },
      isMissing: !znode,
    } as const;
    return isOverdue(step(record, event, nowMs), nowMs);
  }

  /** Its options are left to the replicas that have it. */
  async addHandler({ name, pausedAt }: HandlerRecord, signal: AbortSignal): Promise<void> {
    const change = (record: HandlerRecord): HandlerRecord =>
      this.terms.isNewHere ? { ...record, pausedAt: record.pausedAt ?? pausedAt } : record;
    await editHandler(this.access, name, change, signal);
  }

  addSchedule(saved: SavedSchedule): Promise<void> {
    return this.writer.store(this.requestOf(saved));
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

  private requestOf(saved: SavedSchedule): ScheduleRequest {
    const read = jobFromJson(saved.record);
    const { name, isRemoved, definition } = read;
    const missesOverdue = this.terms.missesOverdue && !this.pausedHandlers.has(definition.handler);
    const shards = saved.shards?.map(([index, shard]) => [index, shardFromJson(shard)] as const);
    return {
      name,
      handler: definition.handler!,
      schedule: definition.schedule!,
      zoneIsPinned: definition.times.zoneIsPinned,
      data: isRemoved ? undefined : saved.data,
      restored: isRemoved
        ? { ...this.terms, record: withoutPast(read) }
        : { ...this.terms, missesOverdue, record: read, shards },
    };
  }
}

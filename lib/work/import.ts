import type { GroupAccess } from '../group/access';
import { type Backup, isOverdue } from '../jobs/state/importing';
import { blankRecord } from '../jobs/state/record';
import { step } from '../jobs/state/step';
import { JOB_CODEC, jobFromJson, shardFromJson } from '../jobs/store/codec';
import { editHandler, type HandlerRecord, readPausedAt } from '../jobs/store/handler-record';
import { markSchedules } from '../jobs/store/schedules-record';
import type { ScheduleRequest } from '../jobs/stored/define-schedule';
import { pathIn } from '../zookeeper/node-name';
import { decode } from '../zookeeper/record';
import { type BackupItem, readMarks, type SavedSchedule, withoutPast } from './backup';
import type { ScheduleWriter } from './schedule-writer';

/** Takes in the items of one backup. Each step is safe to repeat. */
export class Importer {
  /**
   * The ticks of a paused handler are meant to wait, so none of its schedules counts as overdue.
   */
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

  /**
   * Notes whether the handler will be paused after the import, and writes nothing. Call it for each
   * handler, before that handler's schedules.
   */
  async noteHandler({ name, pausedAt }: HandlerRecord): Promise<void> {
    const isPausedHere = (await readPausedAt(this.access, name)) !== undefined;
    const isPaused = isPausedHere || (pausedAt !== undefined && this.terms.isNewHere);
    if (isPaused) this.pausedHandlers.add(name);
  }

  /**
   * Whether the schedule would owe overdue work if it were imported without `missesOverdue`. It
   * writes nothing.
   */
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

  /**
   * Creates the handler's record, and restores its pause if the backup is new to this group. The
   * handler's options are not imported, since the replicas that have the handler write them.
   */
  async addHandler({ name, pausedAt }: HandlerRecord, signal: AbortSignal): Promise<void> {
    const change = (record: HandlerRecord): HandlerRecord =>
      this.terms.isNewHere ? { ...record, pausedAt: record.pausedAt ?? pausedAt } : record;
    await editHandler(this.access, name, change, signal);
  }

  addSchedule(saved: SavedSchedule): Promise<void> {
    return this.writer.store(this.requestOf(saved));
  }

  /**
   * Stores the backup's origin and its `clearedThrough` in the group. Call it last, so that an
   * import which was cut short has the same `isNewHere` when it is repeated.
   */
  end(signal: AbortSignal): Promise<void> {
    return markSchedules(this.access, this.source, signal);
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

/**
 * Puts each schedule of the catalog where it has to wait: in its handler's line if this replica owns
 * it, among those to be cleared away if it has finished, or else among those of other replicas.
 *
 * Invariant: an owned schedule has a loop, or is in line for a time no later than its next work.
 */
import type { NextStep, SerialLoop } from '../../support/serial-loop';
import { quoted } from '../../support/text';
import { complaintAbout } from '../../zookeeper/record';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { checkOnOwner, isOwnedHere } from '../loop/ownership';
import { nextWorkMs } from '../record/plan';
import type { JobRecord } from '../record/records';
import { type ScheduleSource, tryParse } from '../time/schedule';
import type { Catalog, CatalogEntry } from './catalog';
import { expiresAtMs, isFinished } from './expiry';
import { seedOf } from './handler';
import type { Line } from './line';
import { Timetable } from './timetable';

const PROBED_IN_A_STEP = 100;
const PLACED_IN_A_STEP = 5000;

export interface FilingHost {
  readonly catalog: Catalog;
  /** By the name of the handler. */
  readonly lines: ReadonlyMap<string | undefined, Line>;
  readonly expiring: Timetable;
  open(entry: CatalogEntry): void;
}

export class Filing {
  /** On the master, the next tick of each schedule that another replica owns. */
  private readonly foreign: Timetable;
  private readonly probing: SerialLoop;
  private readonly placing: SerialLoop;
  /** The entries whose owner may have changed. */
  private unplaced: Iterator<CatalogEntry, undefined> | undefined;

  constructor(
    private readonly context: JobContext,
    private readonly host: FilingHost,
  ) {
    this.probing = context.loopOf(async () => this.probe(), { isUrgent: false });
    this.placing = context.loopOf(async () => this.place());
    this.foreign = new Timetable(this.probing.wake);
  }

  stop(): void {
    this.probing.stop();
    this.placing.stop();
  }

  /** Call when the owners may have changed. */
  placeAll(): void {
    const { entries } = this.host.catalog;
    this.unplaced = entries.values();
    if (entries.size > 0) this.placing.wake();
  }

  file(entry: CatalogEntry, reading: Reading<JobRecord>): void {
    const { context, host } = this;
    const { record, stat } = reading;
    const line = host.lines.get(record?.handler);
    const isKnown = entry.zxid === stat.mzxid;
    // The catalog and a loop may pass on their readings out of order.
    const isStale = entry.zxid > stat.mzxid;
    entry.zxid = isStale ? 0 : stat.mzxid;
    if (isStale) return host.catalog.reread([entry.segment]);
    // Its place may say more than its record does.
    if (isKnown && line?.has(entry)) return;

    const handler = line?.handler;
    const isOver = isFinished(record);
    entry.handler = handler;
    entry.seed = record && handler && seedOf(handler, record.name);
    entry.source = record && handler && !isOver ? sharedSourceOf(record) : undefined;
    entry.isOwned = handler !== undefined && isOwnedHere(context, handler, entry.seed);
    if ((entry.loop?.node.known?.stat.mzxid ?? Infinity) < stat.mzxid) entry.loop?.reload();
    Timetable.remove(entry);
    if (entry.loop || host.lines.size === 0 || !context.isWorking()) return;

    if (!record && reading.kind !== 'empty') this.complainOf(entry, reading);
    else if (record && line && !isOver) this.fileActive(entry, line, reading, record);
    else if (entry.isOwned || !handler) host.expiring.put(entry, expiresAtMs(record, stat));
  }

  private fileActive(
    entry: CatalogEntry,
    line: Line,
    reading: Reading<JobRecord>,
    record: JobRecord,
  ): void {
    const { time, log } = this.context;
    const { handler } = line;
    const mayShare = handler.shards !== undefined && record.claim?.deal;
    if (!entry.isOwned && !mayShare) return this.fileForeign(entry);
    const schedule = tryParse(record.schedule);
    if (!schedule) {
      log.error(`This replica cannot read the time of the schedule ${quoted(record.name)}.`);
    } else if (!entry.isOwned) this.host.open(entry);
    else line.add(entry, nextWorkMs(record, handler, schedule, time.nowMs()), reading);
  }

  private fileForeign(entry: CatalogEntry): void {
    const { leadership, time } = this.context;
    const schedule = leadership.isLeader && entry.source ? tryParse(entry.source) : undefined;
    this.foreign.put(entry, schedule?.next(time.nowMs()) ?? Infinity);
  }

  private complainOf({ segment }: CatalogEntry, reading: Reading<JobRecord>): void {
    const { log, layout } = this.context;
    const path = `${layout.schedules}/${segment}`;
    if (reading.kind === 'newer') log.warn(complaintAbout(path, reading)!);
    else log.error(`The stored schedule ${path} is unreadable. Store it again.`);
  }

  /** One that has fallen to this replica is read again, since its last owner has run it. */
  private place(): NextStep {
    const { context, host } = this;
    for (let count = 0; count < PLACED_IN_A_STEP; count++) {
      const entry = this.unplaced?.next().value;
      if (!entry) return undefined;
      if (!entry.handler) continue;
      const isOwned = isOwnedHere(context, entry.handler, entry.seed);
      if (isOwned && !entry.isOwned) host.catalog.reread([entry.segment]);
      if (isOwned) continue;
      entry.isOwned = false;
      const isFiled = entry.table === this.foreign && context.leadership.isLeader;
      if (!entry.loop && !isFiled) this.fileForeign(entry);
    }
    return 1;
  }

  private probe(): NextStep {
    const { context, foreign } = this;
    const nowMs = context.time.nowMs();
    for (const entry of foreign.take(nowMs, PROBED_IN_A_STEP)) {
      checkOnOwner(context, entry.handler!, entry.seed);
      this.fileForeign(entry);
    }
    return foreign.firstMs < Infinity ? Math.max(foreign.firstMs - nowMs, 1) : undefined;
  }
}

/** Most recurring schedules have the same as many others. */
function sharedSourceOf({ schedule }: JobRecord): ScheduleSource {
  return (typeof schedule.time === 'string' && tryParse(schedule)?.source) || schedule;
}

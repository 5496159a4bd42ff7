/**
 * The schedules of one handler that this replica owns, in the order in which they fall due. A
 * schedule is opened, and gets a driver, once it is due and a slot is free. While the handler is
 * paused, only schedules with a trigger are opened.
 */
import type { NextStep, SerialLoop } from '../../support/serial-loop';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { Slots } from '../run/slots';
import { firstWorkMs } from '../state/next';
import type { JobRecord } from '../state/record';
import type { CatalogEntry } from './catalog-entry';
import type { LiveHandler } from './stored-job';
import { Timetable } from './timetable';

/**
 * How long before its tick a record is read. It is time enough to read `MAX_READ_AHEAD` records.
 */
const LOOKAHEAD_MS = 3000;
/**
 * The most records that all queues together read ahead. Records are read before their tick, so that
 * a burst of ticks has only to write.
 */
export const MAX_READ_AHEAD = 10_000;
const READ_AHEAD_PER_SLOT = 50;
const MOVED_IN_A_STEP = 200;
const OPENED_IN_A_STEP = 50;

export interface QueueActions {
  /** Opens the schedule, and gives its driver a free slot from `slots`. */
  open(entry: CatalogEntry, slots: Slots): void;
  read(entries: CatalogEntry[]): void;
}

export class HandlerQueue {
  readonly loop: SerialLoop;
  private readonly later: Timetable<CatalogEntry>;
  /** The entries whose records have been read ahead, or are being read. */
  private readonly soon: Timetable<CatalogEntry>;
  private readonly triggered: Timetable<CatalogEntry>;
  private readonly slots: Slots;

  constructor(
    private readonly context: JobContext,
    readonly handler: LiveHandler,
    /** All the queues of this replica, which share the room for reading ahead. */
    private readonly peers: { readonly size: number },
    private readonly actions: QueueActions,
  ) {
    this.loop = context.loopOf(async () => this.step());
    this.later = new Timetable(this.loop.wake);
    this.soon = new Timetable(this.loop.wake);
    this.triggered = new Timetable(this.loop.wake);
    const { concurrency, shards, handlerState } = handler;
    // A split takes none of the handler's slots. Its shards do, on all replicas.
    this.slots = shards
      ? new Slots(concurrency + Math.ceil((READ_AHEAD_PER_SLOT * concurrency) / shards))
      : handlerState.claimSlots;
    this.slots.onFree = this.loop.wake;
  }

  has({ table }: CatalogEntry): boolean {
    return table === this.soon || table === this.later || table === this.triggered;
  }

  isReadAhead({ table }: CatalogEntry): boolean {
    return table === this.soon;
  }

  /**
   * Files the entry under the time of its next work. If the schedule has just had a driver,
   * `wakeAtMs` is the time until which that driver found nothing to do.
   */
  add(entry: CatalogEntry, reading: Reading<JobRecord>, wakeAtMs = -Infinity): void {
    const record = reading.record!;
    const nowMs = this.context.hostTime.nowMs();
    const hasTrigger = record.owed.some(({ trigger }) => trigger !== undefined);
    // A schedule that the handler's pause holds is due as soon as the pause ends, so its `wakeAtMs`
    // is ignored.
    const isHeld = this.handler.handlerState.pause.isPaused && !hasTrigger;
    const atMs = Math.max(firstWorkMs(record, nowMs), isHeld ? -Infinity : wakeAtMs);
    const isSoon = atMs <= nowMs + LOOKAHEAD_MS && this.readRoom > 0;
    (hasTrigger ? this.triggered : isSoon ? this.soon : this.later).put(entry, atMs);
    if (isSoon) entry.held = reading;
  }

  /**
   * Makes each schedule with a trigger due now. A trigger may have been waiting behind a retry, and
   * a pause holds the retry and lets the trigger go ahead.
   */
  followPause(): void {
    const nowMs = this.context.hostTime.nowMs();
    for (const entry of this.triggered.take(Infinity)) {
      this.triggered.put(entry, Math.min(entry.atMs, nowMs));
    }
    this.loop.wake();
  }

  /** The timetable whose first entry is due soonest. During a pause, only `triggered` counts. */
  private get front(): Timetable<CatalogEntry> {
    const { soon, later, triggered } = this;
    if (this.handler.handlerState.pause.isPaused) return triggered;
    const ticks = soon.firstMs <= later.firstMs ? soon : later;
    return triggered.firstMs < ticks.firstMs ? triggered : ticks;
  }

  private get firstMs(): number {
    return this.front.firstMs;
  }

  /**
   * How many more records may be read ahead. During a backlog the queue reads only a little ahead,
   * since records that are held for long are costly for the garbage collector.
   */
  private get readRoom(): number {
    const { concurrency } = this.handler;
    const isBehind = this.firstMs <= this.context.hostTime.nowMs();
    const needed = 2 * concurrency + MOVED_IN_A_STEP / 2;
    const ahead = Math.min(READ_AHEAD_PER_SLOT * concurrency, MAX_READ_AHEAD / this.peers.size);
    return Math.min(Math.max(isBehind ? 0 : ahead, needed), MAX_READ_AHEAD) - this.soon.size;
  }

  private step(): NextStep {
    const { soon, later, slots, actions } = this;
    const nowMs = this.context.hostTime.nowMs();
    for (
      let count = 0;
      count < OPENED_IN_A_STEP && slots.hasFree && this.firstMs <= nowMs;
      count++
    ) {
      actions.open(this.front.first!, slots);
    }
    const unread = later.take(nowMs + LOOKAHEAD_MS, Math.min(this.readRoom, MOVED_IN_A_STEP));
    for (const entry of unread) soon.put(entry, entry.atMs);
    if (unread.length > 0) actions.read(unread);

    const openInMs = slots.hasFree ? this.firstMs - nowMs : Infinity;
    const readInMs = this.readRoom >= 1 ? later.firstMs - LOOKAHEAD_MS - nowMs : Infinity;
    return Math.max(Math.min(openInMs, readInMs), 0);
  }
}

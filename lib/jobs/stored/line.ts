/**
 * The schedules of one handler that this replica owns, in the order in which they fall due. The
 * records at the front are read shortly before their tick, and each gets a loop once a slot is free.
 *
 * Invariant: while a schedule that is due waits here, the time is noted as a wait.
 */
import type { NextStep, SerialLoop } from '../../support/serial-loop';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { ON_TIME_MS } from '../job';
import type { JobRecord } from '../record/records';
import { outranksPause } from '../record/triggers';
import type { Catalog, CatalogEntry } from './catalog';
import { type Handler, latenessOf } from './handler';
import { Timetable } from './timetable';

/** Time enough to read the most that are read ahead. */
const LOOKAHEAD_MS = 3000;
/** Of all lines together: the records that are read ahead. */
export const MAX_HELD = 10_000;
const HELD_PER_SLOT = 50;
/** Loops beyond the slots, in a line that has stood still this long. Not all work needs a slot. */
export const SPARE_LOOPS = 100;
const STANDSTILL_MS = 50;
/** A tick that is in time for longer is not made late by the reading of the group. */
const LONGEST_SCAN_MS = 60_000;
const MOVED_IN_A_STEP = 200;
const RELEASED_IN_A_STEP = 5000;
const NOTE_EVERY_MS = ON_TIME_MS / 2;

export interface LineHost {
  readonly catalog: Catalog;
  /** Of all lines. */
  readonly totals: { read: number };
  open(entry: CatalogEntry, line: Line): void;
}

export class Line {
  readonly loop: SerialLoop;
  private readonly later: Timetable;
  /** Their records have been read, or are being read. */
  private readonly soon: Timetable;
  /** They are due, and wait for the end of the handler's pause. */
  private readonly held: Timetable;
  /** How many of its schedules have a loop. */
  private working = 0;
  private readonly maxHeld: number;
  private movedAtMs = -Infinity;
  private wait: { readonly sinceMs: number; notedAtMs: number } | undefined;

  constructor(
    private readonly context: JobContext,
    readonly handler: Handler,
    private readonly host: LineHost,
  ) {
    this.loop = context.loopOf(async () => this.step());
    this.later = new Timetable(this.loop.wake);
    this.held = new Timetable(() => {});
    this.soon = new Timetable(this.loop.wake, (entry, change) => {
      entry.isSoon = change > 0;
      host.totals.read += change;
    });
    this.maxHeld = Math.min(HELD_PER_SLOT * handler.concurrency, MAX_HELD);
  }

  /** Resolves once all that has waited up to now is in the handler's record, or the write has failed. */
  async stop(): Promise<void> {
    this.loop.stop();
    if (this.wait) this.noteSince(this.wait.sinceMs, this.context.time.nowMs());
    await this.handler.backlog?.loop.idle();
  }

  has({ table }: CatalogEntry): boolean {
    return table === this.soon || table === this.later || table === this.held;
  }

  add(entry: CatalogEntry, dueMs: number, reading: Reading<JobRecord>): void {
    const lateMs = this.context.time.nowMs() - dueMs;
    const isSoon = lateMs >= -LOOKAHEAD_MS && (entry.table === this.soon || this.readRoom > 0);
    (isSoon ? this.soon : this.later).put(entry, dueMs);
    if (isSoon) entry.held = reading;
    entry.outranksPause = reading.record !== undefined && outranksPause(reading.record);
    if (lateMs < 0 || typeof entry.source?.time !== 'number' || this.loopRoom > 0) return;
    // A one-off may be in time for longer than the handler's other ticks.
    const latenessMs = latenessOf(this.handler, 'one-off');
    if (lateMs <= latenessMs && latenessMs < Infinity) this.handler.backlog?.note([dueMs, dueMs]);
  }

  /** One of its schedules has been given a loop, or needs it no more. */
  count(change: 1 | -1): void {
    this.working += change;
    if (change > 0) return;
    this.movedAtMs = this.context.clock.monoMs();
    if (this.firstMs < Infinity) this.loop.wake();
  }

  private get latenessMs(): number {
    return latenessOf(this.handler, 'recurring');
  }

  private get firstMs(): number {
    return Math.min(this.soon.firstMs, this.later.firstMs);
  }

  private get readRoom(): number {
    const { size } = this.soon;
    const needed = 2 * this.handler.concurrency + SPARE_LOOPS;
    const ahead = Math.min(this.maxHeld - size, MAX_HELD - this.host.totals.read);
    return Math.max(this.wait ? 0 : ahead, needed - size);
  }

  private get loopRoom(): number {
    const { concurrency, shards } = this.handler;
    const { working } = this;
    // A split takes no slot here. Its parts do, on all replicas.
    if (shards !== undefined) return concurrency + Math.ceil(this.maxHeld / shards) - working;
    const isStill = this.context.clock.monoMs() - this.movedAtMs >= STANDSTILL_MS;
    return concurrency + (isStill ? SPARE_LOOPS : 0) - working;
  }

  private step(): NextStep {
    const { soon, later, held, host } = this;
    const nowMs = this.context.time.nowMs();
    const isPaused = this.handler.backlog?.isPaused;
    if (!isPaused && held.size > 0) {
      for (const entry of held.take(Infinity, RELEASED_IN_A_STEP)) later.put(entry, entry.atMs);
      return 0;
    }
    let room = Math.min(this.loopRoom, MOVED_IN_A_STEP);
    while (room-- > 0 && this.firstMs <= nowMs) {
      const entry = (soon.firstMs <= later.firstMs ? soon : later).first!;
      if (isPaused && !entry.outranksPause) held.put(entry, entry.atMs);
      else host.open(entry, this);
    }
    const unread = later.take(nowMs + LOOKAHEAD_MS, Math.min(this.readRoom, MOVED_IN_A_STEP));
    for (const entry of unread) soon.put(entry, entry.atMs);
    if (unread.length > 0) host.catalog.reread(unread.map(({ segment }) => segment));

    const isWaiting = this.firstMs <= nowMs;
    const noteInMs = this.noteWait(
      isWaiting || (host.catalog.isScanning && this.latenessMs < LONGEST_SCAN_MS),
      nowMs,
    );
    const openInMs = isWaiting ? (this.loopRoom > 0 ? 0 : Infinity) : this.firstMs - nowMs;
    const readInMs =
      this.readRoom > 0 ? Math.max(later.firstMs - LOOKAHEAD_MS - nowMs, 0) : Infinity;
    const nextMs = Math.min(noteInMs, openInMs, readInMs);
    return nextMs < Infinity ? nextMs : undefined;
  }

  /** All that is in time now is owed, whichever schedule it is a tick of. Gives when to call again. */
  private noteWait(isWaiting: boolean, nowMs: number): number {
    const { context } = this;
    if (!isWaiting || !context.client.connected || !context.isWorking()) {
      this.wait = undefined;
      return isWaiting ? NOTE_EVERY_MS : Infinity;
    }
    const wait = (this.wait ??= { sinceMs: nowMs, notedAtMs: nowMs });
    if (Math.abs(nowMs - wait.notedAtMs) >= NOTE_EVERY_MS) {
      wait.notedAtMs = nowMs;
      this.noteSince(wait.sinceMs, nowMs);
    }
    return Math.max(wait.notedAtMs + NOTE_EVERY_MS - nowMs, 1);
  }

  private noteSince(sinceMs: number, nowMs: number): void {
    this.handler.backlog?.noteWaiter(nowMs);
    this.handler.backlog?.note([sinceMs - this.latenessMs, nowMs]);
  }
}

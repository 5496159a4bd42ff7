/**
 * The schedules of one handler that this replica owns, in the order in which they fall due. Only
 * those at the front have a loop, which reads the record shortly before the tick.
 *
 * Invariant: while a schedule that is due waits here unread, the time is noted as a wait.
 */
import type { NextStep, SerialLoop } from '../../support/serial-loop';
import type { JobContext } from '../context';
import { maxLatenessMs, ON_TIME_MS } from '../job';
import type { Entry } from './catalog';
import { type Handler, missedRuleOf } from './handler';
import { Timetable } from './timetable';

/** Time enough to read the most that may be open. */
export const LOOKAHEAD_MS = 3000;
/** Of all lines together, beyond what each needs to keep its slots busy. */
const MAX_READ_AHEAD = 10_000;
const READ_AHEAD_PER_SLOT = 50;
const SPARE_LOOPS = 100;
const OPENED_IN_A_STEP = 200;

export interface LineHost {
  /** How many loops all lines have. */
  readonly openCount: number;
  /** Whether schedules that are due may have yet to be found. */
  readonly isScanning: boolean;
  open(entry: Entry, line: Line, isDue: boolean): void;
}

export class Line {
  readonly loop: SerialLoop;
  openCount = 0;
  private readonly table: Timetable;
  /** How many may be open whatever the other lines have, and how many more ahead of their turn. */
  private readonly needed: number;
  private readonly readAhead: number;
  private waitingSinceMs: number | undefined;
  private notedAtMs = -Infinity;

  constructor(
    private readonly context: JobContext,
    readonly handler: Handler,
    private readonly host: LineHost,
  ) {
    const { concurrency, shards = 1 } = handler;
    this.loop = context.loopOf(async () => this.step());
    this.table = new Timetable(this.loop.wake);
    this.needed = concurrency + Math.ceil(SPARE_LOOPS / shards);
    this.readAhead = Math.ceil(
      Math.min(READ_AHEAD_PER_SLOT * concurrency, MAX_READ_AHEAD) / shards,
    );
  }

  /** Whether a loop that has nothing to do should make room. */
  get isCrowded(): boolean {
    return this.aheadRoom < 0;
  }

  add(entry: Entry, dueMs: number): void {
    this.table.put(entry, dueMs);
    if (typeof entry.source?.time !== 'number' || this.dueRoom > 0) return;
    // A one-off may be in time for longer than the handler's other ticks.
    const lateMs = this.context.time.nowMs() - dueMs;
    const latenessMs = maxLatenessMs(missedRuleOf(this.handler, true));
    if (lateMs >= 0 && lateMs <= latenessMs && latenessMs < Infinity)
      this.handler.backlog?.note([dueMs, dueMs]);
  }

  private get aheadRoom(): number {
    return Math.min(this.readAhead - this.openCount, MAX_READ_AHEAD - this.host.openCount);
  }

  /** Loops that were opened early must not keep out those that are due. */
  private get dueRoom(): number {
    const shared = this.aheadRoom + this.needed;
    return Math.max(shared, this.needed - this.openCount);
  }

  private step(): NextStep {
    const { table, host } = this;
    const nowMs = this.context.time.nowMs();
    for (const entry of table.take(nowMs, Math.min(this.dueRoom, OPENED_IN_A_STEP)))
      host.open(entry, this, true);
    for (const entry of table.take(
      nowMs + LOOKAHEAD_MS,
      Math.min(this.aheadRoom, OPENED_IN_A_STEP),
    )) {
      host.open(entry, this, entry.atMs <= nowMs);
    }
    const untilDueMs = table.firstMs - nowMs;
    const noteInMs = this.noteWait(untilDueMs <= 0 || host.isScanning, nowMs);
    if (untilDueMs <= 0) return this.dueRoom > 0 ? 0 : noteInMs;
    const nextMs = Math.min(
      this.aheadRoom > 0 || untilDueMs > LOOKAHEAD_MS
        ? Math.max(untilDueMs - LOOKAHEAD_MS, 0)
        : untilDueMs,
      noteInMs,
    );
    return nextMs < Infinity ? nextMs : undefined;
  }

  /** All that is in time now is owed, whichever schedule it is a tick of. Gives when to call again. */
  private noteWait(isWaiting: boolean, nowMs: number): number {
    const { handler, context } = this;
    if (!isWaiting || !context.client.connected) this.waitingSinceMs = undefined;
    if (!isWaiting) return Infinity;
    const everyMs = ON_TIME_MS / 2;
    if (!context.client.connected) return everyMs;
    if (this.waitingSinceMs === undefined) this.waitingSinceMs = this.notedAtMs = nowMs;
    if (Math.abs(nowMs - this.notedAtMs) >= everyMs) {
      this.notedAtMs = nowMs;
      handler.backlog?.note([
        this.waitingSinceMs - maxLatenessMs(missedRuleOf(handler, false)),
        nowMs,
      ]);
    }
    return Math.max(this.notedAtMs + everyMs - nowMs, 1);
  }
}

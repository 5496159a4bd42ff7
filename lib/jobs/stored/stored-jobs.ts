/**
 * Runs the stored schedules that this replica owns. Each waits in its handler's line as a name and a
 * time, and has a loop only from when a slot is free until its handler has returned.
 *
 * Invariant: an owned schedule has a loop or an outcome to store, or is in line for a time no later than its next work.
 */
import { EventEmitter } from 'node:events';
import type { CommandFollower } from '../../group/commands';
import { keyOf } from '../../group/placement';
import type { NextStep, SerialLoop } from '../../support/serial-loop';
import { quoted } from '../../support/text';
import { complaintAbout } from '../../zookeeper/record';
import type { Reading, RecordNode } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { MAX_JOBS } from '../job';
import { checkOnOwner, isOwnedHere } from '../loop/ownership';
import type { Wait } from '../loop/run-loop';
import { nextWorkMs, tryParse } from '../record/plan';
import type { JobRecord } from '../record/records';
import type { LiveRun } from '../run/live-run';
import { Slots } from '../run/slots';
import { Catalog, type Entry } from './catalog';
import { expiresAtMs, isFinished } from './expiry';
import { type Handler, seedOf } from './handler';
import { Backlog } from './handler-record';
import { Line, type LineHost } from './line';
import { type LoopOpener, StoredJobLoop } from './stored-job-loop';
import { Timetable } from './timetable';

const PROBED_IN_A_STEP = 100;
const PLACED_IN_A_STEP = 5000;

/** `expiring` has a new first. */
export class StoredJobs extends EventEmitter<{ expiring: [] }> implements LineHost, LoopOpener {
  readonly catalog: Catalog;
  readonly keys = new Set<string>();
  /** The finished schedules that this replica is to clear away, by the server's clock. */
  readonly expiring = new Timetable(() => this.emit('expiring'));
  readonly totals = { read: 0, storing: 0 };
  private readonly lines = new Map<string | undefined, Line>();
  /** Those that have a loop. */
  private readonly opened = new Set<Entry>();
  /** On the master, the next tick of each schedule that another replica owns. */
  private readonly foreign: Timetable;
  private readonly probing: SerialLoop;
  private readonly placing: SerialLoop;
  /** The entries whose owner may have changed. */
  private unplaced: Iterator<Entry> | undefined;
  private hadOldMember = false;
  private isKeptOpen = false;

  constructor(
    private readonly context: JobContext,
    commands: CommandFollower,
  ) {
    super();
    this.catalog = new Catalog(context, commands, (entry, reading) => this.file(entry, reading));
    this.probing = context.loopOf(async () => this.probe(), { isUrgent: false });
    this.placing = context.loopOf(async () => this.place());
    this.foreign = new Timetable(this.probing.wake);
  }

  get hasHandlers(): boolean {
    return this.lines.size > 0;
  }

  handle(declared: Handler): void {
    const { name, key, announcedAs, shards, concurrency } = declared;
    if (this.lines.size >= MAX_JOBS) {
      throw new Error(
        `Handler ${quoted(name)} is one too many: the limit is ${MAX_JOBS} handlers.`,
      );
    }
    const handler = {
      ...declared,
      slots: new Slots(concurrency),
      backlog: new Backlog(this.context, declared),
    };
    this.lines.set(name, new Line(this.context, handler, this));
    this.keys.add(key);
    if (shards !== undefined) this.keys.add(keyOf(announcedAs!, `${shards} shards`));
    this.context.keysChanged();
  }

  readonly handlerOf = (name: string | undefined): Handler | undefined =>
    this.lines.get(name)?.handler;

  start(): void {
    for (const { handler } of this.lines.values()) handler.backlog!.loop.wake();
  }

  stop(): void {
    this.catalog.close();
    for (const { loop } of [...this.lines.values(), { loop: this.probing }, { loop: this.placing }])
      loop.stop();
    for (const { loop } of this.opened) loop!.stop();
  }

  /** Has the catalog stay open, also on a replica that runs no schedule. */
  keepOpen(): void {
    this.isKeptOpen = true;
    this.catalog.open();
  }

  /** Call when the owners or the time may have changed. */
  follow(): void {
    const { context, catalog } = this;
    const mayRun = ({ handler }: Line): boolean =>
      handler.placement === 'spread' ||
      handler.shards !== undefined ||
      isOwnedHere(context, handler);
    const lines = context.isWorking() ? [...this.lines.values()].filter(mayRun) : [];
    if (lines.some(({ handler }) => handler.shards)) context.view.want('all');
    // Those of 0.2.0 send no command for a split, and may die between an edit and its command.
    if (this.hadOldMember !== context.view.hasOldMember) catalog.reread();
    this.hadOldMember = context.view.hasOldMember;
    if (lines.length > 0 || this.isKeptOpen) catalog.open();
    else catalog.close();
    this.unplaced = catalog.entries.values();
    if (catalog.entries.size > 0) this.placing.wake();
    for (const { loop } of lines) loop.wake();
    for (const { loop } of this.opened) loop!.loop.wake();
  }

  /** Has these znodes, or all, read again. */
  reload(segments?: readonly string[]): void {
    this.catalog.reread(segments);
    const { entries } = this.catalog;
    for (const entry of segments?.map((segment) => entries.get(segment)) ?? entries.values()) {
      if (!entry) continue;
      entry.loop?.reload();
      entry.held = undefined;
      entry.zxid = 0;
    }
  }

  /** The schedule's loop, which is opened if need be. */
  loopOf(segment: string): StoredJobLoop {
    const entry = this.catalog.entryOf(segment);
    return entry.loop ?? this.open(entry);
  }

  open(entry: Entry, line?: Line): StoredJobLoop {
    const loop = (entry.loop = new StoredJobLoop(this.context, entry, this));
    Timetable.remove(entry);
    this.opened.add(entry);
    loop.line = line;
    line?.count('working', 1);
    loop.loop.wake();
    return loop;
  }

  onRest(loop: StoredJobLoop, wait: Wait): 'closed' | 'open' {
    const { entry, memory, node, line } = loop;
    const isIdle = (wait.for === 'change' || wait.for === 'time') && !loop.loop.isWoken;
    const isOver = isIdle || wait.for === 'outcome';
    if (isOver || wait.for === 'share') {
      loop.line = undefined;
      line?.count('working', -1);
    }
    if (!isOver) return 'open';
    loop.stop();
    this.opened.delete(entry);
    entry.loop = undefined;
    entry.memory = (memory.overruns ?? memory.backoff) && memory;
    if (wait.for === 'outcome') this.release(entry, node, wait.run, line);
    else this.refile(entry, node, wait.for === 'time' ? wait.ms : undefined);
    return 'closed';
  }

  /** Thousands wait here at once, so it holds on to nothing of the loop. */
  private release(
    entry: Entry,
    node: RecordNode<JobRecord>,
    run: Pick<LiveRun, 'release'>,
    line?: Line,
  ): void {
    entry.isStoring = true;
    line?.count('storing', 1);
    run.release(() => {
      entry.isStoring = false;
      line?.count('storing', -1);
      this.refile(entry, node);
    }, line?.isFlooded);
  }

  /** The record does not say how long a retry has yet to wait, nor that a pause holds a tick back. */
  private refile(entry: Entry, node: RecordNode<JobRecord>, waitMs?: number): void {
    const { catalog, context } = this;
    const { known } = node;
    node.forget();
    if (!known && catalog.isOpen) return catalog.reread([entry.segment]);
    catalog.note(entry.segment, known);
    const line = this.lines.get(entry.handler?.name);
    if (waitMs === undefined || !known || !line?.has(entry)) return;
    const nowMs = context.time.nowMs();
    if (entry.atMs <= nowMs) line.add(entry, nowMs + waitMs, known);
  }

  /** Puts the entry where its record says that it belongs. */
  private file(entry: Entry, reading: Reading<JobRecord>): void {
    const { context } = this;
    const { record, stat } = reading;
    const line = this.lines.get(record?.handler);
    const isKnown = entry.zxid === stat.mzxid;
    const isStale = entry.zxid > stat.mzxid;
    entry.zxid = isStale ? 0 : stat.mzxid;
    if (isStale) return this.catalog.reread([entry.segment]);
    // Its place may say more than its record does.
    if (isKnown && line?.has(entry)) return;
    const handler = line?.handler;
    const isOver = isFinished(record);
    entry.handler = handler;
    entry.seed = handler && seedOf(handler, record!.name);
    entry.source =
      handler && !isOver ? { time: record!.schedule.time, zone: record!.schedule.zone } : undefined;
    entry.isOwned = handler !== undefined && isOwnedHere(context, handler, entry.seed);
    if (entry.loop) {
      if ((entry.loop.node.known?.stat.mzxid ?? Infinity) < stat.mzxid) entry.loop.reload();
      return;
    }
    Timetable.remove(entry);
    if (entry.isStoring || !this.hasHandlers || !context.isWorking()) return;
    if (!record && reading.kind !== 'empty') return this.complainOf(entry, reading);
    if (isOver)
      return entry.isOwned || !handler
        ? this.expiring.put(entry, expiresAtMs(record, stat))
        : undefined;
    if (!record || !line) return;
    if (!entry.isOwned) {
      const mayShare =
        line.handler.shards !== undefined && (record.claim?.deal || context.view.hasOldMember);
      return mayShare && tryParse(record.schedule)
        ? void this.open(entry)
        : this.fileForeign(entry);
    }
    const schedule = tryParse(record.schedule);
    if (schedule)
      line.add(entry, nextWorkMs(record, line.handler, schedule, context.time.nowMs()), reading);
    else
      context.log.error(
        `This replica cannot read the time of the schedule ${quoted(record.name)}.`,
      );
  }

  private fileForeign(entry: Entry): void {
    const { leadership, time } = this.context;
    const schedule = leadership.isLeader && entry.source ? tryParse(entry.source) : undefined;
    this.foreign.put(entry, schedule?.next(time.nowMs()) ?? Infinity);
  }

  private complainOf({ segment }: Entry, reading: Reading<JobRecord>): void {
    const { log, layout } = this.context;
    const path = `${layout.schedules}/${segment}`;
    if (reading.kind === 'newer') log.warn(complaintAbout(path, reading)!);
    else log.error(`The stored schedule ${path} is unreadable. Store it again.`);
  }

  /** One that has fallen to this replica is read again, since its last owner has run it. */
  private place(): NextStep {
    const { context } = this;
    for (let count = 0; count < PLACED_IN_A_STEP; count++) {
      const entry = this.unplaced?.next().value as Entry | undefined;
      if (!entry) return undefined;
      if (!entry.handler) continue;
      const isOwned = isOwnedHere(context, entry.handler, entry.seed);
      if (isOwned && !entry.isOwned) this.catalog.reread([entry.segment]);
      if (isOwned) continue;
      entry.isOwned = false;
      const isFiled = entry.table === this.foreign && context.leadership.isLeader;
      if (!entry.loop && !entry.isStoring && !isFiled) this.fileForeign(entry);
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

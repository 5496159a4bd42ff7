/**
 * Runs the stored schedules that this replica owns. Each waits in its handler's line as a name and a
 * time, and has a loop only from shortly before a tick until its outcome is stored.
 *
 * Invariant: an owned schedule has a loop, or is in line for a time no later than its next work.
 */
import { EventEmitter } from 'node:events';
import type { CommandFollower } from '../../group/commands';
import { keyOf } from '../../group/placement';
import type { NextStep, SerialLoop } from '../../support/serial-loop';
import { quoted } from '../../support/text';
import { complaintAbout } from '../../zookeeper/record';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { MAX_JOBS } from '../job';
import { checkOnOwner, isOwnedHere } from '../loop/ownership';
import type { Wait } from '../loop/run-loop';
import { nextWorkMs, tryParse } from '../record/plan';
import type { JobRecord } from '../record/records';
import { Slots } from '../run/slots';
import { Catalog, type Entry } from './catalog';
import { expiresAtMs, isFinished } from './expiry';
import { type Handler, seedOf } from './handler';
import { Backlog } from './handler-record';
import { Line, type LineHost, LOOKAHEAD_MS } from './line';
import { StoredJobLoop } from './stored-job-loop';
import { Timetable } from './timetable';

const PROBED_IN_A_STEP = 100;
const PLACED_IN_A_STEP = 5000;

/** `expiring` has a new first. */
export class StoredJobs extends EventEmitter<{ expiring: [] }> implements LineHost {
  readonly catalog: Catalog;
  readonly keys = new Set<string>();
  /** The finished schedules that this replica is to clear away, by the server's clock. */
  readonly expiring = new Timetable(() => this.emit('expiring'));
  openCount = 0;
  private readonly lines = new Map<string | undefined, Line>();
  /** Those that have a loop, and the line that counts it. */
  private readonly opened = new Map<Entry, Line | undefined>();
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
    this.probing = context.loopOf(
      async () => this.probe(),
      () => false,
    );
    this.placing = context.loopOf(async () => this.place());
    this.foreign = new Timetable(this.probing.wake);
  }

  get hasHandlers(): boolean {
    return this.lines.size > 0;
  }

  get isScanning(): boolean {
    return this.catalog.isScanning && this.context.isWorking();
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
    for (const { loop } of this.opened.keys()) loop!.stop();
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
    for (const { loop } of this.opened.keys()) loop!.loop.wake();
  }

  /** Has these znodes, or all, read again. */
  reload(segments?: readonly string[]): void {
    this.catalog.reread(segments);
    const entries =
      segments?.map((segment) => this.catalog.entries.get(segment)) ?? this.opened.keys();
    for (const entry of entries) entry?.loop?.reload();
  }

  /** The schedule's loop, which is opened if need be. */
  loopOf(segment: string): StoredJobLoop {
    const entry = this.catalog.entryOf(segment);
    if (!entry.loop) this.open(entry, undefined, true);
    return entry.loop!;
  }

  open(entry: Entry, line: Line | undefined, isDue: boolean): void {
    const opener = {
      handlerOf: this.handlerOf,
      isDue,
      onRest: (wait: Wait) => this.onRest(entry, wait),
    };
    Timetable.remove(entry);
    entry.loop = new StoredJobLoop(this.context, entry.segment, entry.memory, opener);
    this.opened.set(entry, line);
    if (line) this.count(line, 1);
    entry.loop.loop.wake();
  }

  private count(line: Line, change: number): void {
    line.openCount += change;
    this.openCount += change;
  }

  /** Closes the loop if it has nothing to do for a while. */
  private onRest(entry: Entry, wait: Wait): void {
    const line = this.opened.get(entry);
    const isIdle =
      wait.for === 'change' ||
      (wait.for === 'time' && (wait.ms > LOOKAHEAD_MS || line?.isCrowded !== false));
    if (!isIdle && wait.for !== 'share') return;
    this.opened.set(entry, undefined);
    if (line) this.count(line, -1);
    line?.loop.wake();
    if (!isIdle) return;

    const loop = entry.loop!;
    const { memory, node } = loop;
    const { known } = node;
    loop.stop();
    this.opened.delete(entry);
    entry.loop = undefined;
    entry.memory = (memory.overruns ?? memory.backoff) && memory;
    this.catalog.note(entry.segment, known);
    // The record does not say how long a retry has yet to wait, nor that a pause holds a tick back.
    if (wait.for === 'time' && entry.isOwned && this.catalog.isOpen) {
      this.lines.get(entry.handler!.name)!.add(entry, this.context.time.nowMs() + wait.ms);
    }
    if (!known) this.catalog.reread([entry.segment]);
  }

  /** Puts the entry where its record says that it belongs. */
  private file(entry: Entry, reading: Reading<JobRecord>): void {
    const { context } = this;
    const { record, stat } = reading;
    const line = this.lines.get(record?.handler);
    const handler = line?.handler;
    const isOver = isFinished(record);
    entry.handler = handler;
    entry.seed = handler && seedOf(handler, record!.name);
    entry.source =
      handler && !isOver ? { time: record!.schedule.time, zone: record!.schedule.zone } : undefined;
    entry.isOwned = handler !== undefined && isOwnedHere(context, handler, entry.seed);
    if (entry.loop) return;
    Timetable.remove(entry);
    if (!this.hasHandlers || !context.isWorking()) return;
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
        ? this.open(entry, undefined, true)
        : this.fileForeign(entry);
    }
    const schedule = tryParse(record.schedule);
    if (schedule) line.add(entry, nextWorkMs(record, line.handler, schedule, context.time.nowMs()));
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

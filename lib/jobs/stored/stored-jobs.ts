/**
 * Runs the stored schedules that this replica owns. Each waits in its handler's line as a name and a
 * time, and has a loop only from when a slot is free until its outcome is stored.
 */
import { EventEmitter } from 'node:events';
import type { CommandFollower } from '../../group/commands';
import { keyOf } from '../../group/placement';
import { within } from '../../support/clock';
import { quoted } from '../../support/text';
import type { RecordNode } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { MAX_JOBS } from '../job';
import { isOwnedHere } from '../loop/ownership';
import type { Wait } from '../loop/run-loop';
import type { JobRecord } from '../record/records';
import { Slots } from '../run/slots';
import { Catalog, type CatalogEntry } from './catalog';
import { Filing, type FilingHost } from './filing';
import type { Handler } from './handler';
import { Backlog } from './handler-record';
import { Line, type LineHost } from './line';
import { type LoopOpener, StoredJobLoop } from './stored-job-loop';
import { Timetable } from './timetable';

/** How long a shutdown waits for ZooKeeper to take note of the ticks that wait. */
const LAST_NOTE_MS = 1000;

/** `expiring` has a new first. */
export class StoredJobs
  extends EventEmitter<{ expiring: [] }>
  implements FilingHost, LineHost, LoopOpener
{
  readonly catalog: Catalog;
  readonly keys = new Set<string>();
  /** The finished schedules that this replica is to clear away, by the server's clock. */
  readonly expiring = new Timetable(() => this.emit('expiring'));
  readonly totals = { read: 0 };
  readonly lines = new Map<string | undefined, Line>();
  /** Those that have a loop. */
  private readonly opened = new Set<CatalogEntry>();
  private readonly filing: Filing;
  private isKeptOpen = false;

  constructor(
    private readonly context: JobContext,
    commands: CommandFollower,
  ) {
    super();
    this.filing = new Filing(context, this);
    this.catalog = new Catalog(context, commands, (entry, reading) =>
      this.filing.file(entry, reading),
    );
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
      backlog: new Backlog(this.context, declared, () => this.wake(this.lines.get(name)!)),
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

  async stop(): Promise<void> {
    this.catalog.close();
    this.filing.stop();
    for (const { loop } of this.opened) loop!.stop();
    const noting = Promise.all([...this.lines.values()].map((line) => line.stop()));
    await within(this.context.clock, LAST_NOTE_MS, noting);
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
    if (lines.length > 0 || this.isKeptOpen) catalog.open();
    else catalog.close();
    this.filing.placeAll();
    this.wake(...lines);
  }

  private wake(...lines: Line[]): void {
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

  open(entry: CatalogEntry, line?: Line): StoredJobLoop {
    const loop = (entry.loop = new StoredJobLoop(this.context, entry, this));
    Timetable.remove(entry);
    this.opened.add(entry);
    loop.line = line;
    line?.count(1);
    loop.loop.wake();
    return loop;
  }

  onRest(loop: StoredJobLoop, wait: Wait): 'closed' | 'open' {
    const { entry, memory, node, line } = loop;
    const isOver = (wait.for === 'change' || wait.for === 'time') && !loop.loop.isWoken;
    // The line must not stand still behind what other replicas do.
    if (isOver || wait.for === 'share' || wait.for === 'runner') {
      loop.line = undefined;
      line?.count(-1);
    }
    if (!isOver) return 'open';
    loop.stop();
    this.opened.delete(entry);
    entry.loop = undefined;
    entry.memory = (memory.overruns ?? memory.backoff) && memory;
    this.refile(entry, node, wait.for === 'time' ? wait.ms : undefined);
    return 'closed';
  }

  /** The record does not say how long a retry has yet to wait, nor that a pause holds a tick back. */
  private refile(entry: CatalogEntry, node: RecordNode<JobRecord>, waitMs?: number): void {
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
}

/**
 * Runs the stored schedules that this replica owns. It files each entry of the catalog where the
 * entry has to wait: in its handler's queue if this replica owns the schedule, in `expiring` if the
 * schedule has finished, or else in `foreign`.
 *
 * Invariant: a schedule that this replica owns is open, or is in its queue for a time no later than
 * its next work.
 */
import { EventEmitter } from 'node:events';
import type { CommandFollower } from '../../group/commands';
import { shardsKeyOf } from '../../group/placement';
import { UnavailableError } from '../../support/call-errors';
import { Roster } from '../../support/roster';
import { type NextStep, SerialLoop } from '../../support/serial-loop';
import { quoted } from '../../support/text';
import { complaintAbout } from '../../zookeeper/record';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { type Handler, usesAllReplicas } from '../job';
import { MAX_JOBS } from '../limits';
import { HandlerPause } from '../run/handler-pause';
import { checkOnOwner, isOwnedHere } from '../run/ownership';
import { RateLimit } from '../run/rate-limit';
import { Slots } from '../run/slots';
import { clearableAtMs, expiresAtMs, isFinished } from '../state/expiry';
import type { JobRecord } from '../state/record';
import { editHandler, type HandlerRecord } from '../store/handler-record';
import { tryParse } from '../time/schedule';
import { Catalog } from './catalog';
import type { CatalogEntry } from './catalog-entry';
import { HandlerQueue } from './handler-queue';
import { type LiveHandler, seedOf, StoredJob } from './stored-job';
import { Timetable } from './timetable';

const PROBED_IN_A_STEP = 100;
const PLACED_IN_A_STEP = 5000;

/** Emits 'expiring' when the timetable `expiring` gets a new first entry. */
export class Scheduler extends EventEmitter<{ expiring: [] }> {
  readonly catalog: Catalog;
  /** The keys with which this replica announces its handlers to the group. */
  readonly keys = new Set<string>();
  /**
   * The finished schedules that this replica is to clear away. Each is filed under the time at
   * which it expires, on the server's clock.
   */
  readonly expiring = new Timetable<CatalogEntry>(() => this.emit('expiring'));
  /** By the name of the handler. */
  private readonly queues = new Map<string | undefined, HandlerQueue>();
  private readonly opened = new Roster<StoredJob>();
  /** On the master: the next tick of each schedule that another replica owns. */
  private readonly foreign: Timetable<CatalogEntry>;
  private readonly probing: SerialLoop;
  private readonly placing: SerialLoop;
  private readonly registering: SerialLoop;
  /** The entries whose owner may have changed. */
  private unplaced: Iterator<CatalogEntry, undefined> | undefined;
  private isKeptOpen = false;

  constructor(
    private readonly context: JobContext,
    commands: CommandFollower,
  ) {
    super();
    this.catalog = new Catalog(context, commands, {
      file: (entry, reading) => this.file(entry, reading),
      isReadAhead: (entry) => this.queues.get(entry.handler?.name)?.isReadAhead(entry) ?? false,
    });
    this.probing = context.loopOf(
      async () => this.probe(),
      () => 'background',
    );
    this.placing = context.loopOf(async () => this.place());
    this.registering = new SerialLoop(context.clock, () => this.register(), context.onError);
    this.foreign = new Timetable(this.probing.wake);
  }

  get hasHandlers(): boolean {
    return this.queues.size > 0;
  }

  handle(declared: Handler): void {
    const { context, queues, catalog } = this;
    const { name, key, announcedAs, shards, concurrency } = declared;
    if (queues.size >= MAX_JOBS) {
      throw new Error(
        `Handler ${quoted(name)} is one too many: the limit is ${MAX_JOBS} handlers.`,
      );
    }
    const pause = new HandlerPause(context, name, () => {
      queue.followPause();
      for (const job of this.opened) job.wake();
    });
    const [runSlots, claimSlots] = [new Slots(concurrency), new Slots(concurrency)];
    const rate = this.rateLimitOf(declared);
    const handler = { ...declared, handlerState: { name, runSlots, claimSlots, pause, rate } };
    const queue: HandlerQueue = new HandlerQueue(context, handler, queues, {
      open: (entry, slots) => this.open(entry).driver.wakeWith(slots),
      read: (entries) => catalog.reread(entries.map(({ segment }) => segment)),
    });
    queues.set(name, queue);
    this.keys.add(key);
    if (shards !== undefined) this.keys.add(shardsKeyOf(announcedAs, shards));
    context.keysChanged();
  }

  readonly handlerOf = (name: string | undefined): LiveHandler | undefined =>
    this.queues.get(name)?.handler;

  start(): void {
    this.registering.wake();
  }

  /** Runs under way finish. */
  stop(): void {
    this.catalog.close();
    for (const { loop } of this.queues.values()) loop.stop();
    for (const each of [this.probing, this.placing, this.registering, ...this.opened]) each.stop();
  }

  /** Has the catalog stay open, also on a replica that runs no schedule. */
  keepOpen(): void {
    this.isKeptOpen = true;
    this.catalog.open();
  }

  /** Call when the owners or the time may have changed. */
  follow(): void {
    const { context, catalog } = this;
    const mayRun = ({ handler }: HandlerQueue): boolean =>
      usesAllReplicas(handler) || isOwnedHere(context, handler);
    const queues = context.isWorking() ? [...this.queues.values()].filter(mayRun) : [];
    if (queues.some(({ handler }) => handler.shards)) context.view.want('all');
    if (queues.length > 0 || this.isKeptOpen) catalog.open();
    else catalog.close();
    this.unplaced = catalog.entries.values();
    if (catalog.entries.size > 0) this.placing.wake();
    for (const { loop } of queues) loop.wake();
    for (const job of this.opened) job.wake();
  }

  /**
   * Drops the cached records of these schedules, and has them read again. Without `segments`, it
   * does so for all schedules.
   */
  reload(segments?: readonly string[]): void {
    this.catalog.reread(segments);
    const { entries } = this.catalog;
    for (const entry of segments?.map((segment) => entries.get(segment)) ?? entries.values()) {
      if (!entry) continue;
      entry.job?.reload();
      entry.held = undefined;
      entry.zxid = 0;
    }
  }

  /** Gives the open schedule. If the schedule has no driver yet, this opens it. */
  jobOf(segment: string): StoredJob {
    const entry = this.catalog.entryOf(segment);
    return entry.job ?? this.open(entry);
  }

  private rateLimitOf(handler: Handler): RateLimit | undefined {
    const { rateLimit, key } = handler;
    const { clock, view, link, time, hostTime } = this.context;
    // Under the testing module, ticks do not follow the host's clock. Nothing waits in real time
    // there, so no rate limit applies.
    if (!rateLimit || time !== hostTime) return undefined;
    return new RateLimit(rateLimit, clock, () => {
      const sessions = (usesAllReplicas(handler) && view.ranked(key)) || [];
      return { count: sessions.length || 1, index: sessions.indexOf(link.view.session ?? '') };
    });
  }

  private open(entry: CatalogEntry): StoredJob {
    const job: StoredJob = new StoredJob(this.context, entry.segment, this.handlerOf, (wait) => {
      if (wait.for !== 'time' || job.driver.loop.isWoken) return;
      unlist();
      this.close(entry, job, wait.ms);
    });
    job.node.assume(entry.reading);
    entry.unfile();
    entry.job = job;
    const unlist = this.opened.add(job);
    return job;
  }

  private close(entry: CatalogEntry, job: StoredJob, sleepMs: number): void {
    const { catalog, context } = this;
    const { known } = job.node;
    job.stop();
    job.node.forget();
    entry.job = undefined;
    if (!catalog.isOpen) catalog.drop(entry);
    else if (known) {
      this.file(entry, known, sleepMs > 0 ? context.hostTime.nowMs() + sleepMs : undefined);
    } else catalog.reread([entry.segment]);
  }

  private file(entry: CatalogEntry, reading: Reading<JobRecord>, wakeAtMs?: number): void {
    const { context, catalog } = this;
    const { record, stat } = reading;
    const queue = this.queues.get(record?.definition.handler);
    // The catalog and a driver may pass on their readings out of order.
    if (entry.zxid > stat.mzxid) {
      entry.zxid = 0;
      return catalog.reread([entry.segment]);
    }
    // An unchanged record keeps its place in the queue. The schedule's driver may have found that
    // there is nothing to do until later than the record shows.
    if (entry.zxid === stat.mzxid && queue?.has(entry)) return;

    const handler = queue?.handler;
    const isOver = isFinished(record);
    entry.zxid = stat.mzxid;
    entry.clearableAtMs = clearableAtMs(reading);
    entry.handler = handler;
    entry.seed = record && handler && seedOf(handler, record.name);
    entry.times = handler && !isOver ? record?.definition.schedule?.source : undefined;
    entry.isOwned = handler !== undefined && isOwnedHere(context, handler, entry.seed);
    entry.unfile();
    if ((entry.job?.node.known?.stat.mzxid ?? Infinity) < stat.mzxid) entry.job?.reload();
    if (entry.job || !this.hasHandlers || !context.isWorking()) return;

    if (!record && reading.kind !== 'empty') this.complainOf(entry, reading);
    else if (!record || !queue || isOver) {
      if (entry.isOwned || !handler) this.expiring.put(entry, expiresAtMs(record, stat.mtimeMs));
    } else if (!record.definition.schedule) {
      if (entry.isOwned) {
        context.log.error(
          `This replica cannot read the time of the schedule ${quoted(record.name)}.`,
        );
      }
    } else if (record.run && (entry.isOwned || (record.run.split && queue.handler.shards))) {
      // Watching a run, recording its runner's death and waiting for its shards all take no slot.
      this.open(entry).wake();
    } else if (entry.isOwned) queue.add(entry, reading, wakeAtMs);
    else this.fileForeign(entry);
  }

  private fileForeign(entry: CatalogEntry): void {
    const { leadership, hostTime } = this.context;
    const schedule = leadership.isLeader && entry.times ? tryParse(entry.times) : undefined;
    entry.unfile();
    this.foreign.put(entry, schedule?.next(hostTime.nowMs()) ?? Infinity);
  }

  private complainOf({ segment }: CatalogEntry, reading: Reading<JobRecord>): void {
    const { log, layout } = this.context;
    const path = `${layout.schedules}/${segment}`;
    if (reading.kind === 'newer') log.warn(complaintAbout(path, reading)!);
    else log.error(`The stored schedule ${path} is unreadable. Store it again.`);
  }

  /**
   * Goes through the entries whose owner may have changed. A schedule that has become this
   * replica's is read again, since its last owner may have run it meanwhile.
   */
  private place(): NextStep {
    const { context, catalog } = this;
    for (let count = 0; count < PLACED_IN_A_STEP; count++) {
      const entry = this.unplaced?.next().value;
      if (!entry) return undefined;
      if (!entry.handler) continue;
      const isOwned = isOwnedHere(context, entry.handler, entry.seed);
      if (isOwned && !entry.isOwned) catalog.reread([entry.segment]);
      if (isOwned) continue;
      entry.isOwned = false;
      const isFiled = entry.table === this.foreign && context.leadership.isLeader;
      if (!entry.job && !isFiled) this.fileForeign(entry);
    }
    return 1;
  }

  private probe(): NextStep {
    const { context, foreign } = this;
    const nowMs = context.hostTime.nowMs();
    for (const entry of foreign.take(nowMs, PROBED_IN_A_STEP)) {
      checkOnOwner(context, entry.handler!, entry.seed);
      this.fileForeign(entry);
    }
    return Math.max(foreign.firstMs - nowMs, 1);
  }

  /** The group remembers each handler, so that schedules can be stored while no replica has it. */
  private async register(): Promise<NextStep> {
    const { context } = this;
    const store = async ({ handler }: HandlerQueue): Promise<void> => {
      const { name, placement, concurrency, shards, rateLimit } = handler;
      const options = { placement, concurrency, shards, rateLimit };
      const change = (record: HandlerRecord): HandlerRecord => ({
        ...record,
        options: { ...record.options, ...options },
      });
      await editHandler(context, name, change, context.closed).catch((error: unknown) => {
        // A record in a newer format is left alone.
        if (!(error instanceof UnavailableError)) throw error;
      });
    };
    await Promise.all([...this.queues.values()].map(store));
    return undefined;
  }
}

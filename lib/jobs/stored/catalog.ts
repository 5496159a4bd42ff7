/**
 * The names of a group's stored schedules, with a few numbers for each. It reads all records when it
 * is opened, and from then on those that commands name. Only its line keeps a record.
 *
 * Invariant: once it has caught up, each entry reflects every edit. Runs send no command, so only an
 * entry's owner knows of them.
 */
import type { CommandFollower } from '../../group/commands';
import { type NextStep, SerialLoop } from '../../support/serial-loop';
import type { Znode } from '../../zookeeper/protocol';
import { readInSlices } from '../../zookeeper/read-records';
import { UNCHECKED } from '../../zookeeper/record';
import { type Reading, readingOf } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import type { LoopMemory } from '../loop/run-loop';
import { JobRecord } from '../record/records';
import type { ScheduleSource } from '../time/schedule';
import { clearableAtMs } from './expiry';
import type { Handler } from './handler';
import type { StoredJobLoop } from './stored-job-loop';
import { Timetable } from './timetable';

/** An edit waits for this many at most. */
const READ_IN_A_STEP = 2000;

export class CatalogEntry {
  /** It is in one timetable at most, for this time. */
  atMs = 0;
  table: Timetable | undefined;
  /** That of the record's last write, as last read. */
  zxid = 0;
  /** Shortly before a tick it holds its record. One that was read ahead stays text, which is smaller. */
  isSoon = false;
  held: Znode | Reading<JobRecord> | undefined;
  clearableAtMs = Infinity;
  /** Set if this replica has it. `seed` and `source` are for placing the schedule, and for its ticks. */
  handler: Handler | undefined;
  seed: string | undefined;
  source: ScheduleSource | undefined;
  /** Whether it has work that its handler's pause does not hold back. */
  outranksPause = false;
  /** Whether this replica was its owner at the last reading, and has been since. */
  isOwned = false;
  loop: StoredJobLoop | undefined;
  memory: LoopMemory | undefined;

  constructor(
    /** It orders those that share a time. */
    readonly id: number,
    /** The name of its znode. */
    readonly segment: string,
  ) {}

  get reading(): Reading<JobRecord> | undefined {
    const { held } = this;
    return held && 'data' in held ? readingOf<JobRecord>(UNCHECKED, held) : held;
  }
}

export class Catalog {
  readonly entries = new Map<string, CatalogEntry>();
  isOpen = false;
  private readonly loop: SerialLoop;
  private readonly edited = new Set<string>();
  private listed: string[] = [];
  private isListingDue = false;
  private count = 0;

  constructor(
    private readonly context: JobContext,
    private readonly commands: CommandFollower,
    private readonly onReading: (entry: CatalogEntry, reading: Reading<JobRecord>) => void,
  ) {
    this.loop = new SerialLoop(context.clock, () => this.step(), context.onError);
    context.closed.addEventListener('abort', () => this.loop.stop());
  }

  /** Whether it has yet to read the whole group. */
  get isScanning(): boolean {
    return this.isListingDue || this.listed.length > 0;
  }

  open(): void {
    if (this.isOpen) return;
    this.isOpen = true;
    this.reread();
  }

  /** The loops that are open finish by themselves. */
  close(): void {
    this.isOpen = this.isListingDue = false;
    this.edited.clear();
    this.listed = [];
    for (const entry of this.entries.values()) {
      entry.table?.clear();
      this.drop(entry);
    }
  }

  /** Has these znodes, or all, read again. */
  reread(segments?: Iterable<string>): void {
    if (!this.isOpen) return;
    if (!segments) this.isListingDue = true;
    for (const segment of segments ?? []) this.edited.add(segment);
    this.loop.wake();
  }

  /** Resolves once it reflects every edit that was made before the call. */
  async catchUp(): Promise<void> {
    await this.commands.catchUp();
    while ((await this.loop.stepped()) === 0);
  }

  entryOf(segment: string): CatalogEntry {
    const entry = this.entries.get(segment) ?? new CatalogEntry(this.count++, segment);
    this.entries.set(segment, entry);
    return entry;
  }

  /** Takes note of a reading, which is undefined if the znode is gone. */
  note(segment: string, reading: Reading<JobRecord> | undefined): void {
    const entry = reading && this.isOpen ? this.entryOf(segment) : this.entries.get(segment);
    if (!entry) return;
    if (!reading || !this.isOpen) return this.drop(entry);
    entry.clearableAtMs = clearableAtMs(reading);
    this.onReading(entry, reading);
  }

  private drop(entry: CatalogEntry): void {
    Timetable.remove(entry);
    if (!entry.loop) this.entries.delete(entry.segment);
  }

  private async step(): Promise<NextStep> {
    const { client, layout } = this.context;
    let segments: string[] = [];
    try {
      if (this.isListingDue) await this.list();
      for (const segment of this.edited) {
        if (segments.length === READ_IN_A_STEP) break;
        this.edited.delete(segment);
        segments.push(segment);
      }
      const isAll = this.edited.size === 0;
      segments = segments.concat(
        this.listed.splice(Math.max(this.listed.length - READ_IN_A_STEP, 0)),
      );
      await readInSlices(client, layout.schedules, segments, this.take);
      return isAll && !this.isScanning ? undefined : 0;
    } catch (error) {
      for (const segment of this.isOpen ? segments : []) this.edited.add(segment);
      throw error;
    }
  }

  private async list(): Promise<void> {
    const { client, layout } = this.context;
    // First, so that no edit falls between the listing and the commands.
    await this.commands.catchUp();
    this.isListingDue = false;
    try {
      const names = new Set(await client.children(layout.schedules));
      for (const segment of this.entries.keys()) names.add(segment);
      if (this.isOpen) this.listed = [...names];
    } catch (error) {
      this.isListingDue = this.isOpen;
      throw error;
    }
  }

  private readonly take = async (
    segments: string[],
    znodes: (Znode | undefined)[],
  ): Promise<void> => {
    await this.context.records.pacer.turn('due', segments.length);
    for (const [index, znode] of znodes.entries()) {
      const entry = this.entries.get(segments[index]!);
      // It was found sound at that write, and nothing has changed but that it is soon due.
      if (entry?.isSoon && entry.zxid === znode?.stat.mzxid) entry.held = znode;
      else this.note(segments[index]!, znode && readingOf(JobRecord, znode));
    }
  };
}

/**
 * The names of a group's stored schedules, with a few numbers for each. The catalog reads all
 * records when it is opened, and from then on only the records that commands name. It keeps a
 * record only shortly before the schedule's tick.
 *
 * Invariant: once the catalog has caught up, each entry reflects every edit. Runs send no command,
 * so only a schedule's owner knows of its runs.
 */
import type { CommandFollower } from '../../group/commands';
import { type NextStep, SerialLoop } from '../../support/serial-loop';
import type { Znode } from '../../zookeeper/protocol';
import { readInSlices } from '../../zookeeper/read-records';
import { type Reading, readingOf } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import type { JobRecord } from '../state/record';
import { JOB_CODEC } from '../store/codec';
import { CatalogEntry } from './catalog-entry';

/**
 * A step reads at most this many edited records, and as many records of a full scan. So an edit
 * does not wait for a whole scan.
 */
const READ_IN_A_STEP = 2000;

export interface CatalogReader {
  file(entry: CatalogEntry, reading: Reading<JobRecord>): void;
  /**
   * Whether the entry's record is being read because its tick is near. If so, the entry is to hold
   * the record.
   */
  isReadAhead(entry: CatalogEntry): boolean;
}

export class Catalog {
  readonly entries = new Map<string, CatalogEntry>();
  isOpen = false;
  private readonly loop: SerialLoop;
  private readonly toRead = new Set<string>();
  private listed: string[] = [];
  private isListingDue = false;
  private count = 0;

  constructor(
    private readonly context: JobContext,
    private readonly commands: CommandFollower,
    private readonly reader: CatalogReader,
  ) {
    this.loop = new SerialLoop(context.clock, () => this.step(), context.onError);
    context.closed.addEventListener('abort', () => this.loop.stop());
  }

  /** Whether a scan of all the group's schedules is due or under way. */
  get isScanning(): boolean {
    return this.isListingDue || this.listed.length > 0;
  }

  open(): void {
    if (this.isOpen) return;
    this.isOpen = true;
    this.reread();
  }

  /** Drops the entries. A schedule that has a driver keeps its entry, and finishes by itself. */
  close(): void {
    this.isOpen = this.isListingDue = false;
    this.toRead.clear();
    this.listed = [];
    for (const entry of this.entries.values()) this.drop(entry);
  }

  /** Has the catalog read these znodes again, or all znodes if `segments` is not given. */
  reread(segments?: Iterable<string>): void {
    if (!this.isOpen) return;
    if (!segments) this.isListingDue = true;
    for (const segment of segments ?? []) this.toRead.add(segment);
    this.loop.wake();
  }

  /** Resolves once the catalog reflects every edit that was made before the call. */
  async catchUp(): Promise<void> {
    await this.commands.catchUp();
    while ((await this.loop.stepped()) === 0);
  }

  entryOf(segment: string): CatalogEntry {
    const entry = this.entries.get(segment) ?? new CatalogEntry(this.count++, segment);
    this.entries.set(segment, entry);
    return entry;
  }

  drop(entry: CatalogEntry): void {
    entry.unfile();
    if (!entry.job) this.entries.delete(entry.segment);
  }

  private async step(): Promise<NextStep> {
    const { client, layout } = this.context;
    let segments: string[] = [];
    try {
      if (this.isListingDue) await this.list();
      for (const segment of this.toRead) {
        if (segments.length === READ_IN_A_STEP) break;
        this.toRead.delete(segment);
        segments.push(segment);
      }
      const isAll = this.toRead.size === 0;
      segments = segments.concat(
        this.listed.splice(Math.max(this.listed.length - READ_IN_A_STEP, 0)),
      );
      await readInSlices(client, layout.schedules, segments, this.take);
      return isAll && !this.isScanning ? undefined : 0;
    } catch (error) {
      for (const segment of this.isOpen ? segments : []) this.toRead.add(segment);
      throw error;
    }
  }

  private async list(): Promise<void> {
    const { client, layout } = this.context;
    // The commands are followed before the listing is made, so that each edit is either in the
    // listing or in a later command.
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
      const segment = segments[index]!;
      const entry = this.entries.get(segment);
      if (!znode || !this.isOpen) {
        if (entry) this.drop(entry);
      } else if (entry?.zxid === znode.stat.mzxid && this.reader.isReadAhead(entry)) {
        // The znode is unchanged since its entry was filed, when its text was found to be valid.
        entry.held = znode;
      } else this.reader.file(this.entryOf(segment), readingOf(JOB_CODEC, znode));
    }
  };
}

/**
 * The names of a group's stored schedules, with a few numbers for each. It reads all records when it
 * is opened, and from then on those that commands name. It keeps a record only shortly before its tick.
 *
 * Invariant: once it has caught up, each entry reflects every edit. Runs send no command, so only an
 * entry's owner knows of them.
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

/** An edit waits for this many at most. */
const READ_IN_A_STEP = 2000;

export interface CatalogReader {
  file(entry: CatalogEntry, reading: Reading<JobRecord>): void;
  /** Whether the entry is to hold its record, which is read because its tick is near. */
  isReadAhead(entry: CatalogEntry): boolean;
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
    private readonly reader: CatalogReader,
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

  /** The schedules that are open finish by themselves. */
  close(): void {
    this.isOpen = this.isListingDue = false;
    this.edited.clear();
    this.listed = [];
    for (const entry of this.entries.values()) this.drop(entry);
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

  drop(entry: CatalogEntry): void {
    entry.unfile();
    if (!entry.job) this.entries.delete(entry.segment);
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
      const segment = segments[index]!;
      const entry = this.entries.get(segment);
      if (!znode || !this.isOpen) {
        if (entry) this.drop(entry);
      } else if (entry?.zxid === znode.stat.mzxid && this.reader.isReadAhead(entry)) {
        // This very text was found sound when it was filed.
        entry.held = znode;
      } else this.reader.file(this.entryOf(segment), readingOf(JOB_CODEC, znode));
    }
  };
}

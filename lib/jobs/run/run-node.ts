import { complaintAbout } from '../../zookeeper/record';
import { type Reading, RecordNode } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import type { JobEvent, Shard } from '../job.types';
import type { Draft } from '../record/draft';
import { type Entry, type RunRecord, toHistoryEntry } from '../record/records';

/** The record of a job, or of one of its shards. Whatever entry is stored in it is reported. */
export class RunNode<T extends RunRecord> {
  /** Set for the record of a shard. */
  shard: Shard | undefined;
  private complained: string | undefined;

  constructor(
    private readonly context: JobContext,
    public job: string,
    readonly record: RecordNode<T>,
    readonly wake: () => void,
  ) {}

  /** Undefined for a record in a newer format, which must be left alone. */
  async read(watch = false): Promise<Reading<T> | undefined> {
    const reading = await this.record.read(watch ? this.wake : undefined);
    const complaint = complaintAbout(this.record.path, reading);
    if (complaint && complaint !== this.complained) this.context.log.warn(complaint);
    this.complained = complaint;
    if (reading.kind !== 'newer') return reading;
    return watch ? undefined : this.read(true);
  }

  /** As it is after any lost connection. Undefined if it is missing. */
  current(): Promise<Reading<T> | undefined> {
    const { link, closed } = this.context;
    return link.client.persist(() => this.record.find(), closed);
  }

  /** A fresh reading, which leaves alone the one that writes are based on. */
  peek(): Promise<Reading<T> | undefined> {
    const { link, closed } = this.context;
    const { path, schema } = this.record;
    return link.client.persist(() => new RecordNode(link.client, path, schema).find(), closed);
  }

  /** Stores the draft, and reports its entries. Undefined if the record had changed. */
  async commit(base: Reading<T>, draft: Draft<T>): Promise<Reading<T> | undefined> {
    const stored = await this.record.write(base, draft.record, this.context.closed);
    if (stored) for (const entry of draft.added) this.report(entry);
    return stored;
  }

  report(entry: Entry, extra?: { thrown: unknown }): void {
    this.emit(
      Object.assign(toHistoryEntry(entry), { type: 'ended' as const, job: this.job }, extra),
    );
  }

  emit(event: JobEvent): void {
    this.context.emit(this.shard ? { ...event, shard: this.shard } : event);
  }
}

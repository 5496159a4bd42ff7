import type { Codec } from '../../zookeeper/record';
import { type Reading, RecordNode } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import type { JobEvent } from '../job.types';
import { type Entry, toHistoryEntry } from '../state/entry';
import { type JobRecord, NONE } from '../state/record';
import { JobNode, type WriteOptions } from '../store/job-node';

/** The fields of an event that say which job, handler and shard the event comes from. */
export type EventSource = Pick<JobEvent, 'job' | 'handler' | 'shard'>;

/**
 * The znode of a job or a shard, as its driver uses it. Each history entry that `commit` stores is
 * also reported as an event.
 */
export class RunNode extends JobNode {
  source: EventSource = { job: '' };
  /** The `through` of the last record that `commit` has stored. `forget` does not clear it. */
  writtenThroughMs: number | undefined;

  constructor(
    private readonly context: JobContext,
    path: string,
    codec: Codec<JobRecord>,
  ) {
    super({ client: context.runClient, budget: context.budget }, path, codec);
  }

  /**
   * Reads the record, and creates the znode if it is missing. For a record in a newer format it
   * gives undefined, and watches the znode so that `onChange` tells of the next write.
   */
  async load(onChange: () => void, isWatched = false): Promise<Reading<JobRecord> | undefined> {
    const reading = await this.read(isWatched ? onChange : undefined);
    this.complainOf(reading, this.context.log);
    if (reading.kind !== 'newer') return reading;
    return isWatched ? undefined : this.load(onChange, true);
  }

  /**
   * Reads the record, and waits for the connection if that is lost. Gives undefined if the znode is
   * missing.
   */
  current(): Promise<Reading<JobRecord> | undefined> {
    return this.client.persist(() => this.find(), this.context.closed);
  }

  /** Reads the znode afresh, without replacing the cached reading that writes are based on. */
  readUncached(): Promise<Reading<JobRecord> | undefined> {
    const { client, path, format } = this;
    return client.persist(() => new RecordNode(client, path, format).find(), this.context.closed);
  }

  /**
   * Stores the record, and reports its new history entries. Gives undefined if the znode has
   * changed since `base`.
   */
  async commit(
    base: Reading<JobRecord>,
    record: JobRecord,
    options?: WriteOptions,
  ): Promise<Reading<JobRecord> | undefined> {
    const { unreported } = record;
    const reported = unreported.length > 0 ? { ...record, unreported: NONE } : record;
    const stored = await this.write(base, reported, this.context.closed, options);
    if (!stored) return undefined;
    this.writtenThroughMs = record.through;
    for (const entry of unreported) this.report(entry);
    return stored;
  }

  report(entry: Entry, extra?: { thrown: unknown }): void {
    this.context.emit(
      Object.assign(toHistoryEntry(entry), { type: 'ended' as const }, this.source, extra),
    );
  }
}

import type { GenericSchema } from 'valibot';
import { type Reading, RecordNode } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import type { JobEvent, Shard } from '../job.types';
import type { Draft } from '../record/draft';
import { JobNode, type WriteOptions } from '../record/job-node';
import { type Entry, type RunRecord, toHistoryEntry } from '../record/records';

/** The record of a job or a shard, as its runner has it. Whatever entry is stored in it is reported. */
export class RunNode<T extends RunRecord> extends JobNode<T> {
  /** Set for the record of a shard. */
  shard: Shard | undefined;
  /** Set for that of a stored schedule, and of its shards. */
  handler: string | undefined;

  constructor(
    private readonly context: JobContext,
    path: string,
    schema: GenericSchema<unknown, T>,
    public job: string,
  ) {
    super({ client: context.runClient, budget: context.budget }, path, schema);
  }

  /** As it is after any lost connection. Undefined if it is missing. */
  current(): Promise<Reading<T> | undefined> {
    return this.client.persist(() => this.find(), this.context.closed);
  }

  /** A fresh reading, which leaves alone the one that writes are based on. */
  peek(): Promise<Reading<T> | undefined> {
    const { client, path, schema } = this;
    return client.persist(() => new RecordNode(client, path, schema).find(), this.context.closed);
  }

  /** Undefined if the record had changed. */
  commit(
    base: Reading<T>,
    draft: Draft<T>,
    options?: WriteOptions,
  ): Promise<Reading<T> | undefined> {
    const writing = this.write(base, draft.record, this.context.closed, options);
    if (draft.added.length === 0) return writing;
    return writing.then((stored) => {
      if (stored) for (const entry of draft.added) this.report(entry);
      return stored;
    });
  }

  report(entry: Entry, extra?: { thrown: unknown }): void {
    this.emit(
      Object.assign(toHistoryEntry(entry), { type: 'ended' as const, job: this.job }, extra),
    );
  }

  emit(event: JobEvent): void {
    const { shard, handler } = this;
    this.context.emit(
      Object.assign(event, shard && { shard }, handler !== undefined && { handler }),
    );
  }
}

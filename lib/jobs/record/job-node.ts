/**
 * The znode of a job, a stored schedule or a shard, which counts against the group's budget.
 *
 * Invariant: a record is charged for the room that its runs need, from the start. So no claim and no
 * outcome is ever refused: in a tight group the older history gives way.
 */
import { posix } from 'node:path';
import type { GenericSchema } from 'valibot';
import type { Budget, Share } from '../../group/budget';
import { shortened } from '../../support/text';
import type { ZkClient } from '../../zookeeper/client';
import { hasCode } from '../../zookeeper/protocol';
import { encode } from '../../zookeeper/record';
import { type Along, type Reading, RecordNode } from '../../zookeeper/record-node';
import { historyOf, isRun, storedHistory } from './history';
import type { JobRecord, RunRecord } from './records';

/** For a claim, the newest entries, and the fields that every record has. */
const RUN_BYTES = 1200;
const LEAN_ENTRIES = 2;
const LEAN_TEXT_LENGTH = 40;

/** What callers and handlers have put into the record, which no run may leave out. */
function givenTo(record: RunRecord): unknown[] {
  const { name, schedule, handler, data, spent, triggers, requests, claim, pending } =
    record as JobRecord;
  const given: unknown[] = [name, schedule, handler, data, spent, triggers, requests];
  for (const attempt of [claim, pending]) {
    if (attempt?.data ?? attempt?.checkpoint ?? attempt?.pinned ?? attempt?.parts) {
      given.push(attempt.data, attempt.checkpoint, attempt.pinned, attempt.parts);
    }
  }
  return given;
}

/** What a record of this length is charged. */
export function weightOf(record: RunRecord | undefined, bytes: number): number {
  return Math.max(
    bytes,
    RUN_BYTES + (record ? Buffer.byteLength(JSON.stringify(givenTo(record))) : 0),
  );
}

/** True for nearly every claim and outcome, which then need not be weighed. */
function isPaidFor(
  { record: old, stat }: Reading<RunRecord>,
  record: RunRecord,
  bytes: number,
): boolean {
  if (!old || Math.max(stat.dataBytes, bytes) > RUN_BYTES) return false;
  const [before, after] = [givenTo(old), givenTo(record)];
  return before.length === after.length && before.every((each, index) => each === after[index]);
}

/** With only what the next run needs of the past. */
function lean<T extends RunRecord>(record: T): T {
  const entries = historyOf(record);
  const lastRun = entries.find(isRun);
  const cut = (text?: string): string | undefined => text && shortened(text, LEAN_TEXT_LENGTH);
  const kept = entries
    .filter((entry, index) => index < LEAN_ENTRIES || entry === lastRun)
    .map((entry, index) => ({
      ...entry,
      error: cut(entry.error),
      replica: cut(entry.replica),
      origin: index === 0 ? entry.origin : undefined,
    }));
  const ticks = (record.unfinished ?? []).map(({ tick }) => tick);
  const forgotten =
    ticks.length > 0 ? Math.max(...ticks, record.forgotten ?? -Infinity) : record.forgotten;
  return { ...record, ...storedHistory(kept), unfinished: undefined, forgotten };
}

export interface WriteOptions extends Along {
  /** Set if the write is to be refused when there is no room for what it adds. */
  readonly share?: Share;
  /** What the other writes add, or free. */
  readonly otherBytes?: number;
}

export class JobNode<T extends RunRecord> extends RecordNode<T> {
  private readonly budget: Budget;

  constructor(
    { client, budget }: { readonly client: ZkClient; readonly budget: Budget },
    path: string,
    schema: GenericSchema<unknown, T>,
  ) {
    super(client, path, schema);
    this.budget = budget;
  }

  /** False if the znode exists, or its folder did not. */
  async create(
    record: T,
    { share, otherBytes = 0, edited, writes = [] }: WriteOptions & { share: Share },
  ): Promise<boolean> {
    const { client, budget, path } = this;
    const data = encode(record);
    const bytes = path.length + weightOf(record, Buffer.byteLength(data)) + otherBytes;
    await budget.spend(bytes, share);
    try {
      await client.commit({
        writes: [{ op: 'create', path, mode: 'persistent', data }, ...writes],
        edited,
      });
      return true;
    } catch (error) {
      if (!hasCode(error, 'disconnected')) budget.note(-bytes);
      if (!hasCode(error, 'exists', 'no-node')) throw error;
      if (error.code === 'no-node') await client.ensure(posix.dirname(path));
      return false;
    } finally {
      this.forget();
    }
  }

  override write(
    base: Reading<T>,
    record: T,
    signal: AbortSignal,
    options?: WriteOptions,
  ): Promise<Reading<T> | undefined> {
    const text = encode(record);
    return !options?.otherBytes && isPaidFor(base, record, Buffer.byteLength(text))
      ? this.writeText(base, record, text, signal, options)
      : this.writeCharged(base, record, text, signal, options);
  }

  override update(
    change: (reading: Reading<T>) => T | undefined,
    signal: AbortSignal,
    options?: WriteOptions,
  ): Promise<boolean> {
    return super.update(change, signal, options);
  }

  private async writeCharged(
    base: Reading<T>,
    wanted: T,
    wantedText: string,
    signal: AbortSignal,
    options?: WriteOptions,
  ): Promise<Reading<T> | undefined> {
    const { budget } = this;
    const before = weightOf(base.record, base.stat.dataBytes);
    const isTooLong =
      budget.isTight && Buffer.byteLength(wantedText) > Math.max(before, weightOf(wanted, 0));
    const record = isTooLong ? lean(wanted) : wanted;
    const text = isTooLong ? encode(record) : wantedText;
    const added = weightOf(record, Buffer.byteLength(text)) - before + (options?.otherBytes ?? 0);
    // What is freed counts only once it is.
    const paid = Math.max(added, 0);
    await (options?.share ? budget.spend(paid, options.share) : budget.note(paid));
    const stored = await this.writeText(base, record, text, signal, options).catch(
      (error: unknown) => {
        if (!hasCode(error, 'disconnected')) budget.note(-paid);
        throw error;
      },
    );
    budget.note((stored ? added : 0) - paid);
    return stored;
  }
}

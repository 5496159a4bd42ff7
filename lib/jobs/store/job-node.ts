/**
 * The znode of a job, a stored schedule or a shard, which counts against the group's budget.
 *
 * Invariant: from its creation, a record is charged for the room that its runs need. So no claim
 * and no outcome is ever refused. When the budget is tight, older history is dropped instead.
 */
import { posix } from 'node:path';
import type { Budget, Payer } from '../../group/budget';
import { shortened } from '../../support/text';
import type { ZkClient } from '../../zookeeper/client';
import { hasCode } from '../../zookeeper/protocol';
import { type ExtraWrites, type Reading, RecordNode } from '../../zookeeper/record-node';
import { isRun } from '../state/entry';
import { historyOf, packHistory } from '../state/packed-history';
import { attemptsOf, type JobRecord, NONE } from '../state/record';
import { JOB_CODEC } from './codec';

/** The room for a claim, the newest entries, and the fields that every record has. */
const RUN_BYTES = 1200;
const LEAN_ENTRIES = 2;
const LEAN_TEXT_LENGTH = 40;

/**
 * What callers and handlers have put into the record. Unlike the history, this content cannot be
 * dropped to make room for a run.
 */
function usersContentOf(record: JobRecord): unknown[] {
  const { times, handler, data } = record.definition;
  const content: unknown[] = [record.name, times, handler, data, record.pastOneOffs];
  for (const attempt of attemptsOf(record)) {
    const { trigger, checkpoint, input, parts } = attempt;
    if ((trigger ?? checkpoint ?? input ?? parts) !== undefined) content.push(attempt);
  }
  return content;
}

/** What a record of this length is charged. */
export function chargedBytesOf(record: JobRecord | undefined, bytes: number): number {
  return Math.max(
    bytes,
    RUN_BYTES + (record ? Buffer.byteLength(JSON.stringify(usersContentOf(record))) : 0),
  );
}

/**
 * Whether the write leaves the record's charge as it is. That is true for nearly every claim and
 * outcome, so their charge need not be computed.
 */
function isPaidFor(
  { record: old, stat }: Reading<JobRecord>,
  record: JobRecord,
  bytes: number,
): boolean {
  if (!old || Math.max(stat.dataBytes, bytes) > RUN_BYTES) return false;
  const [before, after] = [usersContentOf(old), usersContentOf(record)];
  return before.length === after.length && before.every((each, index) => each === after[index]);
}

/** The record with only as much of its past as the next run needs. */
function withShortHistory(record: JobRecord): JobRecord {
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
  const ticks = record.unfinished.map(({ tick }) => tick);
  const forgotten =
    ticks.length > 0 ? Math.max(...ticks, record.forgotten ?? -Infinity) : record.forgotten;
  return { ...record, ...packHistory(kept), unfinished: NONE, forgotten };
}

export interface WriteOptions extends ExtraWrites {
  /** With a payer, the write is refused if the budget has no room for the bytes that it adds. */
  readonly payer?: Payer;
  /** The bytes that the other writes of the transaction add. It is negative if they free bytes. */
  readonly otherBytes?: number;
}

export class JobNode extends RecordNode<JobRecord> {
  private readonly budget: Budget;

  constructor(
    { client, budget }: { readonly client: ZkClient; readonly budget: Budget },
    path: string,
    codec = JOB_CODEC,
  ) {
    super(client, path, codec);
    this.budget = budget;
  }

  /** False if the znode exists, or its folder did not. */
  async create(
    record: JobRecord,
    { payer, otherBytes = 0, edited, writes = [] }: WriteOptions & { payer: Payer },
  ): Promise<boolean> {
    const { client, budget, path } = this;
    const data = this.textOf(record);
    const bytes = path.length + chargedBytesOf(record, Buffer.byteLength(data)) + otherBytes;
    await budget.spend(bytes, payer);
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
    base: Reading<JobRecord>,
    record: JobRecord,
    signal: AbortSignal,
    options?: WriteOptions,
  ): Promise<Reading<JobRecord> | undefined> {
    const text = this.textOf(record);
    return !options?.otherBytes && isPaidFor(base, record, Buffer.byteLength(text))
      ? this.writeText(base, record, text, signal, options)
      : this.writeCharged(base, record, text, signal, options);
  }

  override update(
    change: (reading: Reading<JobRecord>) => JobRecord | undefined,
    signal: AbortSignal,
    options?: WriteOptions,
  ): Promise<boolean> {
    return super.update(change, signal, options);
  }

  private async writeCharged(
    base: Reading<JobRecord>,
    wanted: JobRecord,
    wantedText: string,
    signal: AbortSignal,
    options?: WriteOptions,
  ): Promise<Reading<JobRecord> | undefined> {
    const { budget } = this;
    const before = chargedBytesOf(base.record, base.stat.dataBytes);
    const isTooLong =
      budget.isTight && Buffer.byteLength(wantedText) > Math.max(before, chargedBytesOf(wanted, 0));
    const record = isTooLong ? withShortHistory(wanted) : wanted;
    const text = isTooLong ? this.textOf(record) : wantedText;
    const added =
      chargedBytesOf(record, Buffer.byteLength(text)) - before + (options?.otherBytes ?? 0);
    // Freed bytes are given back to the budget only once the write has succeeded.
    const paid = Math.max(added, 0);
    await (options?.payer ? budget.spend(paid, options.payer) : budget.note(paid));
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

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
const RUN_BYTES = 1100;
const LEAN_ENTRIES = 2;
const LEAN_TEXT_LENGTH = 40;

/** What a record of this length is charged. */
export function weightOf(record: RunRecord | undefined, bytes: number): number {
  if (!record) return Math.max(bytes, RUN_BYTES);
  const { name, schedule, handler, data, spent, triggers, requests } = record as JobRecord;
  const given: unknown[] = [name, schedule?.time, handler, data, spent, triggers, requests];
  for (const attempt of [record.claim, record.pending]) {
    if (attempt?.data ?? attempt?.checkpoint ?? attempt?.pinned ?? attempt?.parts) {
      given.push(attempt.data, attempt.checkpoint, attempt.pinned, attempt.parts);
    }
  }
  return Math.max(bytes, RUN_BYTES + Buffer.byteLength(JSON.stringify(given)));
}

/** With only what the next run needs of the past. */
function lean<T extends RunRecord>(record: T): T {
  const entries = historyOf(record);
  const lastRun = entries.find(isRun);
  const cut = (text?: string): string | undefined => text && shortened(text, LEAN_TEXT_LENGTH);
  const kept = entries
    .filter((entry, index) => index < LEAN_ENTRIES || entry === lastRun)
    .map((entry) => ({ ...entry, error: cut(entry.error), replica: cut(entry.replica) }));
  const ticks = (record.unfinished ?? []).map(({ tick }) => tick);
  const forgotten =
    ticks.length > 0 ? Math.max(...ticks, record.forgotten ?? -Infinity) : record.forgotten;
  return { ...record, ...storedHistory(kept), unfinished: undefined, forgotten };
}

export interface Terms extends Along {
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
    { share, otherBytes = 0, edited, writes = [] }: Terms & { share: Share },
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
      if (!hasCode(error, 'exists', 'no-node')) throw error;
      budget.note(-bytes);
      if (error.code === 'no-node') await client.ensure(posix.dirname(path));
      return false;
    } finally {
      this.forget();
    }
  }

  override async write(
    base: Reading<T>,
    wanted: T,
    signal: AbortSignal,
    terms?: Terms,
  ): Promise<Reading<T> | undefined> {
    const { budget } = this;
    const before = weightOf(base.record, base.stat.dataBytes);
    let record = wanted;
    let text = encode(record);
    let weight = weightOf(record, Buffer.byteLength(text));
    if (weight > before && budget.isTight && weight > weightOf(record, 0)) {
      text = encode((record = lean(wanted)));
      weight = weightOf(record, Buffer.byteLength(text));
    }
    const added = weight - before + (terms?.otherBytes ?? 0);
    const paying =
      terms?.share && added > 0
        ? budget.spend(added, terms.share)
        : budget.note(Math.max(added, 0));
    if (paying) await paying;
    const stored = await this.writeText(base, record, text, signal, terms);
    budget.note(stored ? Math.min(added, 0) : -Math.max(added, 0));
    return stored;
  }

  override update(
    change: (reading: Reading<T>) => T | undefined,
    signal: AbortSignal,
    terms?: Terms,
  ): Promise<boolean> {
    return super.update(change, signal, terms);
  }
}

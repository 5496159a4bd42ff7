/**
 * Counts the bytes of a group's records in one znode. Each process adds a little to the count in
 * advance, and keeps the bytes that its records free as credit. So most writes need no request to
 * that znode.
 *
 * Invariant: the count is too low by no more than the writes that are under way, plus what the
 * processes had paid in advance at the last recount. A process that ends leaves the count too high
 * until the next recount.
 */
import * as v from 'valibot';
import { LimitError } from '../support/call-errors';
import { type Clock, HOUR_MS } from '../support/clock';
import type { Log } from '../support/log';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import type { ZkClient } from '../zookeeper/client';
import { CALLS_BYTES, TIGHT_BYTES, WORK_BYTES } from '../zookeeper/limits';
import { newerFormat } from '../zookeeper/record';
import { RecordNode } from '../zookeeper/record-node';
import type { Layout } from './layout';

const UsageRecord = v.looseObject({
  bytes: v.number(),
  /** When the next recount is due, on the server's clock. */
  recountAt: v.optional(v.number()),
});
type UsageRecord = v.InferOutput<typeof UsageRecord>;

const MAX_AHEAD_BYTES = 128 * 1024;

/**
 * Who asks for bytes: someone's `call`, or the `work` of a job or task. Work has a higher limit, so
 * it still has room when calls are refused.
 */
export type Payer = 'call' | 'work';

export class GroupFullError extends LimitError {
  constructor(payer: Payer) {
    super(
      `The group is full: the limit is ${limitOf(payer) / 1e6} MB of records and data in ZooKeeper. Remove schedules, or keep their data in your own database.`,
    );
  }
}

interface Reservation {
  readonly bytes: number;
  readonly payer: Payer;
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
}

interface BudgetContext {
  readonly client: ZkClient;
  readonly layout: Layout;
  readonly clock: Clock;
  readonly closed: AbortSignal;
  readonly onError: (error: unknown) => void;
  /** Adds up the bytes of all records, for a recount. Only replicas pass this function. */
  readonly count?: () => Promise<number>;
  readonly log?: Log;
}

export class Budget {
  private readonly loop: SerialLoop;
  private readonly node: RecordNode<UsageRecord>;
  private readonly reservations: Reservation[] = [];
  /** The count as last seen. */
  private totalBytes = 0;
  /**
   * Bytes that this process has added to the count and not yet used. Below zero, the process has
   * used bytes that it has yet to add.
   */
  private creditBytes = 0;
  /** A process pays no more in advance than it has used, so a short-lived process wastes little. */
  private usedBytes = 0;
  private nextWarningAtMs = -Infinity;

  constructor(private readonly context: BudgetContext) {
    const { client, layout, clock, onError, closed } = context;
    this.node = new RecordNode(client, layout.usage, UsageRecord);
    this.loop = new SerialLoop(clock, () => this.step(), onError);
    closed.addEventListener('abort', () => this.loop.stop());
  }

  /** Whether records are to keep only what they must. */
  get isTight(): boolean {
    return this.totalBytes > TIGHT_BYTES;
  }

  /** Counts bytes that cannot be refused. A negative number counts bytes that have been freed. */
  note(bytes: number): void {
    this.creditBytes -= bytes;
    this.usedBytes += Math.abs(bytes);
    if (this.creditBytes < 0 || this.creditBytes > 2 * this.maxAheadBytes) this.loop.wake();
  }

  /** Call before writing the bytes. It rejects if the group has no room for them. */
  spend(bytes: number, payer: Payer): Promise<void> {
    const isPaid = bytes <= this.creditBytes && this.totalBytes <= limitOf(payer);
    if (bytes <= 0 || isPaid) return Promise.resolve(this.note(bytes));
    return new Promise((resolve, reject) => {
      this.reservations.push({ bytes, payer, resolve, reject });
      this.loop.wake();
    });
  }

  private get maxAheadBytes(): number {
    return Math.min(Math.max(TIGHT_BYTES - this.totalBytes, 0), MAX_AHEAD_BYTES);
  }

  private see(totalBytes: number): void {
    const { clock, log } = this.context;
    this.totalBytes = totalBytes;
    if (!this.isTight || clock.monoMs() < this.nextWarningAtMs) return;
    this.nextWarningAtMs = clock.monoMs() + HOUR_MS;
    log?.warn(
      `The group has over ${TIGHT_BYTES / 1e6} MB in ZooKeeper, so finished one-offs go early and histories are cut short. At ${CALLS_BYTES / 1e6} MB, calls are refused. Keep less data in schedules.`,
    );
  }

  private async step(): Promise<NextStep> {
    const reservations = this.reservations.splice(0);
    // The credit is set aside, so that it is not spent while it is being given back.
    const { creditBytes } = this;
    this.creditBytes = 0;
    try {
      while (!(await this.settle(reservations, creditBytes)));
    } catch (error) {
      // Keep a debt but drop a credit, so that the count errs on the high side whether or not the
      // write has landed.
      this.creditBytes += Math.min(creditBytes, 0);
      for (const { reject } of reservations) reject(error);
      throw error;
    }
    return this.creditBytes < 0 ? 0 : undefined;
  }

  /** False if someone else has written first. */
  private async settle(reservations: Reservation[], creditBytes: number): Promise<boolean> {
    const { node, context } = this;
    node.forget();
    const base = await node.read();
    if (base.kind === 'newer') throw newerFormat('The group');
    const { record = { bytes: 0 }, stat } = base;
    let bytes = Math.max(record.bytes - creditBytes, 0);
    const granted = new Set<Reservation>();
    for (const reservation of reservations) {
      if (bytes + reservation.bytes > limitOf(reservation.payer)) continue;
      granted.add(reservation);
      bytes += reservation.bytes;
      this.usedBytes += reservation.bytes;
    }
    this.see(bytes);
    const aheadBytes = Math.min(this.usedBytes, this.maxAheadBytes);
    // The process that recounts puts the next recount an hour ahead. If that process dies, another
    // process recounts after the hour.
    const isCounting = context.count && (record.recountAt ?? 0) <= stat.mtimeMs;
    const recountAt = isCounting ? stat.mtimeMs + HOUR_MS : record.recountAt;
    const next = { ...record, bytes: bytes + aheadBytes, recountAt };
    // The signal is already aborted, so the write does not wait for a lost connection. Each caller
    // decides for itself how long to wait.
    if (!(await node.write(base, next, AbortSignal.abort()))) return false;

    this.creditBytes += aheadBytes;
    for (const reservation of reservations) {
      if (granted.has(reservation)) reservation.resolve();
      else reservation.reject(new GroupFullError(reservation.payer));
    }
    if (isCounting) this.recount(context.count, next.bytes).catch(context.onError);
    return true;
  }

  /**
   * Bytes that were added during the recount may already be in its result, but are added to the
   * result all the same.
   */
  private async recount(count: () => Promise<number>, bytesBefore: number): Promise<void> {
    const { client, layout, closed } = this.context;
    const counted = await count();
    await new RecordNode(client, layout.usage, UsageRecord).update(({ record, stat }) => {
      if (!record) return undefined;
      const bytes =
        counted + Math.max(record.bytes - bytesBefore, 0) + Math.max(this.creditBytes, 0);
      this.see(bytes);
      return { ...record, bytes, recountAt: stat.mtimeMs + (this.isTight ? 1 : 24) * HOUR_MS };
    }, closed);
  }
}

function limitOf(payer: Payer): number {
  return payer === 'call' ? CALLS_BYTES : WORK_BYTES;
}

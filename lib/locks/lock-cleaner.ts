import type { MemberContext } from '../claims/member-context';
import { entryBytes, ticketOf } from '../group/lock-entries';
import { inBatches } from '../support/lists';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { MAX_STRAY_BYTES } from '../zookeeper/limits';
import { ANY_VERSION, ignoring } from '../zookeeper/protocol';
import type { Ticket } from './lock-line';

const FIRST_LOOK_MS = 250;
const LONGEST_LOOK_MS = 4000;
/** A write whose reply was lost may still land for as long as its old connection could last. */
const DOUBT_MS = 40_000;
/** The cleaner works on few locks at once, so that callers' requests do not wait behind its own. */
const AT_ONCE = 48;
const SWEEP_MS = 60_000;

interface Doubt {
  readonly sinceMs: number;
  /** Until when a stray entry may turn up. */
  readonly untilMs: number;
  lookAtMs: number;
  /** The bytes of the stray entries that may have been left since the lock was last listed. */
  bytes: number;
}

/**
 * Removes this replica's entries, and the znodes of locks that are free.
 *
 * Invariant: until an entry is known to be gone, its bytes are counted, either as a caller's in
 * `Locks` or as stray bytes here.
 */
export class LockCleaner {
  readonly loop: SerialLoop;
  /** The tickets whose entries are wanted, or are being deleted. */
  private readonly open = new Set<number>();
  /** The locks in which this replica may have a stray entry. */
  private readonly doubted = new Map<string, Doubt>();
  private count = 0;
  private strayBytes = 0;
  private sweepAtMs = 0;
  private isInUse = false;

  constructor(
    private readonly context: MemberContext,
    /** Is called when `hasRoom` has turned true. */
    private readonly onRoom: () => void,
  ) {
    this.loop = new SerialLoop(context.clock, () => this.step(), context.onError);
    context.leadership.on('change', this.loop.wake);
    context.records.on('change', this.loop.wake);
  }

  /** While false, no entry may be made. */
  get hasRoom(): boolean {
    return this.strayBytes <= MAX_STRAY_BYTES;
  }

  /** The id for a new ticket. */
  issue(): number {
    this.open.add(++this.count);
    return this.count;
  }

  /**
   * Call when this replica asks for a lock. The master sweeps, but a group may have no master, and
   * then the replicas that take locks sweep.
   */
  noteUse(): void {
    if (!this.isInUse) this.loop.wake();
    this.isInUse = true;
  }

  /**
   * Deletes the ticket's entry. It never rejects: if the deletion fails, it is tried again later.
   */
  async remove(parent: string, ticket: Ticket): Promise<void> {
    const bytes = entryBytes(parent);
    this.strayBytes += bytes;
    try {
      if (ticket.making) await ticket.making;
      if (ticket.entry !== undefined) await this.delete(`${parent}/${ticket.entry}`);
    } catch {
      this.doubt(parent, false);
    }
    this.open.delete(ticket.id);
    this.free(bytes);
  }

  /**
   * Deletes the lock's znode if it has no entries. If the request fails, a sweep deletes the znode.
   */
  removeIfFree(parent: string): void {
    this.delete(parent).catch(() => {});
  }

  /**
   * Notes that this lock may have one more stray entry, which no caller wants. With `mayComeLate`,
   * the write that makes the entry may have yet to land.
   */
  doubt(parent: string, mayComeLate: boolean): void {
    const nowMs = this.context.clock.monoMs();
    const earlier = this.doubted.get(parent);
    const bytes = entryBytes(parent);
    this.strayBytes += bytes;
    this.doubted.set(parent, {
      sinceMs: nowMs,
      untilMs: mayComeLate ? nowMs + DOUBT_MS : (earlier?.untilMs ?? nowMs),
      lookAtMs: nowMs,
      bytes: bytes + (earlier?.bytes ?? 0),
    });
    this.loop.wake();
  }

  private free(bytes: number): void {
    const hadRoom = this.hasRoom;
    this.strayBytes -= bytes;
    if (this.hasRoom !== hadRoom) this.onRoom();
  }

  private delete(path: string): Promise<unknown> {
    return this.context.records.client
      .commit({ writes: [{ op: 'delete', path, version: ANY_VERSION }] })
      .catch(ignoring('no-node', 'not-empty'));
  }

  private async step(): Promise<NextStep> {
    const { clock, leadership, records } = this.context;
    if (records.isDown) return undefined;
    const due = [...this.doubted].filter(([, { lookAtMs }]) => lookAtMs <= clock.monoMs());
    await inBatches(due, AT_ONCE, ([parent, doubt]) => this.removeStrays(parent, doubt));
    const isSweeper = leadership.isLeader || (this.isInUse && !leadership.leader);
    if (clock.monoMs() >= this.sweepAtMs && isSweeper) await this.sweep();
    // A replica that takes locks checks from time to time whether it has become a sweeper.
    const checkAtMs = this.isInUse ? clock.monoMs() + SWEEP_MS : Infinity;
    let nextMs = isSweeper ? this.sweepAtMs : checkAtMs;
    for (const { lookAtMs } of this.doubted.values()) nextMs = Math.min(nextMs, lookAtMs);
    return Math.max(nextMs - clock.monoMs(), 1);
  }

  private async removeStrays(parent: string, doubt: Doubt): Promise<void> {
    const { records, clock } = this.context;
    const { client } = records;
    const [, entries] = await Promise.all([client.sync(parent), client.children(parent)]);
    const strays = (entries ?? []).filter((entry) => {
      const ticket = ticketOf(entry, records.sessionId ?? '');
      return ticket !== undefined && !this.open.has(ticket);
    });
    await Promise.all(strays.map((entry) => this.delete(`${parent}/${entry}`)));
    if (entries?.length === strays.length) await this.delete(parent);
    if (this.doubted.get(parent) !== doubt) return;
    const nowMs = clock.monoMs();
    this.free(doubt.bytes);
    doubt.bytes = 0;
    doubt.lookAtMs = nowMs + Math.min(FIRST_LOOK_MS + (nowMs - doubt.sinceMs) / 2, LONGEST_LOOK_MS);
    if (nowMs >= doubt.untilMs) this.doubted.delete(parent);
  }

  /**
   * Deletes the znodes of free locks. A lock's last caller normally deletes the znode, but the
   * znode stays behind if that caller dies.
   */
  private async sweep(): Promise<void> {
    const { link, clock, layout } = this.context;
    const names = (await link.client.children(layout.locks)) ?? [];
    const deleteIfFree = async (name: string): Promise<void> => {
      const path = `${layout.locks}/${name}`;
      if ((await link.client.stat(path))?.childCount !== 0) return;
      await link.client.remove(path).catch(ignoring('not-empty'));
    };
    await inBatches(names, AT_ONCE, deleteIfFree);
    this.sweepAtMs = clock.monoMs() + SWEEP_MS;
  }
}

/**
 * This replica's places in the line for one lock, in one session, and its one view of that line.
 *
 * Invariant: a ticket is taken only when every entry of another replica that was ahead of the
 * ticket's entry is known to be deleted. New entries always join at the back, so that stays true
 * for as long as the session lives. The deletion of an entry says nothing about the entries ahead
 * of it, since its caller may have given up.
 * Assumption: no ticket is taken while a ticket that was taken earlier is still in use.
 */
import { posix } from 'node:path';
import type { MemberContext } from '../claims/member-context';
import { listLine, lockEntryPrefix, ticketOf } from '../group/lock-entries';
import type { Cancel } from '../support/clock';
import type { ZkClient } from '../zookeeper/client';
import { ANY_VERSION, hasCode, type Stat, type Write } from '../zookeeper/protocol';
import { encode } from '../zookeeper/record';
import type { LockCleaner } from './lock-cleaner';

/** A listing of this many entries costs as much as a request that checks one entry. */
const NAMES_PER_REQUEST = 32;
/**
 * If the line has stood still for longer than this, a ticket's entry is checked before the ticket
 * is taken, since an operator may have deleted the entries.
 */
const STANDSTILL_MS = 250;

export interface LineOwner {
  readonly name: string;
  readonly parent: string;
  /** Is called when a step may get further. */
  readonly wake: () => void;
  /** ZooKeeper has refused to make the entry of the ticket in that place. */
  refused(place: number, error: unknown): void;
}

/**
 * Stands for one entry in the line. The entry is made at most once, and a ticket that has been
 * given back is never used again.
 */
export interface Ticket {
  readonly id: number;
  readonly session: string;
  /** Set until the ticket's entry has been made. */
  making?: Promise<void>;
  entry?: string;
  /** The zxid of the write that made the entry, which is the holder's fencing token. */
  token?: number;
}

export class LockLine {
  /** Whether another replica was in the line when it was last seen. */
  hasOtherReplicas = false;
  /** The tickets that wait for their turn, by id, in the order of their arrival. */
  private readonly tickets = new Map<number, Ticket>();
  private readonly client: ZkClient;
  /**
   * The entries of the last listing, first to last. An entry is dropped once it is known to be
   * deleted, or once its ticket is taken or given back.
   */
  private order: string[] = [];
  /**
   * What has happened since the last `look`. `moved` means that the watched entry was deleted, so
   * more entries of `order` are likely to be gone.
   */
  private known: 'as before' | 'listed' | 'moved' = 'as before';
  private movedAtMs = -Infinity;
  /** Whether the lock's znode is thought to be there. */
  private hasParent = false;
  /** Set while the line watches an entry. That entry is ahead of the entries of all `tickets`. */
  private watch: { readonly cancel: Cancel; isSet: boolean } | undefined;
  /** Whether the entries have been listed since `makeFirst` last asked for an entry. */
  private hasListed = false;
  private ensuring: Promise<void> | undefined;

  constructor(
    private readonly context: MemberContext,
    private readonly cleaner: LockCleaner,
    private readonly owner: LineOwner,
    readonly session: string,
  ) {
    this.client = context.records.client;
  }

  get size(): number {
    return this.tickets.size;
  }

  /**
   * Whether another replica is known to be ahead. The reply to a write comes after all earlier
   * watch events. So if the watch is still set once the first ticket's entry is made, the watched
   * entry was still there at that write.
   */
  get isBusy(): boolean {
    const [first] = this.tickets.values();
    return this.watch?.isSet === true && first !== undefined && !first.making;
  }

  join(): void {
    const ticket: Ticket = { id: this.cleaner.issue(), session: this.session };
    const isFirst = this.tickets.size === 0;
    this.tickets.set(ticket.id, ticket);
    ticket.making = this.make(ticket, isFirst).then(
      () => {
        ticket.making = undefined;
        this.owner.wake();
      },
      (error: unknown) => this.fail(ticket, error),
    );
  }

  /** Gives up the ticket in that place, if there is one. */
  leave(place: number): Promise<void> | undefined {
    const ticket = [...this.tickets.values()][place];
    return ticket && this.giveBack(ticket);
  }

  /** Resolves when the ticket's entry is deleted, or has been left to the cleaner. */
  giveBack(ticket: Ticket): Promise<void> {
    this.tickets.delete(ticket.id);
    this.forget(ticket.entry);
    return this.cleaner.remove(this.owner.parent, ticket);
  }

  stop(): void {
    this.watch?.cancel();
    for (const ticket of this.tickets.values()) void this.giveBack(ticket);
  }

  /** The ticket whose turn it is, if that is known. */
  get next(): Ticket | undefined {
    const ticket = this.ticketAt(this.order[0]);
    const isFresh = this.context.clock.monoMs() - this.movedAtMs <= STANDSTILL_MS;
    return isFresh && !ticket?.making ? ticket : undefined;
  }

  /**
   * Removes the ticket that `next` gave from `tickets` and `order`. Its entry stays in ZooKeeper.
   */
  take(ticket: Ticket): void {
    this.tickets.delete(ticket.id);
    this.order.shift();
    this.movedAtMs = this.context.clock.monoMs();
  }

  /**
   * Asks ZooKeeper about the line. Call when there is no `next`. Gives undefined if there is
   * nothing to ask, so that the owner can only wait to be woken.
   */
  look(): Promise<unknown> | undefined {
    const { order, known } = this;
    if (this.watch) return undefined;
    const place = order.findIndex((entry) => this.ticketAt(entry));
    const ticket = this.ticketAt(order[place]);
    if (!ticket) {
      const [first] = this.tickets.values();
      // The listing normally waits until the entry is made, since that write may find the lock
      // free. If other replicas were in the line, that is unlikely, so the listing is sent right
      // behind the write.
      const isDue = first && (!first.making || (this.hasOtherReplicas && !this.hasListed));
      return isDue ? this.list() : undefined;
    }
    this.known = 'as before';
    if (place === 0) return ticket.making ?? this.confirm(ticket);
    if (known === 'moved' && place > 2) {
      if (place * NAMES_PER_REQUEST > order.length) return this.list();
      return Promise.all(order.slice(0, place - 1).map((entry) => this.check(entry)));
    }
    // In a quick line the first entry has gone already. Checking that entry while the watch is set
    // on the second saves a round trip.
    if (known !== 'as before' && place === 2) {
      return Promise.all([this.check(order[0]!), this.watchEntry(order[1]!)]);
    }
    // Watching the entry two places ahead wakes the line one turn early, in time to check that only
    // the entry right ahead is left. Taking the ticket's own turn then needs no request.
    return this.watchEntry(order[Math.max(place - 2, 0)]!);
  }

  private async make(ticket: Ticket, isFirst: boolean): Promise<void> {
    const { client, owner, context } = this;
    const { name, parent } = owner;
    const path = `${parent}/${lockEntryPrefix(this.session, ticket.id)}`;
    const data = encode({ name, replica: context.memberId });
    const create = { op: 'create', path, mode: 'ephemeral-sequential', data } as const;
    while (this.tickets.has(ticket.id) && ticket.entry === undefined) {
      const { hasParent } = this;
      try {
        // Writes that are batched share a zxid, but each ticket needs its own as a fencing token.
        // So the entry of each later ticket is made by a request of its own.
        if (isFirst) await this.makeFirst(ticket, create);
        else {
          const { path: made, stat } = await client.createWithStat(create);
          this.note(ticket, made, stat.czxid);
        }
      } catch (error) {
        if (!hasCode(error, 'no-node', 'exists')) throw error;
        this.hasParent = error.code === 'exists';
        if (isFirst && (this.hasParent || hasParent)) continue;
        const missing = isFirst ? posix.dirname(parent) : parent;
        await (this.ensuring ??= client.ensure(missing).finally(() => (this.ensuring = undefined)));
      }
    }
  }

  /**
   * Takes a free lock with one request. The transaction also writes to the lock's znode, since the
   * reply to that write gives the zxid and the number of entries.
   */
  private async makeFirst(ticket: Ticket, create: Write): Promise<void> {
    const { parent: path } = this.owner;
    const writes: Write[] = [create, { op: 'set', path, data: '', version: ANY_VERSION }];
    if (!this.hasParent) writes.unshift({ op: 'create', path, mode: 'persistent' });
    this.hasListed = false;
    const [made, { mzxid, childCount }] = (await this.client.commit({ writes })).slice(-2) as [
      string,
      Stat,
    ];
    this.note(ticket, made, mzxid);
    if (childCount > 1 || !this.tickets.has(ticket.id)) return;
    this.order = [ticket.entry!];
    this.movedAtMs = this.context.clock.monoMs();
    this.hasOtherReplicas = false;
  }

  private note(ticket: Ticket, path: string, zxid: number): void {
    ticket.entry = path.slice(this.owner.parent.length + 1);
    ticket.token = zxid;
    this.hasParent = true;
  }

  /** If the reply was lost, the entry is left to the cleaner, and the caller gets a new ticket. */
  private fail(ticket: Ticket, error: unknown): void {
    const { owner } = this;
    const place = [...this.tickets.keys()].indexOf(ticket.id);
    if (hasCode(error, 'disconnected')) {
      this.cleaner.doubt(owner.parent, true);
      if (place >= 0) void this.giveBack(ticket);
      owner.wake();
    } else if (place >= 0) owner.refused(place, error);
  }

  private async list(): Promise<void> {
    const missing = new Set([...this.tickets.values()].filter(({ making }) => !making));
    this.hasListed = true;
    const entries = await listLine(this.client, this.owner.parent);
    this.order = [];
    this.movedAtMs = this.context.clock.monoMs();
    this.known = 'listed';
    this.hasOtherReplicas = false;
    for (const entry of entries) {
      const ticket = this.ticketAt(entry);
      const isForeign = ticketOf(entry, this.session) === undefined;
      // Any other entry is this session's, and is either in use by the holder or being deleted.
      if (ticket || isForeign) this.order.push(entry);
      missing.delete(ticket!);
      this.hasOtherReplicas ||= isForeign;
    }
    for (const ticket of missing) this.lose(ticket);
  }

  private async check(entry: string): Promise<void> {
    if (!(await this.client.stat(`${this.owner.parent}/${entry}`))) this.forget(entry);
  }

  private async confirm(ticket: Ticket): Promise<void> {
    if (!(await this.client.stat(`${this.owner.parent}/${ticket.entry}`))) return this.lose(ticket);
    this.movedAtMs = this.context.clock.monoMs();
  }

  private async watchEntry(entry: string): Promise<void> {
    const path = `${this.owner.parent}/${entry}`;
    const changed = (isDeleted: boolean): void => {
      if (this.watch !== watch) return;
      watch.cancel();
      this.watch = undefined;
      if (isDeleted) {
        this.forget(entry);
        this.known = 'moved';
      }
      this.owner.wake();
    };
    const watch = (this.watch = {
      cancel: this.client.onChange(path, changed),
      isSet: false as boolean,
    });
    try {
      watch.isSet = (await this.client.get(path, true)) !== undefined;
      if (!watch.isSet) changed(true);
    } catch (error) {
      watch.cancel();
      if (this.watch === watch) this.watch = undefined;
      throw error;
    }
  }

  private forget(entry: string | undefined): void {
    const index = entry === undefined ? -1 : this.order.indexOf(entry);
    if (index >= 0) this.order.splice(index, 1);
  }

  /** Gives up a ticket whose entry someone else has deleted. */
  private lose(ticket: Ticket): void {
    if (this.tickets.has(ticket.id)) void this.giveBack(ticket);
  }

  private ticketAt(entry: string | undefined): Ticket | undefined {
    const id = entry === undefined ? undefined : ticketOf(entry, this.session);
    return id === undefined ? undefined : this.tickets.get(id);
  }
}

/**
 * This replica's places in the line for one lock, in one session, and its one view of that line.
 *
 * Invariant: a ticket is taken only when each entry of another replica that was ahead of its own is
 * known to be deleted. Entries are only ever added behind, so that stays true for as long as the
 * session lives. A deleted entry says nothing of those before it, since its caller may have given up.
 * Assumption: no ticket is taken while one that was taken before is in use.
 */
import { posix } from 'node:path';
import type { MemberContext } from '../claims/member-context';
import { lockEntryPrefix, listLine, ticketOf } from '../group/lock-entries';
import type { Cancel } from '../support/clock';
import type { ZkClient } from '../zookeeper/client';
import { ANY_VERSION, hasCode, type Stat, type Write } from '../zookeeper/protocol';
import { encode } from '../zookeeper/record';
import type { LockCleaner } from './lock-cleaner';

/** A listing of so many names costs as much as asking after one. */
const NAMES_PER_REQUEST = 32;
/** In a line that has stood still for longer, an operator may have deleted the entries. */
const STANDSTILL_MS = 250;

export interface LineOwner {
  readonly name: string;
  readonly parent: string;
  /** Is called when a step may get further. */
  readonly wake: () => void;
  /** ZooKeeper has refused to make the entry of the ticket in that place. */
  refused(place: number, error: unknown): void;
}

/** One entry. It is asked for once, and never used again when it has been given back. */
export interface Ticket {
  readonly id: number;
  readonly session: string;
  /** Set until its entry has been made. */
  making?: Promise<void>;
  entry?: string;
  /** The zxid that made it. */
  token?: number;
}

export class LockLine {
  /** Whether another replica was in the line when it was last seen. */
  hasCompany = false;
  /** Those that wait, in the order of their arrival. */
  private readonly tickets = new Map<number, Ticket>();
  private readonly client: ZkClient;
  /** The entries of the last listing that may still count, first to last. */
  private order: string[] = [];
  /** What has happened since the last look. After a move, more of `order` is likely to be gone. */
  private known: 'as before' | 'listed' | 'moved' = 'as before';
  private movedAtMs = -Infinity;
  /** Whether the lock's znode is thought to be there. */
  private hasParent = false;
  /** Set while it watches an entry, which is ahead of all its own. */
  private watch: { readonly cancel: Cancel; isSet: boolean } | undefined;
  /** Since the first of its tickets was asked for. */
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

  /** Whether another replica is known to be ahead. The reply to a write comes after all earlier events. */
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

  /** Resolves when its entry is deleted, or has been left to the cleaner. */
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

  /** Takes `next` out of the line's account. */
  take(ticket: Ticket): void {
    this.tickets.delete(ticket.id);
    this.order.shift();
    this.movedAtMs = this.context.clock.monoMs();
  }

  /** Finds out more, for want of a `next`. Undefined if it can only wait to be woken. */
  look(): Promise<unknown> | undefined {
    const { order, known } = this;
    if (this.watch) return undefined;
    const place = order.findIndex((entry) => this.ticketAt(entry));
    const ticket = this.ticketAt(order[place]);
    if (!ticket) {
      const [first] = this.tickets.values();
      // The lock may turn out to be free. If that is unlikely, the listing goes right behind the entry.
      const isDue = first && (!first.making || (this.hasCompany && !this.hasListed));
      return isDue ? this.list() : undefined;
    }
    this.known = 'as before';
    if (place === 0) return ticket.making ?? this.confirm(ticket);
    if (known === 'moved' && place > 2) {
      if (place * NAMES_PER_REQUEST > order.length) return this.list();
      return Promise.all(order.slice(0, place - 1).map((entry) => this.check(entry)));
    }
    // In a quick line the holder has gone by now, which saves a round trip.
    if (known !== 'as before' && place === 2) {
      return Promise.all([this.check(order[0]!), this.watchEntry(order[1]!)]);
    }
    // It wakes one turn early, so that its own needs no request: only the entry right ahead is left.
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
        // The writes of one moment share a zxid, so the later tickets go by themselves.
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

  /** One request takes a free lock: a write to the lock's znode gives the zxid, and counts the entries. */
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
    this.hasCompany = false;
  }

  private note(ticket: Ticket, path: string, zxid: number): void {
    ticket.entry = path.slice(this.owner.parent.length + 1);
    ticket.token = zxid;
    this.hasParent = true;
  }

  /** An entry whose reply was lost is left to the cleaner, and its caller gets another. */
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
    this.hasCompany = false;
    for (const entry of entries) {
      const ticket = this.ticketAt(entry);
      const isForeign = ticketOf(entry, this.session) === undefined;
      // Any other is in use here, or is being deleted.
      if (ticket || isForeign) this.order.push(entry);
      missing.delete(ticket!);
      this.hasCompany ||= isForeign;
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

  /** Someone has deleted its entry. */
  private lose(ticket: Ticket): void {
    if (this.tickets.has(ticket.id)) void this.giveBack(ticket);
  }

  private ticketAt(entry: string | undefined): Ticket | undefined {
    const id = entry === undefined ? undefined : ticketOf(entry, this.session);
    return id === undefined ? undefined : this.tickets.get(id);
  }
}

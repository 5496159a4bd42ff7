/**
 * The callers of one lock on this replica, in order of arrival. Tickets are interchangeable, so the
 * first caller takes whichever ticket has its turn first, even if ZooKeeper has put the tickets'
 * entries in another order.
 *
 * Invariant: a caller is let in only while the session is proven to be alive, and while no other
 * caller on this replica holds the lock in that session.
 */
import type { MemberContext } from '../claims/member-context';
import { UnavailableError } from '../support/call-errors';
import type { Cancel } from '../support/clock';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { quoted } from '../support/text';
import { ANY_VERSION, hasCode, type ZkError } from '../zookeeper/protocol';
import { encode } from '../zookeeper/record';
import type { LockCleaner } from './lock-cleaner';
import { type LineOwner, LockLine, type Ticket } from './lock-line';
import { type LockOptions, LockTimeoutError } from './lock.types';
import { WaitWarnings } from './wait-warnings';

/** However short its `waitMs`, a caller waits up to this long to hear whether the lock is free. */
const ANSWER_WAIT_MS = 5000;
/**
 * If other replicas are in the line, the line is kept this long after the last caller here has
 * left, since more callers tend to follow.
 */
const LINGER_MS = 250;
/**
 * When this replica already has a ticket in a line with other replicas, further callers are
 * gathered for this long, and their entries are made together. Adjacent entries of one replica pass
 * the lock on with no request, which makes a busy lock about 1.5 times as fast. The delay is as
 * much as a network adds to a request.
 */
const GATHER_MS = 2;

export interface LockRequest extends LockOptions {
  readonly name: string;
  /** The caller is part of work that a shutdown waits for, so it is served during a shutdown. */
  readonly isPartOfWork: boolean;
}

export interface Caller {
  readonly request: LockRequest;
  readonly sinceMs: number;
  readonly resolve: (ticket: Ticket) => void;
  readonly reject: (error: unknown) => void;
  readonly abort: () => void;
  cancelTimer?: Cancel;
}

export interface QueueHost {
  readonly cleaner: LockCleaner;
  /** Wakes every queue. */
  readonly wake: () => void;
  /** A caller of the queue has been let in, or its turn is over. */
  setHeld(queue: LockQueue, isHeld: boolean): void;
  /** The queue has no callers left, and has closed. */
  drop(queue: LockQueue): void;
}

export class LockQueue implements LineOwner {
  readonly waiting: Caller[] = [];
  readonly wake: () => void;
  private readonly loop: SerialLoop;
  /** The callers whose `waitMs` is over, but who still wait to hear whether the lock is free. */
  private readonly overdue = new Set<Caller>();
  private readonly warnings: WaitWarnings;
  private line: LockLine | undefined;
  private holder: Ticket | undefined;
  /** When the holder asked for the lock and took it. `noteLongHold` clears this as it writes. */
  private turn: { readonly askedAtMs: number; readonly takenAtMs: number } | undefined;
  /** How many entries are being deleted. */
  private leaving = 0;
  private cancelLinger: Cancel | undefined;
  private cancelGather: Cancel | undefined;

  constructor(
    private readonly context: MemberContext,
    private readonly host: QueueHost,
    readonly name: string,
    readonly parent: string,
  ) {
    this.loop = new SerialLoop(
      context.clock,
      () => this.step(),
      (error) => this.fail(error),
    );
    this.wake = this.loop.wake;
    this.warnings = new WaitWarnings(context, this);
  }

  get size(): number {
    return this.waiting.length + (this.holder ? 1 : 0);
  }

  /** Call `release` when the turn is over. */
  wait(request: LockRequest): Promise<Ticket> {
    const { clock } = this.context;
    const { waitMs, signal } = request;
    return new Promise((resolve, reject) => {
      const abort = (): void => this.turnAway(caller, signal!.reason);
      const caller: Caller = { request, sinceMs: clock.monoMs(), resolve, reject, abort };
      this.cancelLinger?.();
      this.waiting.push(caller);
      this.warnings.start();
      signal?.addEventListener('abort', abort);
      if (waitMs === 0) this.fallDue(caller);
      else if (waitMs) caller.cancelTimer = clock.after(waitMs, () => this.fallDue(caller));
      this.fill();
      this.wake();
    });
  }

  /**
   * Resolves when the ticket's entry is deleted, or is left to the cleaner. The next caller on this
   * replica may take the lock before then.
   */
  release(ticket: Ticket): Promise<void> {
    if (this.holder === ticket) this.setHolder(undefined);
    return this.moveOn(this.host.cleaner.remove(this.parent, ticket));
  }

  /**
   * Once the lock has been held for `minHeldMs`, writes into the holder's entry how long the holder
   * has waited for the lock and held it. The status shows those times.
   */
  noteLongHold(minHeldMs: number): void {
    const { holder, turn, name, parent } = this;
    const { clock, records, memberId: replica } = this.context;
    const heldMs = Math.round(clock.monoMs() - (turn?.takenAtMs ?? Infinity));
    if (!holder || !turn || heldMs < minHeldMs || !records.client.connected) return;
    this.turn = undefined;
    const waitedMs = Math.round(turn.takenAtMs - turn.askedAtMs);
    const data = encode({ name, replica, waitedMs, heldMs });
    // A failure is ignored: the lock may have been released, and nothing depends on this write.
    records.client.set(`${parent}/${holder.entry}`, data, ANY_VERSION).catch(() => {});
  }

  turnAway(caller: Caller, error: unknown): void {
    const place = this.waiting.indexOf(caller);
    this.takeOut(place).reject(error);
    void this.moveOn(this.line?.leave(place));
  }

  refused(place: number, error: unknown): void {
    const message = `Lock ${quoted(this.name)} was not taken. ZooKeeper says: ${(error as ZkError).explanation}.`;
    this.turnAway(this.waiting[place]!, new UnavailableError(message, { cause: error }));
  }

  /** Call when the connection or the session may have changed. */
  follow(): void {
    if (this.line && this.line.session !== this.context.records.sessionId) {
      this.line.stop();
      this.line = undefined;
      this.setHolder(undefined);
      if (this.size === 0) void this.moveOn();
    }
    this.timeOutOverdue();
    this.wake();
  }

  private setHolder(ticket: Ticket | undefined): void {
    this.holder = ticket;
    this.host.setHeld(this, ticket !== undefined);
  }

  /**
   * Turns away the overdue callers once the reason is known: the lock is busy, or there is no
   * connection.
   */
  private timeOutOverdue(): void {
    if (this.overdue.size === 0) return;
    const { isDown } = this.context.records;
    const isBusy = !isDown && (this.holder !== undefined || this.line?.isBusy);
    for (const caller of isBusy || isDown ? this.overdue : []) {
      if (isBusy) this.timeOut(caller, 'busy');
      // A caller with `waitMs: 0` waits on through a reconnect. If it were turned away at once, it
      // would mistake the reconnect for another caller holding the lock.
      else if (caller.request.waitMs !== 0) this.timeOut(caller, 'unavailable');
    }
  }

  private fallDue(caller: Caller): void {
    const leftMs = Math.max(ANSWER_WAIT_MS - caller.request.waitMs!, 1);
    caller.cancelTimer = this.context.clock.after(leftMs, () =>
      this.timeOut(caller, 'unavailable'),
    );
    this.overdue.add(caller);
    this.timeOutOverdue();
  }

  private timeOut(caller: Caller, reason: LockTimeoutError['reason']): void {
    const cause = reason === 'busy' ? 'another caller has it' : 'ZooKeeper has not answered';
    const message = `Lock ${quoted(this.name)} was not taken within ${caller.request.waitMs} ms: ${cause}.`;
    this.turnAway(caller, new LockTimeoutError(message, reason));
  }

  /** A lost connection turns no caller away, since the next connection wakes the loop. */
  private fail(error: unknown): void {
    if (hasCode(error, 'disconnected')) return;
    while (this.waiting.length > 0) this.refused(this.waiting.length - 1, error);
  }

  private takeOut(place: number): Caller {
    const caller = this.waiting.splice(place, 1)[0]!;
    caller.cancelTimer?.();
    caller.request.signal?.removeEventListener('abort', caller.abort);
    this.overdue.delete(caller);
    return caller;
  }

  private async moveOn(leaving?: Promise<void>): Promise<void> {
    if (this.waiting.length > 0) this.wake();
    this.leaving++;
    await leaving;
    if (--this.leaving > 0 || this.size > 0) return;
    this.cancelLinger?.();
    if (this.line?.hasOtherReplicas) {
      this.cancelLinger = this.context.clock.after(LINGER_MS, () => this.close());
    } else this.close();
  }

  /** Whoever leaves last deletes the lock's znode. */
  private close(): void {
    this.loop.stop();
    this.cancelGather?.();
    this.warnings.stop();
    this.host.drop(this);
    this.line?.stop();
    if (this.line) this.host.cleaner.removeIfFree(this.parent);
  }

  /** Gives each caller a ticket. */
  private fill(mayGather = true): void {
    const { context, host, waiting } = this;
    const { client, sessionId } = context.records;
    if (!client.connected || sessionId === undefined) return;
    const line = (this.line ??= new LockLine(context, host.cleaner, this, sessionId));
    if (line.size >= waiting.length) return;
    if (mayGather && line.hasOtherReplicas && line.size > 0) {
      this.cancelGather ??= context.clock.after(GATHER_MS, () => {
        this.cancelGather = undefined;
        this.fill(false);
      });
      return;
    }
    while (line.size < waiting.length && host.cleaner.hasRoom) line.join();
  }

  private async step(): Promise<NextStep> {
    const { claims, records } = this.context;
    this.fill();
    const { line } = this;
    if (!line || this.holder || !records.client.connected) return undefined;
    const ticket = line.next;
    if (ticket && claims.appLifeline.mayBegin(this.host.wake)) {
      line.take(ticket);
      const { sinceMs: askedAtMs, resolve } = this.takeOut(0);
      this.turn = { askedAtMs, takenAtMs: this.context.clock.monoMs() };
      this.setHolder(ticket);
      resolve(ticket);
    }
    this.timeOutOverdue();
    return ticket || line.size === 0 ? undefined : line.look()?.then(() => 0);
  }
}

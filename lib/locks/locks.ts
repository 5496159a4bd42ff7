/** Fair locks. A holder's entry is its claim: it stands for as long as its session does. */
import { SHUTTING_DOWN } from '../claims/claims';
import type { MemberContext } from '../claims/member-context';
import { entryBytes } from '../group/lock-entries';
import { LimitError, UnavailableError } from '../support/call-errors';
import type { Cancel } from '../support/clock';
import { isAbort } from '../support/errors';
import { quoted } from '../support/text';
import { MAX_CALLER_BYTES } from '../zookeeper/limits';
import { pathIn } from '../zookeeper/node-name';
import { LockCleaner } from './lock-cleaner';
import { LockQueue, type LockRequest, type QueueHost } from './lock-queue';
import type { HeldLock } from './lock.types';

const MAX_CALLERS = 1000;
const LONG_HOLD_MS = 1000;

type LockedWork<T> = (lock: HeldLock) => T | Promise<T>;

export class Locks implements QueueHost {
  readonly cleaner: LockCleaner;
  /** By the name of the lock. */
  private readonly queues = new Map<string, LockQueue>();
  private readonly held = new Set<LockQueue>();
  private phase: 'open' | 'draining' | 'closed' = 'open';
  /** The bytes of the entries that the callers have, or are about to make. */
  private bytes = 0;
  private cancelRound: Cancel | undefined;

  constructor(private readonly context: MemberContext) {
    this.cleaner = new LockCleaner(context, this.wake);
    context.records.on('change', () => {
      for (const queue of this.queues.values()) queue.follow();
    });
  }

  /** How long each caller that has yet to get its lock has waited. */
  get waitsMs(): number[] {
    const nowMs = this.context.clock.monoMs();
    return [...this.queues.values()].flatMap(({ waiting }) =>
      waiting.map(({ sinceMs }) => nowMs - sinceMs),
    );
  }

  async withLock<T>(request: LockRequest, work: LockedWork<T>): Promise<T> {
    const { clock, layout, claims } = this.context;
    const { name, signal } = request;
    let queue = this.queues.get(name);
    if (queue && queue.size >= MAX_CALLERS) {
      throw new LimitError(
        `Lock ${quoted(name)} has ${MAX_CALLERS} callers on this replica already.`,
      );
    }
    const parent = queue?.parent ?? pathIn(layout.locks, name);
    const bytes = entryBytes(parent);
    if (this.bytes + bytes > MAX_CALLER_BYTES) {
      throw new LimitError(
        `Lock ${quoted(name)} was not taken: this replica holds or awaits as many locks as ZooKeeper can bear from it. Take fewer at once.`,
      );
    }
    signal?.throwIfAborted();
    if (!this.serves(request)) throw refusalOf(request);
    this.queues.set(name, (queue ??= new LockQueue(this.context, this, name, parent)));
    this.bytes += bytes;
    claims.appLifeline.setWanted(true);
    this.cleaner.noteUse();
    this.cancelRound ??= clock.after(LONG_HOLD_MS, this.noteLongHolds);
    const release = clock.hold();
    try {
      return await this.hold(queue, request, work);
    } finally {
      this.bytes -= bytes;
      release();
    }
  }

  /**
   * While `draining`, turns away the callers that a shutdown does not wait for. Once `closed`,
   * turns away all callers.
   */
  stop(phase: 'draining' | 'closed'): void {
    this.phase = phase;
    if (phase === 'closed') {
      this.cleaner.loop.stop();
      this.cancelRound?.();
    }
    for (const queue of this.queues.values()) {
      const refused = queue.waiting.filter(({ request }) => !this.serves(request));
      for (const caller of refused) queue.turnAway(caller, refusalOf(caller.request));
    }
  }

  readonly wake = (): void => {
    for (const queue of this.queues.values()) queue.wake();
  };

  setHeld(queue: LockQueue, isHeld: boolean): void {
    if (isHeld) this.held.add(queue);
    else this.held.delete(queue);
    this.context.link.setHolding(this.held.size > 0);
  }

  drop(queue: LockQueue): void {
    if (this.queues.get(queue.name) === queue) this.queues.delete(queue.name);
    this.context.claims.appLifeline.setWanted(this.queues.size > 0);
  }

  /** All locks share one timer, since most locks are held only for a moment. */
  private readonly noteLongHolds = (): void => {
    for (const queue of this.queues.values()) queue.noteLongHold(LONG_HOLD_MS - 1);
    this.cancelRound =
      this.queues.size > 0 ? this.context.clock.after(LONG_HOLD_MS, this.noteLongHolds) : undefined;
  };

  private serves({ isPartOfWork }: LockRequest): boolean {
    return this.phase === 'open' || (this.phase === 'draining' && isPartOfWork);
  }

  private async hold<T>(queue: LockQueue, request: LockRequest, work: LockedWork<T>): Promise<T> {
    const { claims, log } = this.context;
    const { name, signal } = request;
    const ticket = await queue.wait(request);
    const claim = claims.begin(ticket.session, claims.appLifeline);
    const abort = (): void => claim.abort('its caller has aborted');
    signal?.addEventListener('abort', abort);
    const onStuck = (reason: string): void =>
      log.error(
        `The holder of lock ${quoted(name)} is stuck (${reason}): it has not returned since the abort.`,
      );
    const lock = {
      get signal(): AbortSignal {
        return claim.signal;
      },
      fencingToken: ticket.token!,
    };
    try {
      signal?.throwIfAborted();
      const result = await claim.perform(
        { kind: 'lock', label: name, subject: lock, onStuck },
        () => work(lock),
      );
      signal?.throwIfAborted();
      if (!claim.reason && claim.isHeld) return result;
    } catch (error) {
      if (signal?.aborted || !claim.reason || !isAbort(error)) throw error;
    } finally {
      signal?.removeEventListener('abort', abort);
      await queue.release(ticket);
      claims.end(claim);
    }
    const { message = 'it may have passed on' } = claim.reason ?? {};
    throw new UnavailableError(`Lock ${quoted(name)} was lost during its work: ${message}.`, {
      cause: claim.reason,
      mayHaveHappened: true,
    });
  }
}

function refusalOf({ name }: LockRequest): Error {
  return new UnavailableError(`Lock ${quoted(name)} was not taken: ${SHUTTING_DOWN}.`);
}

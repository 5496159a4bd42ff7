/** Fair locks. A holder's entry is its claim: it stands for as long as its session does. */
import { SHUTTING_DOWN } from '../claims/claims';
import type { MemberContext } from '../claims/member-context';
import { serverTimeMs } from '../group/server-time';
import { sleep } from '../support/clock';
import { quoted } from '../support/text';
import { until } from '../support/wait';
import { MAX_CALLER_BYTES } from '../zookeeper/limits';
import { nodeName } from '../zookeeper/node-name';
import { hasCode } from '../zookeeper/protocol';
import { LockCleaner } from './lock-cleaner';
import { entryBytes, LockEntry } from './lock-entry';
import { type HeldLock, type LockOptions, LockTimeoutError } from './lock.types';

const MAX_CALLERS = 1000;
const FIRST_WARNING_MS = 10_000;
/** A caller that only tries still has to hear from ZooKeeper. */
const MIN_ANSWER_WAIT_MS = 5000;
/** After a longer wait, a write shows that the session is alive before the work begins. */
const FRESH_SHARE_OF_SESSION = 1 / 8;
const MAX_FRESH_MS = 500;
/** Between writes that prove no deadline yet, as after a long silence. */
const PROOF_RETRY_MS = 50;

export interface LockRequest extends LockOptions {
  readonly name: string;
  /** The caller is work that a shutdown waits for, so it is served during one. */
  readonly isPartOfWork: boolean;
}

interface Caller extends LockRequest {
  readonly parent: string;
  /** Ends the wait. */
  readonly giveUp: AbortController;
  /** Undefined once the wait is over. */
  waitingSinceMs: number | undefined;
  place?: {
    readonly entry: LockEntry;
    readonly prefix: string;
    readonly session: string;
    writtenAtMs: number;
  };
}

export class Locks {
  private readonly cleaner: LockCleaner;
  /** For each lock, its callers here, and the last of their writes, which keep their order. */
  private readonly lines = new Map<string, { callers: Set<Caller>; joined: Promise<unknown> }>();
  private phase: 'open' | 'draining' | 'closed' = 'open';
  private count = 0;
  /** Of the entries that the callers have, or are about to make. */
  private bytes = 0;

  constructor(private readonly context: MemberContext) {
    this.cleaner = new LockCleaner(context);
  }

  /** How long each caller that has yet to get its lock has waited. */
  get waitsMs(): number[] {
    const nowMs = this.context.clock.monoMs();
    return [...this.lines.values()]
      .flatMap(({ callers }) => [...callers])
      .flatMap(({ waitingSinceMs }) =>
        waitingSinceMs === undefined ? [] : nowMs - waitingSinceMs,
      );
  }

  async withLock<T>(request: LockRequest, work: (lock: HeldLock) => T | Promise<T>): Promise<T> {
    const { clock, layout } = this.context;
    const { name, signal } = request;
    const line = this.lines.get(name) ?? { callers: new Set(), joined: Promise.resolve() };
    if (line.callers.size >= MAX_CALLERS) {
      throw new Error(`Lock ${quoted(name)} has ${MAX_CALLERS} callers on this replica already.`);
    }
    const parent = `${layout.locks}/${nodeName(name)}`;
    const bytes = entryBytes(parent);
    if (this.bytes + bytes > MAX_CALLER_BYTES) {
      throw new Error(
        `Lock ${quoted(name)} was not taken: this replica holds or awaits as many locks as ZooKeeper can bear from it. Take fewer at once.`,
      );
    }
    const caller: Caller = {
      ...request,
      parent,
      giveUp: new AbortController(),
      waitingSinceMs: clock.monoMs(),
    };
    const abort = (): void => caller.giveUp.abort(signal?.reason);
    signal?.throwIfAborted();
    signal?.addEventListener('abort', abort);
    this.lines.set(name, line);
    line.callers.add(caller);
    this.bytes += bytes;
    this.cleaner.noteUse();
    this.dismiss(caller);
    const release = clock.hold();
    try {
      return await this.hold(caller, await this.awaitTurn(caller), work);
    } finally {
      signal?.removeEventListener('abort', abort);
      if (line.callers.delete(caller) && line.callers.size === 0) this.lines.delete(name);
      await this.leave(caller);
      this.bytes -= bytes;
      release();
    }
  }

  /** Turns away the callers that a shutdown does not wait for, and after `closed` all. */
  stop(phase: 'draining' | 'closed'): void {
    this.phase = phase;
    if (phase === 'closed') this.cleaner.loop.stop();
    for (const { callers } of this.lines.values()) {
      for (const caller of callers) this.dismiss(caller);
    }
  }

  private dismiss({ name, isPartOfWork, giveUp }: Caller): void {
    if (this.phase === 'open' || (this.phase === 'draining' && isPartOfWork)) return;
    giveUp.abort(new Error(`Lock ${quoted(name)} was not taken: ${SHUTTING_DOWN}.`));
  }

  private async hold<T>(
    caller: Caller,
    fencingToken: number,
    work: (lock: HeldLock) => T | Promise<T>,
  ): Promise<T> {
    const { claims, log } = this.context;
    const { name, signal, place } = caller;
    const claim = claims.begin(place!.session);
    const abort = (): void => claim.abort('its caller has aborted');
    signal?.addEventListener('abort', abort);
    const onStuck = (reason: string): void =>
      log.error(
        `The holder of lock ${quoted(name)} is stuck (${reason}): it has not returned since the abort.`,
      );
    const lock = { signal: claim.signal, fencingToken };
    try {
      const result = await claim.perform(
        { kind: 'lock', label: name, subject: lock, onStuck },
        () => work(lock),
      );
      signal?.throwIfAborted();
      if (!claim.reason && claim.isHeld) return result;
      throw claim.reason ?? new DOMException('the lock may have passed on', 'AbortError');
    } finally {
      signal?.removeEventListener('abort', abort);
      await this.leave(caller);
      claims.end(claim);
    }
  }

  /** Gives the fencing token. */
  private async awaitTurn(caller: Caller): Promise<number> {
    const { link, clock } = this.context;
    const { name, waitMs, giveUp } = caller;
    const { signal } = giveUp;
    const deadlineMs = clock.monoMs() + (waitMs ?? Infinity);
    const timeOut = (cause: string): void =>
      giveUp.abort(
        new LockTimeoutError(`Lock ${quoted(name)} was not taken within ${waitMs} ms: ${cause}.`),
      );
    const isBusy = (): boolean => Boolean(caller.place?.entry.ahead.length);
    const mayTry = (): unknown =>
      link.client.connected &&
      link.sessionId &&
      link.view.session === link.sessionId &&
      (caller.place ?? this.cleaner.hasRoom);
    const cancels = [this.warnWhileWaiting(caller)];
    if (waitMs !== undefined) {
      cancels.push(
        clock.after(waitMs, () => isBusy() && timeOut('another caller has it')),
        clock.after(Math.max(waitMs, MIN_ANSWER_WAIT_MS), () =>
          timeOut('ZooKeeper has not answered'),
        ),
      );
    }
    try {
      while (await until([link, this.cleaner], mayTry, { signal })) {
        try {
          const token = await this.tryTurn(caller);
          if (token !== undefined && !signal.aborted) return token;
          if (!isBusy()) continue;
          if (clock.monoMs() >= deadlineMs) timeOut('another caller has it');
          else await caller.place!.entry.awaitChange(signal);
        } catch (error) {
          if (!hasCode(error, 'disconnected')) throw error;
        }
      }
      throw signal.reason;
    } finally {
      caller.waitingSinceMs = undefined;
      for (const cancel of cancels) cancel();
    }
  }

  /** Joins the line if need be, and looks at it. Gives the token if the lock is the caller's. */
  private async tryTurn(caller: Caller): Promise<number | undefined> {
    const { link, clock, claims, layout } = this.context;
    const place = (caller.place ??= await this.join(caller));
    if (!place) return undefined;
    const token = await place.entry.look();
    if (token === undefined || place.session !== link.sessionId) {
      await this.leave(caller);
      return undefined;
    }
    if (place.entry.ahead.length > 0) return undefined;
    const freshMs = Math.min(link.sessionTimeoutMs * FRESH_SHARE_OF_SESSION, MAX_FRESH_MS);
    if (clock.monoMs() - place.writtenAtMs > freshMs || !claims.isAlive(place.session)) {
      place.writtenAtMs = clock.monoMs();
      await serverTimeMs(link.client, layout);
    }
    if (claims.isAlive(place.session)) return token;
    await sleep(clock, PROOF_RETRY_MS);
    return undefined;
  }

  private join({ name, parent }: Caller): Promise<Caller['place']> {
    const { link, clock, memberId } = this.context;
    const line = this.lines.get(name)!;
    const joined = line.joined.then(async () => {
      // Strays may have piled up while it waited for those before it.
      if (!this.cleaner.hasRoom) return undefined;
      const [session, writtenAtMs] = [link.sessionId ?? '', clock.monoMs()];
      const prefix = `${session}-${++this.count}`;
      this.cleaner.wanted.add(prefix);
      try {
        const entry = await LockEntry.create(link.client, parent, prefix, {
          name,
          replica: memberId,
        });
        return { entry, prefix, session, writtenAtMs };
      } catch (error) {
        this.cleaner.wanted.delete(prefix);
        this.cleaner.doubt(parent);
        throw error;
      }
    });
    line.joined = joined.catch(() => {});
    return joined;
  }

  private async leave(caller: Caller): Promise<void> {
    const { place, parent } = caller;
    caller.place = undefined;
    if (!place) return;
    this.cleaner.wanted.delete(place.prefix);
    await this.cleaner.remove(parent, place.entry.name, !place.entry.hasCompany);
  }

  private warnWhileWaiting(caller: Caller): () => void {
    const { clock, log, link } = this.context;
    const warnAt = (waitedMs: number, delayMs: number): (() => void) =>
      clock.after(delayMs, () => {
        cancel = warnAt(waitedMs * 3, waitedMs * 2);
        const entry = link.client.connected ? caller.place?.entry : undefined;
        void Promise.resolve(entry?.holder().catch(() => undefined)).then((holder) => {
          const cause = entry
            ? `${quoted(holder ?? 'another caller')} has it, and ${entry.ahead.length} are ahead`
            : 'ZooKeeper is unreachable';
          log.warn(
            `Still waiting for lock ${quoted(caller.name)} after ${waitedMs / 1000} s: ${cause}.`,
          );
        });
      });
    let cancel = warnAt(FIRST_WARNING_MS, FIRST_WARNING_MS);
    return () => cancel();
  }
}

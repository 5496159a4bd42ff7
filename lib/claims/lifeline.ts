/**
 * What is known of the life of one session, and the claims that depend on it.
 *
 * Invariant: a claim is aborted before its session can have expired.
 */
import type { SessionDeadline } from '../keeper/messages';
import type { Cancel, Clock, Instant } from '../support/clock';
import { Deadline } from '../support/deadline';
import type { Claim } from './claim';

/**
 * A claim may begin only if the session is proven alive for this fraction of its timeout, which is
 * the time of two heartbeats.
 */
const SAFE_FRACTION = 1 / 5;
/** The heartbeat keeps running this long after its last use, for short work that follows soon. */
const LINGER_MS = 50;

/** The keeper's session, or the app's own. */
export interface ProvenSession {
  readonly sessionId: string | undefined;
  readonly sessionTimeoutMs: number;
  /** This deadline is newer than that of the last `alive` event if the event loop was blocked. */
  readonly newestDeadline: SessionDeadline | undefined;
  setRunning(running: boolean): void;
  on(event: 'alive', listener: (until: Instant) => void): unknown;
  on(event: 'change', listener: () => void): unknown;
}

export class Lifeline {
  private readonly claims = new Set<Claim>();
  private readonly deadline: Deadline;
  /** The callbacks that wait for proof that the session is alive. */
  private readonly unsure = new Set<() => void>();
  private isWanted = false;
  private isRunning = false;
  private cancelLinger: Cancel | undefined;

  constructor(
    private readonly session: ProvenSession,
    private readonly clock: Clock,
    private readonly onLost: () => void,
  ) {
    const newest = (): Instant | undefined => {
      const { newestDeadline, sessionId } = session;
      return newestDeadline?.id === sessionId ? newestDeadline?.until : undefined;
    };
    this.deadline = new Deadline(clock, newest, () =>
      this.abortAll('the runner was cut off from ZooKeeper'),
    );
    session.on('alive', (instant) => {
      this.deadline.extend(instant);
      if (this.unsure.size === 0 || !this.isSafe) return;
      for (const wake of this.unsure) wake();
      this.unsure.clear();
      this.followUse();
    });
    session.on('change', () => {
      if (session.sessionId !== undefined) return;
      this.deadline.clear();
      this.abortAll("the runner's session has expired");
    });
  }

  add(claim: Claim): void {
    this.claims.add(claim);
    this.followUse();
  }

  delete(claim: Claim): void {
    if (this.claims.delete(claim)) this.followUse();
  }

  /** While `isWanted` is true, the heartbeat runs even if the session has no claim. */
  setWanted(isWanted: boolean): void {
    this.isWanted = isWanted;
    this.followUse();
  }

  isAlive(session: string): boolean {
    return session === this.session.sessionId && this.deadline.holds;
  }

  /**
   * Whether a claim may begin. If not, the heartbeat is started, and `wake` is called once the
   * session is proven alive for long enough.
   */
  mayBegin(wake: () => void): boolean {
    if (this.isSafe) return true;
    this.unsure.add(wake);
    this.followUse();
    return false;
  }

  dispose(): void {
    this.deadline.clear();
    this.cancelLinger?.();
  }

  /** The deadline is far enough ahead for the heartbeat to move it in time. */
  private get isSafe(): boolean {
    return this.deadline.holdsFor(this.session.sessionTimeoutMs * SAFE_FRACTION);
  }

  private get isInUse(): boolean {
    return this.isWanted || this.claims.size + this.unsure.size > 0;
  }

  private followUse(): void {
    if (this.isInUse === this.isRunning) return;
    if (this.isInUse) return this.session.setRunning((this.isRunning = true));
    this.cancelLinger ??= this.clock.after(LINGER_MS, () => {
      this.cancelLinger = undefined;
      if (!this.isInUse) this.session.setRunning((this.isRunning = false));
    });
  }

  private abortAll(reason: string): void {
    for (const claim of this.claims) claim.lose(reason);
    this.onLost();
  }
}

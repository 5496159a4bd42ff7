import type { Cancel, Clock } from '../support/clock';

/** What every kind of claim has in ZooKeeper. */
export interface ClaimMark {
  /** The id is unique, so that the claimant can recognise a mark that it wrote itself. */
  readonly id: string;
  readonly session: string;
}

export interface Work {
  readonly kind: 'job' | 'task' | 'lock';
  /** What logs and reports call the work, such as a job's name. */
  readonly label: string;
  /** What the user's code is given. */
  readonly subject: object;
  /** Is called if the work has not returned 2 s after its abort. */
  readonly onStuck?: (reason: string) => void;
  isStuck?: boolean;
}

interface ClaimOwner {
  readonly clock: Clock;
  isAlive(session: string): boolean;
  emit(event: 'change'): unknown;
}

const STUCK_AFTER_MS = 2000;

/** One claim of this replica. */
export class Claim implements ClaimMark {
  /** Why the claim was aborted, if it was. */
  reason: DOMException | undefined;
  /** The claim's session may have ended, so the claim has been aborted. */
  isLost = false;
  /**
   * The user's code has read the signal, or has had a checkpoint refused. So the code may know of
   * an abort, and may have returned early because of it.
   */
  mayKnowOfAbort = false;
  /** Set while the user's code has not returned. */
  work: Work | undefined;
  private controller: AbortController | undefined;
  private cancelStuck: Cancel | undefined;
  /** The loss of the session is the only reason for which the claim has been aborted. */
  private isMerelyLost = false;

  constructor(
    private readonly owner: ClaimOwner,
    readonly id: string,
    readonly session: string,
  ) {}

  /** True while the session is proven alive, so that nobody else can have taken over the work. */
  get isHeld(): boolean {
    return this.owner.isAlive(this.session);
  }

  /** The signal is made on first use, since making it costs as much as the rest of a short run. */
  get signal(): AbortSignal {
    this.mayKnowOfAbort = true;
    this.controller ??= new AbortController();
    if (this.reason) this.controller.abort(this.reason);
    return this.controller.signal;
  }

  abort(message: string, name = 'AbortError'): void {
    if (this.reason && !this.isUnawareOfLoss) return;
    const { work } = this;
    this.reason = new DOMException(message, name);
    this.isMerelyLost = false;
    this.cancelStuck?.();
    if (work) {
      this.cancelStuck = this.owner.clock.after(STUCK_AFTER_MS, () => {
        if (this.isUnawareOfLoss) return;
        work.isStuck = true;
        work.onStuck?.(message);
      });
    }
    this.controller?.abort(this.reason);
  }

  /** Call when the claim's session may have ended. */
  lose(message: string): void {
    this.isLost = true;
    if (this.reason) return;
    this.abort(message);
    this.isMerelyLost = true;
  }

  /**
   * True for a job's run that has lost its session, but whose code cannot know of the loss. Such a
   * run goes on to its end, and may yet succeed, be cancelled or time out.
   */
  private get isUnawareOfLoss(): boolean {
    return this.isMerelyLost && !this.mayKnowOfAbort && this.work?.kind === 'job';
  }

  /** Calls the user's code at once, as work that a shutdown waits for. */
  async perform<T>(work: Work, call: () => T | Promise<T>): Promise<T> {
    this.work = work;
    try {
      return await call();
    } finally {
      this.work = undefined;
      this.cancelStuck?.();
      this.owner.emit('change');
    }
  }
}

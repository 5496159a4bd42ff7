import type { Cancel, Clock } from '../support/clock';

/** What every kind of claim has in ZooKeeper. */
export interface ClaimMark {
  /** Unique, so that the claimant can tell its own write. */
  readonly id: string;
  readonly session: string;
}

export interface Work {
  readonly kind: 'job' | 'task' | 'lock';
  /** For people, such as a job's name. */
  readonly label: string;
  /** What the user's code is given. */
  readonly subject: object;
  /** It has not returned 2 s after its abort. */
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
  /** Why it was aborted, if it was. */
  reason: DOMException | undefined;
  /** It was aborted because its session may have ended. */
  isLost = false;
  /** The user's code has read the signal or has been refused something, so an abort may have cut it short. */
  mayKnowOfAbort = false;
  /** Set while the user's code has not returned. */
  work: Work | undefined;
  private controller: AbortController | undefined;
  private cancelStuck: Cancel | undefined;
  /** It was aborted by nothing but the loss of its session. */
  private isMerelyLost = false;

  constructor(
    private readonly owner: ClaimOwner,
    readonly id: string,
    readonly session: string,
  ) {}

  /** Whether nobody else can have taken its place by now. */
  get isHeld(): boolean {
    return this.owner.isAlive(this.session);
  }

  /** Made when it is first asked for, since that costs as much as the rest of a short run. */
  get signal(): AbortSignal {
    this.mayKnowOfAbort = true;
    this.controller ??= new AbortController();
    if (this.reason) this.controller.abort(this.reason);
    return this.controller.signal;
  }

  abort(message: string, name = 'AbortError'): void {
    if (this.reason && !this.isUndisturbed) return;
    const { work } = this;
    this.reason = new DOMException(message, name);
    this.isMerelyLost = false;
    this.cancelStuck?.();
    if (work) {
      this.cancelStuck = this.owner.clock.after(STUCK_AFTER_MS, () => {
        if (this.isUndisturbed) return;
        work.isStuck = true;
        work.onStuck?.(message);
      });
    }
    this.controller?.abort(this.reason);
  }

  /** Its session may have ended. */
  lose(message: string): void {
    this.isLost = true;
    if (this.reason) return;
    this.abort(message);
    this.isMerelyLost = true;
  }

  /** A run that knows nothing of its loss goes on to its end, and may yet succeed, be cancelled or time out. */
  private get isUndisturbed(): boolean {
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

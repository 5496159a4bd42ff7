import { type Cancel, type Clock, soon } from '../../support/clock';
import { SERVER_MAX_BYTES } from '../limits';
import {
  type Connection,
  type ConnectionEvents,
  type Connector,
  type Ending,
  type Request,
  type SessionTicket,
  ZkError,
} from '../protocol';
import { isTooLarge, requestBytes } from '../request-size';
import { type Caller, MemoryTree } from './memory-tree';

const EXPIRED = 'the session has expired';

interface MemorySession {
  readonly ticket: SessionTicket;
  /** Ends the connection that the session is on, if any. */
  hangUp?: (cause: Ending, detail: string) => void;
  cancelExpiry?: Cancel;
}

/** The in-memory twin of a server. A session lives while connected, and for its timeout after. */
export class MemoryServer {
  protected readonly tree = new MemoryTree();
  private readonly sessions = new Map<string, MemorySession>();
  private isRuined = false;

  constructor(
    protected readonly clock: Clock,
    protected zxid = 0,
  ) {}

  readonly connector: Connector = ({ resume, sessionTimeoutMs, auth }, events) => {
    const session = this.admit(resume, sessionTimeoutMs);
    let listener: ConnectionEvents | undefined = events;
    const caller: Caller = {
      session: session?.ticket.id ?? '',
      auth,
      onWatch: (path, isDeleted) => soon(() => listener?.changed(path, isDeleted)),
    };
    const drop = (): void => {
      if (!listener) return;
      listener = undefined;
      this.dropWatches(caller);
      if (!session) return;
      session.hangUp = undefined;
      const { id, timeoutMs } = session.ticket;
      session.cancelExpiry = this.clock.after(timeoutMs, () => this.expire(id));
    };
    const hangUp = (cause: Ending, detail: string): void => {
      const last = listener;
      drop();
      last?.ended(cause, detail);
    };

    if (session) {
      session.hangUp?.('broken', 'the session has moved');
      session.cancelExpiry?.();
      session.hangUp = hangUp;
    }
    soon(() => {
      if (session) listener?.opened(session.ticket);
      else if (this.isRuined) hangUp('broken', 'the server cannot load its database');
      else hangUp('expired', EXPIRED);
    });
    return {
      send: async (request) => {
        if (session && listener && isTooLarge(request)) {
          this.hangUpOn(`a request of ${requestBytes(request)} bytes at ${request.path}`, [
            session,
          ]);
        }
        if (!listener) throw new ZkError('disconnected', request.path);
        return this.execute(request, caller);
      },
      drop,
      close: async () => {
        if (!listener) return false;
        drop();
        this.expire(caller.session);
        return true;
      },
    } satisfies Connection;
  };

  expire(id: string): void {
    const session = this.sessions.get(id);
    if (!session) return;
    session.hangUp?.('expired', EXPIRED);
    session.cancelExpiry?.();
    this.sessions.delete(id);
    const bytes = this.tree.closeBytes(id);
    if (bytes <= SERVER_MAX_BYTES) return this.endSession(id);
    this.ruin(`the end of session ${id} lists ${bytes} bytes of paths`);
  }

  /** Hangs up on these sessions, because a client has exceeded the server's limit on size. */
  protected hangUpOn(detail: string, sessions: readonly MemorySession[]): void {
    for (const session of sessions) session.hangUp?.('broken', detail);
  }

  protected execute(request: Request, caller: Caller): unknown {
    return this.tree.apply(request, caller, ++this.zxid, this.clock.wallMs());
  }

  protected endSession(id: string): void {
    this.tree.endSession(id);
  }

  protected dropWatches(caller: Caller): void {
    this.tree.dropWatches(caller);
  }

  /**
   * Call when the transaction that ends a session is too long. No server can read that transaction
   * back, so an ensemble serves nobody from then on.
   */
  private ruin(detail: string): void {
    this.isRuined = true;
    this.hangUpOn(detail, [...this.sessions.values()]);
    for (const session of this.sessions.values()) session.cancelExpiry?.();
    this.sessions.clear();
  }

  private admit(resume: SessionTicket | undefined, timeoutMs: number): MemorySession | undefined {
    if (this.isRuined) return undefined;
    if (resume) return this.sessions.get(resume.id);
    const session = { ticket: { id: (++this.zxid).toString(16), password: '', timeoutMs } };
    this.sessions.set(session.ticket.id, session);
    return session;
  }
}

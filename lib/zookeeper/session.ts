import { EventEmitter } from 'node:events';
import { type Cancel, type Clock, type Instant, now } from '../support/clock';
import {
  type Connection,
  type Connector,
  formatAddress,
  hasCode,
  type Request,
  type ServerAddress,
  type SessionTicket,
  type Stat,
  ZkError,
  type Znode,
} from './protocol';

export interface SessionSettings {
  readonly servers: readonly ServerAddress[];
  readonly sessionTimeoutMs: number;
  /** How long a server may stay silent before the next one is tried. */
  readonly patienceMs: number;
  readonly auth?: string;
}

interface SessionEvents {
  connected: [ticket: SessionTicket, server: string];
  disconnected: [reason: string];
  expired: [];
  closed: [];
  changed: [path: string];
  /** The ensemble accepted a write that was sent then, so the session was alive then. */
  proven: [sentAt: Instant];
  /** A write got a lower zxid than one seen before: the ensemble has lost data. */
  rewound: [from: number, to: number];
}

const MIN_BACKOFF_MS = 20;
const MAX_BACKOFF_MS = 1000;

/**
 * Keeps a session for ever: resumes it on the next server when a connection breaks or goes silent,
 * and starts another when it has expired. The C client's own reconnecting is never used, since it
 * waits seconds where the lease allows a fraction of one.
 */
export class Session extends EventEmitter<SessionEvents> {
  private connection: Connection | undefined;
  private connected = false;
  private readonly pending = new Set<() => void>();
  private serverIndex: number;
  private heardAtMs = 0;
  private downSinceMs: number;
  private silences = 0;
  private highestZxid = 0;
  private cancelTimer: Cancel | undefined;

  constructor(
    private readonly connector: Connector,
    private readonly clock: Clock,
    private readonly settings: SessionSettings,
    private readonly random: () => number,
    private ticket?: SessionTicket,
  ) {
    super();
    this.serverIndex = Math.floor(random() * settings.servers.length);
    this.downSinceMs = clock.monoMs();
  }

  open(): void {
    const { servers, sessionTimeoutMs, auth } = this.settings;
    const server = servers[this.serverIndex++ % servers.length]!;
    this.connection = this.connector(
      { server, sessionTimeoutMs, auth, resume: this.ticket },
      {
        opened: (ticket) => {
          this.ticket = ticket;
          this.connected = true;
          this.emit('connected', ticket, formatAddress(server));
        },
        changed: (path) => this.emit('changed', path),
        ended: (cause, detail) => {
          if (cause === 'expired') {
            this.ticket = undefined;
            this.emit('expired');
          }
          this.reopen(`${formatAddress(server)}: ${detail}`);
        },
      },
    );
    this.expectAnswer();
  }

  readonly send = (request: Request): Promise<unknown> =>
    new Promise((resolve, reject) => {
      const fail = (): void => reject(new ZkError('disconnected', request.path));
      if (!this.connected || !this.connection) return fail();
      const sentAt = now(this.clock);
      if (this.pending.size === 0) this.expectAnswer();
      this.pending.add(fail);
      this.connection.send(request).then(
        (result) => {
          if (!this.answered(fail, sentAt)) return;
          if (request.op === 'get') this.see((result as Znode).stat.mzxid);
          if (request.op === 'set') this.wrote((result as Stat).mzxid, sentAt);
          resolve(result);
        },
        (error: ZkError) => {
          if (!hasCode(error, 'disconnected')) this.answered(fail, sentAt);
          else if (this.pending.has(fail)) this.reopen('the connection broke');
          reject(error);
        },
      );
    });

  /** Ends the session if a server can be told; otherwise it expires. */
  async close(): Promise<void> {
    const { connection, connected } = this;
    this.hangUp();
    this.emit('closed');
    if (connected) await connection?.close();
    else connection?.drop();
  }

  private see(zxid: number): void {
    this.highestZxid = Math.max(this.highestZxid, zxid);
  }

  private wrote(zxid: number, sentAt: Instant): void {
    if (zxid < this.highestZxid) this.emit('rewound', this.highestZxid, zxid);
    this.highestZxid = zxid;
    this.emit('proven', sentAt);
  }

  private answered(call: () => void, sentAt: Instant): boolean {
    if (!this.pending.delete(call)) return false;
    this.heardAtMs = this.clock.monoMs();
    if (this.heardAtMs - sentAt.monoMs < this.settings.patienceMs / 2) this.silences = 0;
    return true;
  }

  /** Doubles after each round of silent servers, so that a slow ensemble is still usable. */
  private get patienceMs(): number {
    const { patienceMs, servers, sessionTimeoutMs } = this.settings;
    const doubled = patienceMs * 2 ** Math.floor(this.silences / servers.length);
    return Math.min(doubled, Math.max(sessionTimeoutMs / 3, patienceMs));
  }

  private expectAnswer(): void {
    this.heardAtMs = this.clock.monoMs();
    if (!this.cancelTimer) this.checkSilenceIn(this.patienceMs);
  }

  private checkSilenceIn(delayMs: number): void {
    this.cancelTimer = this.clock.after(delayMs, () => {
      this.cancelTimer = undefined;
      if (this.connected && this.pending.size === 0) return;
      const { patienceMs } = this;
      const leftMs = this.heardAtMs + patienceMs - this.clock.monoMs();
      if (leftMs >= 1) return this.checkSilenceIn(leftMs);
      this.silences++;
      this.reopen(`no answer for ${Math.round(patienceMs)} ms`);
    });
  }

  private reopen(reason: string): void {
    if (this.connected) this.downSinceMs = this.clock.monoMs();
    this.connection?.drop();
    this.hangUp();
    // Quick while the ensemble may only be electing its own leader, slower as the outage lasts.
    const downMs = this.clock.monoMs() - this.downSinceMs;
    const backoffMs = Math.min(MIN_BACKOFF_MS + downMs / 16, MAX_BACKOFF_MS);
    this.cancelTimer = this.clock.after(backoffMs * (0.5 + this.random() / 2), () => {
      this.cancelTimer = undefined;
      this.open();
    });
    this.emit('disconnected', reason);
  }

  private hangUp(): void {
    this.cancelTimer?.();
    this.cancelTimer = undefined;
    this.connection = undefined;
    this.connected = false;
    for (const fail of this.pending) fail();
    this.pending.clear();
  }
}

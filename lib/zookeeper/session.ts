import { EventEmitter } from 'node:events';
import { type Cancel, type Clock, type Instant, now, sleep } from '../support/clock';
import { Roster } from '../support/roster';
import { endSession } from './end-session';
import {
  type Connection,
  type Connector,
  type Ending,
  formatAddress,
  hasCode,
  type Request,
  type Security,
  type ServerAddress,
  type SessionTicket,
  type Stat,
  ZkError,
  type Znode,
} from './protocol';
import { isTooLarge } from './request-size';
import { endingOf } from './server-codes';

export interface SessionSettings extends Security {
  readonly servers: readonly ServerAddress[];
  readonly sessionTimeoutMs: number;
  /** How long a server may stay silent before the next one is tried. */
  readonly patienceMs: number;
}

interface SessionEvents {
  connected: [ticket: SessionTicket, server: string, dialledAt: Instant];
  disconnected: [reason: string];
  /**
   * Connections were refused as many times in a row as there are servers, and at least
   * `MIN_REFUSALS` times. The session goes on trying, slowly.
   */
  refused: [reason: string];
  throttled: [error: ZkError];
  expired: [];
  closed: [];
  changed: [path: string, isDeleted: boolean];
  /** A request has succeeded. This event fires before the request's caller gets the result. */
  succeeded: [op: Request['op'], sentAt: Instant];
  /** A write got a lower zxid than one seen before: the ensemble has lost data. */
  rewound: [from: number, to: number];
}

const MIN_BACKOFF_MS = 20;
const MAX_BACKOFF_MS = 1000;
/** One host name may stand for this many servers, of which only one is set up wrongly. */
const MIN_REFUSALS = 3;
/** The longest wait between attempts while servers are reachable but reject the connection. */
const MAX_REBUFFED_BACKOFF_MS = 5000;

/**
 * Keeps a session for ever: resumes it on the next server when a connection breaks or goes silent,
 * and starts another when it has expired. The C client's own reconnecting is never used, since it
 * waits seconds where the lease allows a fraction of one.
 */
export class Session extends EventEmitter<SessionEvents> {
  private connection: Connection | undefined;
  private connected = false;
  private readonly pending = new Roster<() => void>();
  private serverIndex: number;
  private server = '';
  private heardAtMs = 0;
  private downSinceMs: number;
  private silences = 0;
  private highestZxid = 0;
  /** `attempts` and `refusals` both start again from zero when a connection opens. */
  private attempts = 0;
  private refusals = 0;
  /** How many connections in a row ended as `refused` or `rebuffed` soon after they began. */
  private rebuffs = 0;
  private dialledAtMs = 0;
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
    const { servers, sessionTimeoutMs, tls, sasl, auth } = this.settings;
    const server = servers[this.serverIndex++ % servers.length]!;
    // After two rounds of attempts, the highest zxid is left out. An ensemble that has lost its
    // data is behind that zxid, and would hang up for ever.
    const seenZxid = this.attempts++ < 2 * servers.length ? this.highestZxid : 0;
    const dialledAt = now(this.clock);
    this.dialledAtMs = dialledAt.monoMs;
    this.server = formatAddress(server);
    this.connection = this.connector(
      { server, sessionTimeoutMs, tls, sasl, auth, seenZxid, resume: this.ticket },
      {
        opened: (ticket) => {
          this.ticket = ticket;
          this.connected = true;
          this.attempts = this.refusals = 0;
          this.emit('connected', ticket, this.server, dialledAt);
        },
        changed: (path, isDeleted) => this.emit('changed', path, isDeleted),
        progressed: () => (this.heardAtMs = this.clock.monoMs()),
        ended: (cause, detail) => this.reopen(cause, detail),
      },
    );
    this.expectAnswer();
  }

  /**
   * Rejects an overlong request without sending it. A server would answer by hanging up, and the
   * caller would then retry for ever.
   */
  readonly send = (request: Request): Promise<unknown> =>
    isTooLarge(request)
      ? Promise.reject(new ZkError('too-large', request.path))
      : this.attempt(request, MIN_BACKOFF_MS);

  /** Resumes the session on a new connection. */
  redial(reason: string): void {
    if (this.connected) this.reopen('broken', reason);
  }

  /** Hangs up for good, and leaves the session to whoever else has its ticket. */
  abandon(): void {
    this.connection?.drop();
    this.hangUp();
    this.emit('closed');
  }

  /** Ends the session if a server can be told; otherwise it expires. */
  async close(): Promise<void> {
    const { connection, connected, ticket, connector, clock, settings } = this;
    this.ticket = undefined;
    this.hangUp();
    this.emit('closed');
    if (!connected) connection?.drop();
    else if (await connection?.close()) return;
    if (!ticket) return;
    // Try the connected server first. If a server was only being dialled, try that server last.
    const firstIndex = this.serverIndex - Number(connected);
    await endSession(connector, clock, settings, ticket, firstIndex);
  }

  private attempt(request: Request, backoffMs: number): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const fail = (): void => reject(new ZkError('disconnected', request.path));
      const { connection } = this;
      if (!this.connected || !connection) return fail();
      const sentAt = now(this.clock);
      if (this.pending.size === 0) this.expectAnswer();
      const settle = this.pending.add(fail);
      connection.send(request).then(
        (result) => {
          if (connection !== this.connection) return;
          this.answered(settle, sentAt);
          if (request.op === 'get') this.see((result as Znode).stat.mzxid);
          if (request.op === 'set') this.wrote((result as Stat).mzxid);
          this.emit('succeeded', request.op, sentAt);
          resolve(result);
        },
        async (error: ZkError) => {
          if (connection !== this.connection) return;
          if (!hasCode(error, 'disconnected')) this.answered(settle, sentAt);
          else this.reopen(...endingOf(error.serverCode));
          if (error.code !== 'throttled') return reject(error);
          // The server has not acted on a throttled request, so sending it again is safe.
          this.emit('throttled', error);
          await sleep(this.clock, this.jittered(backoffMs));
          if (connection !== this.connection) return fail();
          resolve(this.attempt(request, Math.min(backoffMs * 2, MAX_BACKOFF_MS)));
        },
      );
    });
  }

  private see(zxid: number): void {
    this.highestZxid = Math.max(this.highestZxid, zxid);
  }

  private wrote(zxid: number): void {
    if (zxid < this.highestZxid) this.emit('rewound', this.highestZxid, zxid);
    this.highestZxid = zxid;
  }

  private answered(settle: Cancel, sentAt: Instant): void {
    settle();
    this.heardAtMs = this.clock.monoMs();
    if (this.heardAtMs - sentAt.monoMs < this.settings.patienceMs / 2) this.silences = 0;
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
      this.reopen('broken', `no answer for ${Math.round(patienceMs)} ms`);
    });
  }

  private reopen(cause: Ending, detail: string): void {
    const nowMs = this.clock.monoMs();
    const reason = `${this.server}: ${detail}`;
    if (cause === 'expired') {
      this.ticket = undefined;
      this.emit('expired');
    }
    if (this.connected) this.downSinceMs = nowMs;
    this.connection?.drop();
    this.hangUp();

    const round = Math.max(this.settings.servers.length, MIN_REFUSALS);
    const isNo = cause === 'refused' || cause === 'rebuffed';
    if (!isNo || nowMs - this.dialledAtMs > 2 * MAX_REBUFFED_BACKOFF_MS) this.rebuffs = 0;
    this.rebuffs += Number(isNo);
    this.refusals = cause === 'refused' ? this.refusals + 1 : 0;
    const backoffMs =
      this.rebuffs >= round
        ? Math.min(250 * 2 ** (this.rebuffs - round), MAX_REBUFFED_BACKOFF_MS)
        : // Quick at first, as the ensemble may only be electing its leader. Slower as time passes.
          Math.min(MIN_BACKOFF_MS + (nowMs - this.downSinceMs) / 16, MAX_BACKOFF_MS);
    this.cancelTimer = this.clock.after(this.jittered(backoffMs), () => {
      this.cancelTimer = undefined;
      this.open();
    });
    this.emit('disconnected', reason);
    if (this.refusals >= round) this.emit('refused', `Cannot connect to ZooKeeper at ${reason}.`);
  }

  private jittered(ms: number): number {
    return ms * (0.5 + this.random() / 2);
  }

  private hangUp(): void {
    this.cancelTimer?.();
    this.cancelTimer = undefined;
    this.connection = undefined;
    this.connected = false;
    for (const fail of this.pending.drain()) fail();
  }
}

/**
 * The app's own connection, for records, listings and locks. The connection is opened on first use.
 * The session's only ephemeral znodes are the entries of locks, so while it has no entry, the
 * session may expire unnoticed.
 *
 * Assumption: this connection's server and the keeper's server may lag each other. A read on one
 * connection need not reflect what was seen on the other, unless a `sync` came between.
 */
import { EventEmitter } from 'node:events';
import { recordsClient } from '../group/access';
import type { Layout } from '../group/layout';
import { Heartbeat } from '../keeper/heartbeat';
import type { KeeperSettings, SessionDeadline } from '../keeper/messages';
import { GUARD_FRACTION } from '../keeper/session-guard';
import { inCleanContext } from '../support/async-context';
import type { Cancel, Instant } from '../support/clock';
import type { Log } from '../support/log';
import { printable } from '../support/text';
import type { ZkClient } from '../zookeeper/client';
import { creatingClosed } from '../zookeeper/closed-group';
import type { Network } from '../zookeeper/group-session';
import { hasCredentials, type Send, type SessionTicket } from '../zookeeper/protocol';
import { Session } from '../zookeeper/session';
import { type KeeperLink, UNREACHABLE_WARNING_MS } from './keeper-link';
import { Pacer } from './pacer';
import { RunClient } from './run-client';

/**
 * The heartbeat waits this long before its first write. By then a lock's entry has usually been
 * created, and that write proves as much as a heartbeat does.
 */
const FIRST_WRITE_MS = 20;
const CHECK_MS = 250;

export interface AppNetwork extends Network {
  /**
   * The server is in this process. A suspend stops the server too, so a leap of the wall clock
   * means nothing.
   */
  readonly isInMemory?: boolean;
}

interface LinkEvents {
  /** The link has connected, or has lost its connection or its session. */
  change: [];
  /** `isCutOff` has changed. */
  'cut off': [];
  alive: [until: Instant];
}

export class RecordsLink extends EventEmitter<LinkEvents> {
  readonly client: ZkClient;
  readonly pacer: Pacer;
  /** A client whose requests give way to all other requests. */
  readonly backgroundClient: ZkClient;
  /** A client that goes through the keeper while this link is cut off. */
  readonly runClient: RunClient;
  /**
   * True once this link has been down for a while although the keeper is connected. No job can
   * start on this replica then.
   */
  isCutOff = false;
  private readonly session: Session;
  private readonly heartbeat: Heartbeat;
  private ticket: SessionTicket | undefined;
  /**
   * Until when the session is known or assumed to be alive. It is set only while the session has
   * lock entries, or may have some.
   */
  private aliveUntilMs: number | undefined;
  /** Calls wait for the first attempt to connect. After that they fail at once. */
  private state: 'unused' | Promise<void> | 'in use' | 'closed' = 'unused';
  private lastFailure = 'no answer';
  private cancelCheck: Cancel | undefined;

  constructor(
    private readonly network: AppNetwork,
    private readonly settings: KeeperSettings,
    layout: Layout,
    private readonly keeper: KeeperLink,
    private readonly log: Log,
    onError: (error: unknown) => void,
  ) {
    super();
    const { connector, random, isInMemory } = network;
    const clock = isInMemory
      ? { ...network.clock, wallMs: (): number => network.clock.monoMs() }
      : network.clock;
    const session = (this.session = new Session(connector, clock, settings, random));
    const direct = hasCredentials(settings)
      ? creatingClosed(session.send, layout.root)
      : session.send;
    const send: Send = (request) => {
      if (this.state === 'unused') this.state = this.open();
      return typeof this.state === 'string'
        ? direct(request)
        : this.state.then(() => direct(request));
    };
    const { client, batcher } = recordsClient(session, send, { clock, layout, ...settings });
    this.client = client;
    this.runClient = new RunClient(client, keeper.client, () => this.isCutOff);
    this.pacer = new Pacer(clock, batcher);
    batcher.onRoom = this.pacer.poke;
    this.backgroundClient = client.paced(() => this.pacer.turn('background'));
    this.heartbeat = new Heartbeat({ client, clock, layout, onError }, session, (_, until) => {
      if (this.aliveUntilMs !== undefined) this.guardUntil(until.monoMs);
      this.emit('alive', isInMemory ? { ...until, wallMs: Infinity } : until);
    });
    // Ahead of the client's own listener, which wakes the loops.
    session.prependListener('connected', (ticket) => {
      const isNew = ticket.id !== this.ticket?.id;
      this.ticket = ticket;
      if (isNew && this.aliveUntilMs !== undefined) this.setRunning(true);
    });
    session.on('expired', () => (this.ticket = undefined));
    session.on('disconnected', (reason) => (this.lastFailure = printable(reason)));
    for (const event of ['connected', 'disconnected'] as const) {
      session.on(event, () => this.emit('change'));
    }
    for (const link of [this, keeper] as EventEmitter[]) {
      link.on('change', () => {
        this.check();
        this.runClient.followConnections();
      });
    }
  }

  /** The id of the app's own session, until that session is known to have expired. */
  get sessionId(): string | undefined {
    return this.ticket?.id;
  }

  get sessionTimeoutMs(): number {
    return this.ticket?.timeoutMs ?? this.settings.sessionTimeoutMs;
  }

  /** The deadline that the keeper has proved for this session while the app's loop was blocked. */
  get newestDeadline(): SessionDeadline | undefined {
    return this.keeper.guardedDeadline;
  }

  /** True if the link has made its first attempt to connect, and has no connection. */
  get isDown(): boolean {
    return this.state === 'in use' && !this.client.connected;
  }

  /**
   * While `running` is true, the link is open and keeps proving that its session is alive, and the
   * keeper guards the session. Call this before creating an ephemeral znode in the session.
   */
  setRunning(running: boolean): void {
    if (running && this.state === 'unused') this.state = this.open();
    this.heartbeat.setRunning(running, FIRST_WRITE_MS);
    // An idle connection syncs often enough that its session has half a timeout left, even before a
    // write has proved that.
    this.guardUntil(running ? this.network.clock.monoMs() + this.sessionTimeoutMs / 2 : undefined);
  }

  async close(): Promise<void> {
    this.state = 'closed';
    this.cancelCheck?.();
    await this.session.close();
  }

  private guardUntil(untilMs: number | undefined): void {
    const { ticket } = this;
    this.aliveUntilMs = untilMs;
    if (!ticket) return;
    // An app that is cut off can neither use nor delete its lock entries. Its session is then left
    // unguarded, so that the entries do not keep other replicas waiting.
    const isGuarded = untilMs !== undefined && !this.isCutOff;
    const stepInAtMs = isGuarded ? untilMs - ticket.timeoutMs * GUARD_FRACTION : undefined;
    this.keeper.guard({ ticket, stepInAtMs });
  }

  private open(): Promise<void> {
    return new Promise((resolve) => {
      const tried = (): void => {
        if (this.state !== 'closed') this.state = 'in use';
        resolve();
      };
      this.session.prependOnceListener('connected', tried);
      this.session.prependOnceListener('disconnected', tried).once('closed', tried);
      // The socket would keep the context of the request that happened to need it first.
      inCleanContext(() => this.session.open());
    });
  }

  /**
   * Looks for an outage of this link alone. If both connections are down, `KeeperLink` logs that.
   */
  private check(): void {
    const { client, keeper, log } = this;
    if (this.isDown && keeper.client.connected) {
      if (!this.cancelCheck && !this.isCutOff) this.cutOffIn(UNREACHABLE_WARNING_MS);
      return;
    }
    this.cancelCheck?.();
    this.cancelCheck = undefined;
    if (!this.isCutOff || !client.connected) return;
    log.log('The app reaches ZooKeeper again.');
    this.setCutOff(false);
  }

  /** Time for which the loop is blocked does not count, since the app cannot connect meanwhile. */
  private cutOffIn(leftMs: number): void {
    const { clock } = this.network;
    const lateAtMs = clock.monoMs() + 2 * CHECK_MS;
    this.cancelCheck = clock.after(CHECK_MS, () => {
      if (clock.monoMs() > lateAtMs) return this.cutOffIn(leftMs);
      if (leftMs > CHECK_MS) return this.cutOffIn(leftMs - CHECK_MS);
      this.log.warn(
        `The keeper reaches ZooKeeper, but the app does not (${this.lastFailure}). Its jobs and locks are left to other replicas. Each replica needs three connections; see maxClientCnxns.`,
      );
      this.setCutOff(true);
    });
  }

  private setCutOff(isCutOff: boolean): void {
    this.isCutOff = isCutOff;
    if (this.aliveUntilMs !== undefined) this.guardUntil(this.aliveUntilMs);
    this.runClient.followConnections();
    this.emit('cut off');
  }
}

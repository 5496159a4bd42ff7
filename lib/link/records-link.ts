/**
 * The app's own connection, for records, listings and locks. It is opened when it is first used. Its
 * only ephemeral znodes are the entries of locks, so until it has one, it may expire unnoticed.
 *
 * Assumption: its server and the keeper's may lag each other. Nothing that is read on one of the
 * two connections has to reflect what was seen on the other, unless a `sync` came between.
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

/** By then a lock's entry has usually been made, which proves as much as a heartbeat. */
const FIRST_WRITE_MS = 20;
const CHECK_MS = 250;

export interface AppNetwork extends Network {
  /** The server is in this process. A suspend stops it too, so a leap of the wall clock means nothing. */
  readonly isInMemory?: boolean;
}

interface LinkEvents {
  /** It has connected, or lost its connection or its session. */
  change: [];
  /** `isCutOff` has changed. */
  'cut off': [];
  alive: [until: Instant];
}

export class RecordsLink extends EventEmitter<LinkEvents> {
  readonly client: ZkClient;
  readonly pacer: Pacer;
  /** Its requests give way to all others. */
  readonly backgroundClient: ZkClient;
  /** It goes through the keeper while this link is cut off. */
  readonly runClient: RunClient;
  /** For a while it has had no connection although the keeper has, so no job can start here. */
  isCutOff = false;
  private readonly session: Session;
  private readonly heartbeat: Heartbeat;
  private ticket: SessionTicket | undefined;
  /** Set while it has entries, or may have: until when it is known or taken to be alive. */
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

  /** Until it is known to have expired. */
  get sessionId(): string | undefined {
    return this.ticket?.id;
  }

  get sessionTimeoutMs(): number {
    return this.ticket?.timeoutMs ?? this.settings.sessionTimeoutMs;
  }

  /** What the keeper has proved, while the loop was blocked. */
  get newestDeadline(): SessionDeadline | undefined {
    return this.keeper.guardedDeadline;
  }

  /** It has been tried, and has no connection. */
  get isDown(): boolean {
    return this.state === 'in use' && !this.client.connected;
  }

  /**
   * While true, it is open and keeps proving that its session is alive, and the keeper guards that.
   * Call before it gets an ephemeral znode.
   */
  setRunning(running: boolean): void {
    if (running && this.state === 'unused') this.state = this.open();
    this.heartbeat.setRunning(running, FIRST_WRITE_MS);
    // An idle connection syncs often enough to have so long, also before a write has proved it.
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
    // Entries that this app can neither use nor delete must not keep the others waiting.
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

  /** When both connections are down, the keeper's link says so. */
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

  /** Time for which the loop is blocked does not count, since no connection can be made in it. */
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

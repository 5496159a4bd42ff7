import { EventEmitter } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import type { Intent, Term } from '../election/context';
import type { GroupView } from '../election/election';
import type { MemberOffer } from '../group/records';
import type {
  Deadlines,
  Guarded,
  KeeperSettings,
  Launcher,
  SessionDeadline,
  ToApp,
  ToKeeper,
} from '../keeper/messages';
import type { Cancel, Clock, Instant } from '../support/clock';
import type { Log } from '../support/log';
import { printable } from '../support/text';
import { ZkClient } from '../zookeeper/client';
import type { SessionTicket } from '../zookeeper/protocol';
import { Window } from '../zookeeper/window';
import type { ConnectionState } from './connection-state';
import { RemoteCalls } from './remote-calls';
import { Supervisor } from './supervisor';

interface LinkEvents {
  /** `view` or `connection` has changed. */
  change: [];
  granted: [term: Term, latencyMs: number];
  lost: [reason: string];
  alive: [until: Instant];
  misconfigured: [message: string];
}

export const UNREACHABLE_WARNING_MS = 2000;

/** The app's end of the channel: what it knows of ZooKeeper, across any number of keepers. */
export class KeeperLink extends EventEmitter<LinkEvents> {
  readonly client: ZkClient;
  view: GroupView = { queue: [], settledTurn: -1 };
  connection: ConnectionState = 'connecting';
  intent: Intent = { turn: 0, compete: false };
  private readonly supervisor: Supervisor;
  private readonly calls: RemoteCalls;
  private ticket: SessionTicket | undefined;
  private guarded: Guarded | undefined;
  private guardedUntil: SessionDeadline | undefined;
  private term: Term | undefined;
  private readonly probed = new Set<string>();
  private offer: MemberOffer = { jobs: '', failing: undefined };
  private running = false;
  private lastFailure = 'no answer';
  /** When an attempt to make the first connection first failed, and whether a warning is logged. */
  private firstFailure: { readonly atMs: number; isLogged: boolean } | undefined;
  private cancelTimer: Cancel | undefined;

  constructor(
    launcher: Launcher,
    private readonly clock: Clock,
    private readonly settings: KeeperSettings,
    private readonly log: Log,
  ) {
    super();
    this.setMaxListeners(0);
    const window = new Window(clock, settings.leaseMs);
    this.calls = new RemoteCalls((message) => this.supervisor.send(message), window);
    this.client = new ZkClient(this.calls.send);
    this.supervisor = new Supervisor(launcher, clock, settings.maxStallMs, {
      briefing: () => this.briefing(),
      message: (message) => this.receive(message),
      down: (reason, cannotStart) => {
        if (cannotStart) this.emit('misconfigured', `The keeper process cannot start: ${reason}`);
        else log.warn(`The keeper process ended (${reason}); starting another.`);
        this.disconnect('the keeper ended');
      },
    });
  }

  /** The session that any claim of this app is made in, until it is known to have expired. */
  get sessionId(): string | undefined {
    return this.ticket?.id;
  }

  /** Whether the keeper has tried for a while, and has yet to connect for the first time. */
  get hasNeverReachedServer(): boolean {
    return this.connection === 'connecting' && this.firstFailure?.isLogged === true;
  }

  /** As granted by the server, once there is a session. */
  get sessionTimeoutMs(): number {
    return this.ticket?.timeoutMs ?? this.settings.sessionTimeoutMs;
  }

  /** The keeper's newest deadlines. After a blocked loop they are newer than the last message. */
  get deadlines(): Deadlines {
    return this.supervisor.peek();
  }

  get newestDeadline(): SessionDeadline | undefined {
    return this.deadlines.session;
  }

  /** What the keeper has proved of the app's own session. */
  get guardedDeadline(): SessionDeadline | undefined {
    return this.deadlines.appSession ?? this.guardedUntil;
  }

  open(): void {
    this.supervisor.start();
  }

  setIntent(change: Partial<Intent>): void {
    this.intent = { ...this.intent, ...change };
    this.supervisor.send({ type: 'intent', intent: this.intent });
  }

  setOffer(offer: MemberOffer): void {
    if (!isDeepStrictEqual(offer, this.offer)) this.supervisor.send({ type: 'offer', offer });
    this.offer = offer;
  }

  /** While true, the keeper keeps proving that the session is alive. */
  setRunning(running: boolean): void {
    this.supervisor.send({ type: 'running', running });
    this.running = running;
  }

  guard(guarded: Guarded): void {
    this.guarded = guarded;
    this.supervisor.send({ type: 'guard', ...guarded });
  }

  /** The keeper guards the app's own session only while the app holds a lock. */
  setHolding(isHolding: boolean): void {
    this.supervisor.setHolding(isHolding);
  }

  /** Asks the keeper to probe another member, and to remove it from the queue unless it answers. */
  probe(session: string): void {
    // Thousands of jobs may ask at one tick.
    if (this.probed.has(session) || session === this.view.session) return;
    this.probed.add(session);
    this.clock.after(this.settings.leaseMs / 16, () => this.probed.delete(session));
    this.supervisor.send({ type: 'probe', session });
  }

  /** For a process that is exiting and can wait for nothing. */
  announceDeath(): void {
    this.supervisor.send({ type: 'close', died: true });
  }

  async close(): Promise<void> {
    await this.supervisor.close();
    this.cancelTimer?.();
    this.client.setConnected(false);
    this.calls.setConnection(undefined);
  }

  private briefing(): ToKeeper[] {
    const { settings, intent, ticket, term, offer, running, guarded, clock } = this;
    const epochMs = clock.wallMs() - clock.monoMs();
    return [
      { type: 'start', settings, intent, epochMs, ticket, term },
      { type: 'offer', offer },
      { type: 'running', running },
      ...(guarded ? [{ type: 'guard', ...guarded } as const] : []),
    ];
  }

  private receive(message: ToApp): void {
    switch (message.type) {
      case 'pulse':
        return;
      case 'reply':
        return this.calls.receive(message);
      case 'changed':
        return this.client.notify(message.path);
      case 'connected':
        this.cancelTimer?.();
        this.ticket = message.ticket;
        this.calls.setConnection(message.connectionId);
        this.client.setConnected(true);
        this.log.log(`Connected to ZooKeeper at ${message.server} (${message.client}).`);
        return this.setConnection('connected');
      case 'disconnected':
        this.disconnect(message.reason);
        return this.connection === 'connecting' ? this.noteFailedAttempt() : undefined;
      case 'expired':
        this.ticket = undefined;
        return this.lose('the session has expired');
      case 'view':
        this.view = message.view;
        return void this.emit('change');
      case 'granted':
        this.term = message.term;
        return void this.emit('granted', message.term, message.latencyMs);
      case 'lost':
        this.term = undefined;
        return void this.emit('lost', message.reason);
      case 'alive':
        return void this.emit('alive', message.until);
      case 'guarded':
        return void (this.guardedUntil = message.deadline);
      case 'log':
        return this.log[message.level](message.message);
      case 'misconfigured':
        return void this.emit('misconfigured', printable(message.message));
    }
  }

  /**
   * Warns once attempts have failed for a while. The time counts from the first failure, since a
   * keeper that is slow to start says nothing about the server.
   */
  private noteFailedAttempt(): void {
    const nowMs = this.clock.monoMs();
    const first = (this.firstFailure ??= { atMs: nowMs, isLogged: false });
    if (first.isLogged || nowMs - first.atMs < UNREACHABLE_WARNING_MS) return;
    first.isLogged = true;
    this.log.warn(`ZooKeeper is unreachable (${this.lastFailure}); standing by and retrying.`);
  }

  private disconnect(detail: string): void {
    const reason = printable(detail);
    this.lastFailure = reason;
    this.client.setConnected(false);
    this.calls.setConnection(undefined);
    if (this.connection !== 'connected') return;
    this.log.warn(`Connection to ZooKeeper suspended (${reason}); reconnecting.`);
    this.cancelTimer = this.clock.after(this.ticket?.timeoutMs ?? 0, () =>
      this.lose(`no server for a whole session timeout; ${this.lastFailure}`),
    );
    this.setConnection('suspended');
  }

  private lose(reason: string): void {
    this.cancelTimer?.();
    if (this.connection !== 'lost') this.log.warn(`Connection to ZooKeeper lost (${reason}).`);
    this.setConnection('lost');
  }

  private setConnection(connection: ConnectionState): void {
    this.connection = connection;
    this.emit('change');
  }
}

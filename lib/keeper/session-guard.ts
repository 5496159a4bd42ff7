/**
 * Looks after the app's own session, which has the entries of its locks. If the app falls behind in
 * proving it alive, as when its event loop is blocked, the keeper resumes it, writes once, and hangs
 * up. It does so only for an app that holds a lock: one that merely waits would keep all behind it
 * waiting. When the app dies, the keeper ends the session.
 *
 * Invariant: the session is ended only after the app's death, and outlives every deadline reported here.
 * Assumption: a session belongs to the connection that resumed it last, so the app gets it back by
 * reconnecting.
 */
import type { ElectionContext } from '../election/context';
import type { Cancel } from '../support/clock';
import { printable } from '../support/text';
import { endSession } from '../zookeeper/end-session';
import { clientOn, type Network } from '../zookeeper/group-session';
import type { SessionTicket } from '../zookeeper/protocol';
import { Session, type SessionSettings } from '../zookeeper/session';
import { Heartbeat } from './heartbeat';
import type { Guarded, SessionDeadline } from './messages';

/** Of the session's timeout: how long before the deadline it steps in. */
export const GUARD_FRACTION = 1 / 4;
/** After it has tried every server. An app that is awake, and has cut it short, gets its own turn. */
const REST_FRACTION = 1 / 16;
/** An app that is awake may cut the first round short. */
const ROUNDS_BEFORE_WARNING = 2;

export interface GuardOwner {
  isAppHolding(): boolean;
  proved(deadline: SessionDeadline): void;
}

export class SessionGuard {
  private ticket: SessionTicket | undefined;
  /** Ends the wait or the attempt. */
  private cancel: Cancel | undefined;
  private serverIndex: number;

  constructor(
    private readonly network: Network,
    private readonly settings: SessionSettings,
    private readonly context: Pick<ElectionContext, 'client' | 'layout' | 'onError' | 'warn'>,
    private readonly owner: GuardOwner,
  ) {
    this.serverIndex = Math.floor(network.random() * settings.servers.length);
  }

  guard({ ticket, stepInAtMs }: Guarded): void {
    this.ticket = ticket;
    this.stop();
    if (stepInAtMs !== undefined) this.stepInAt(stepInAtMs, ticket);
  }

  stop(): void {
    this.cancel?.();
    this.cancel = undefined;
  }

  /** For when the app has died. */
  async end(): Promise<void> {
    const { network, settings, ticket, serverIndex } = this;
    this.stop();
    if (ticket) await endSession(network.connector, network.clock, settings, ticket, serverIndex);
  }

  private stepInAt(atMs: number, ticket: SessionTicket, tries = 0): void {
    const { clock } = this.network;
    this.stop();
    this.cancel = clock.after(atMs - clock.monoMs(), () => this.stepIn(ticket, tries + 1));
  }

  private stepIn(ticket: SessionTicket, tries: number): void {
    const { connector, clock, random } = this.network;
    if (!this.owner.isAppHolding()) {
      // It may yet take a lock before its deadline, and block.
      return this.stepInAt(clock.monoMs() + ticket.timeoutMs * REST_FRACTION, ticket);
    }
    const { layout, onError } = this.context;
    const { servers } = this.settings;
    const settings = {
      ...this.settings,
      servers: [servers[this.serverIndex % servers.length]!],
      patienceMs: this.settings.patienceMs * Math.ceil(tries / servers.length),
    };
    const session = new Session(connector, clock, settings, random, ticket);
    const context = { client: clientOn(session, session.send), clock, layout, onError };
    let hasExpired = false;
    this.cancel = () => session.abandon();
    new Heartbeat(context, session, (id, until) => {
      this.owner.proved({ id, until });
      this.stepInAt(until.monoMs - ticket.timeoutMs * GUARD_FRACTION, ticket);
    }).setRunning(true);
    session.on('expired', () => (hasExpired = true));
    session.on('disconnected', (reason) => {
      if (hasExpired) return this.stop();
      // Once, and not for an outage, which the keeper's own connection shows.
      if (tries === ROUNDS_BEFORE_WARNING * servers.length && this.context.client.connected) {
        this.context.warn(
          `The keeper could not connect to keep this replica's locks while the app was silent (${printable(reason)}), so they may pass on while their work runs. Each replica needs three connections; see maxClientCnxns.`,
        );
      }
      this.serverIndex++;
      const restMs = tries % servers.length === 0 ? ticket.timeoutMs * REST_FRACTION : 0;
      this.stepInAt(clock.monoMs() + restMs, ticket, tries);
    });
    session.open();
  }
}

/**
 * Looks after the app's own session, which has the entries of the app's locks. If the app falls
 * behind in proving that session alive, as when its event loop is blocked, the keeper resumes the
 * session, writes once, and hangs up. The keeper does so only while the app holds a lock, since a
 * blocked app that merely waits would hold up every caller behind it. When the app dies, the keeper
 * ends the session.
 *
 * Invariant: the session is ended only after the app's death, and outlives every deadline reported
 * here.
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

/** How long before the deadline the guard steps in, as a fraction of the session's timeout. */
export const GUARD_FRACTION = 1 / 4;
/**
 * How long the guard rests after trying every server, as a fraction of the session's timeout. An
 * app that is awake may have cut those attempts short by reconnecting, and the rest gives that app
 * time to prove the session itself.
 */
const REST_FRACTION = 1 / 16;
/** One failed round proves little, since an app that is awake may cut it short by reconnecting. */
const ROUNDS_BEFORE_WARNING = 2;

export interface GuardOwner {
  isAppHolding(): boolean;
  proved(deadline: SessionDeadline): void;
}

export class SessionGuard {
  private ticket: SessionTicket | undefined;
  /** Cancels the wait to step in, or the attempt that is under way. */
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

  /** Ends the app's session. Call only when the app has died. */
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
      // Look again soon: the app may still take a lock before its deadline, and then block.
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
      // Warn only once, and not during an outage, which the keeper's own connection reports.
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

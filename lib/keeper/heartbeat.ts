/**
 * Makes the requests that `SessionProof` needs, and reports the deadlines that they prove. An idle
 * replica sends only syncs, which do enough that its first write completes a proof.
 *
 * Invariant: the session outlives every deadline reported from here.
 * Assumption: ZooKeeper's leader pings its followers as often as `SessionProof` assumes.
 */
import type { ElectionContext } from '../election/context';
import { serverTimeMs } from '../group/server-time';
import { type Instant, now } from '../support/clock';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import type { Session } from '../zookeeper/session';
import { SessionProof } from './session-proof';

const BEATS_PER_TIMEOUT = 10;
/**
 * The longest silence, as a fraction of the session's timeout, that needs no new connection. After
 * a longer silence, the last deadline could pass before the next deadline is proven.
 */
const MAX_SILENCE_FRACTION = 1 / 2;

export class Heartbeat {
  readonly loop: SerialLoop;
  /** From this time on, the heartbeat has to write as well as sync. Infinity while idle. */
  private runningFromMs = Infinity;
  private connection: { readonly sessionId: string; readonly proof: SessionProof } | undefined;
  private redialledAtMs = -Infinity;

  constructor(
    private readonly context: Pick<ElectionContext, 'client' | 'clock' | 'layout' | 'onError'>,
    private readonly session: Session,
    onAlive: (session: string, until: Instant) => void,
  ) {
    this.loop = new SerialLoop(context.clock, () => this.step(), context.onError);
    session.on('connected', ({ id, timeoutMs }, _server, dialledAt) => {
      this.connection = { sessionId: id, proof: new SessionProof(timeoutMs, dialledAt) };
      this.loop.wake();
    });
    session.on('disconnected', () => (this.connection = undefined));
    session.on('closed', () => this.loop.stop());
    session.on('succeeded', (op, sentAt) => {
      if (!this.connection) return;
      const { sessionId, proof } = this.connection;
      const { askedAt, timeoutMs } = proof;
      const until = proof.note(op, sentAt, context.clock.monoMs());
      if (until) onAlive(sessionId, until);
      this.redialAfterSilence(askedAt, timeoutMs);
    });
  }

  /** `graceMs` leaves time for a write that is about to be made anyway. */
  setRunning(running: boolean, graceMs = 0): void {
    this.runningFromMs = running ? this.context.clock.monoMs() + graceMs : Infinity;
    if (running) this.loop.wake();
  }

  /** On a master, the renewals of the lease usually leave nothing to do. */
  private async step(): Promise<NextStep> {
    const { client, clock, layout } = this.context;
    if (!this.connection) return undefined;
    const { proof } = this.connection;
    const dueInMs = (lastMs: number): number =>
      lastMs + proof.timeoutMs / BEATS_PER_TIMEOUT - clock.monoMs();
    if (dueInMs(proof.syncedAtMs) <= 0) await client.sync(layout.lease);
    const writeInMs = (): number =>
      Math.max(dueInMs(proof.wroteAtMs), this.runningFromMs - clock.monoMs());
    if (writeInMs() <= 0) await serverTimeMs(client, layout);
    return Math.max(this.runningFromMs < Infinity ? writeInMs() : dueInMs(proof.syncedAtMs), 0);
  }

  /**
   * Reconnects after a long silence or a suspend. ZooKeeper's leader hears of a handshake at once,
   * whereas a proof by requests takes the interval between two of the leader's pings.
   */
  private redialAfterSilence(since: Instant, timeoutMs: number): void {
    const { monoMs, wallMs } = now(this.context.clock);
    const silentMs = monoMs - since.monoMs;
    const suspendedMs = Math.max(wallMs - since.wallMs - silentMs, 0);
    // A new connection begins with long replies, which can look like silence. So soon after a
    // redial, only a suspend leads to another redial.
    const isRepeat = monoMs - this.redialledAtMs < 2 * timeoutMs;
    if (suspendedMs + (isRepeat ? 0 : silentMs) <= timeoutMs * MAX_SILENCE_FRACTION) return;
    this.redialledAtMs = monoMs;
    this.session.redial('a pause or a leap of the clock has left the session in doubt');
  }
}

/**
 * Makes the requests that `SessionProof` needs, and reports what they prove. An idle replica only
 * syncs, so that its first write completes a proof by itself.
 *
 * Invariant: the session outlives every deadline reported from here.
 * Assumption: that of `SessionProof`.
 */
import type { ElectionContext } from '../election/context';
import { serverTimeMs } from '../group/server-time';
import { type Instant, now } from '../support/clock';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import type { Session } from '../zookeeper/session';
import { SessionProof } from './session-proof';

const BEATS_PER_TIMEOUT = 10;
/** After a longer silence, the last deadline could pass before the next one is proven. */
const MAX_SILENCE_FRACTION = 1 / 2;

export class Heartbeat {
  readonly loop: SerialLoop;
  /** From when it has to write. */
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

  /** A handshake reaches the leader at once, where a proof by requests takes a ping's interval. */
  private redialAfterSilence(since: Instant, timeoutMs: number): void {
    const { monoMs, wallMs } = now(this.context.clock);
    const silentMs = monoMs - since.monoMs;
    const suspendedMs = Math.max(wallMs - since.wallMs - silentMs, 0);
    // The long replies that a new connection begins with may be what the silence was.
    const isRepeat = monoMs - this.redialledAtMs < 2 * timeoutMs;
    if (suspendedMs + (isRepeat ? 0 : silentMs) <= timeoutMs * MAX_SILENCE_FRACTION) return;
    this.redialledAtMs = monoMs;
    this.session.redial('a pause or a leap of the clock has left the session in doubt');
  }
}

/**
 * Invariant: the session outlives every deadline reported from here. Only an accepted write proves
 * a session alive, since a server that is cut off from its ensemble still answers reads and pings.
 */
import type { ElectionContext } from '../election/context';
import { serverTimeMs } from '../group/server-time';
import { type Instant, plus } from '../support/clock';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import type { Session } from '../zookeeper/session';

/** The rest is margin, for drift and for a follower that had not yet passed on the sign of life. */
const SAFE_SHARE = 2 / 3;
const BEATS_PER_TIMEOUT = 10;
/** A burst of writes is reported once. */
const REPORTS_PER_TIMEOUT = 100;

export class Heartbeat {
  readonly loop: SerialLoop;
  private running = false;
  private timeoutMs = 0;
  private aliveAtMs = -Infinity;

  constructor(
    private readonly context: ElectionContext,
    session: Session,
    onAlive: (session: string, until: Instant) => void,
  ) {
    this.loop = new SerialLoop(context.clock, () => this.step(), context.onError);
    let sessionId = '';
    session.on('connected', ({ id, timeoutMs }) => {
      sessionId = id;
      this.timeoutMs = timeoutMs;
      this.aliveAtMs = -Infinity;
      this.loop.wake();
    });
    session.on('alive', (sentAt) => {
      if (sentAt.monoMs - this.aliveAtMs < this.timeoutMs / REPORTS_PER_TIMEOUT) return;
      this.aliveAtMs = sentAt.monoMs;
      onAlive(sessionId, plus(sentAt, this.timeoutMs * SAFE_SHARE));
    });
  }

  setRunning(running: boolean): void {
    this.running = running;
    if (running) this.loop.wake();
  }

  /** On a master, the renewals of the lease usually leave nothing to do. */
  private async step(): Promise<NextStep> {
    const { client, clock, layout } = this.context;
    if (!this.running) return undefined;
    const leftMs = this.aliveAtMs + this.timeoutMs / BEATS_PER_TIMEOUT - clock.monoMs();
    if (leftMs > 0) return leftMs;
    await serverTimeMs(client, layout);
    return 0;
  }
}

import type { Cancel, Clock } from '../../support/clock';
import { BROKEN_CLOCK_MS } from '../limits';

const JUMP_CHECK_MS = 1000;
const MIN_JUMP_MS = 50;

/** The time as each job sees it. All jobs use the host's time, except under the testing module. */
export interface JobClock {
  /**
   * The job's present time. With `serverMs`, it gives the job's time for an edit that is made at
   * that moment on the server's clock.
   */
  nowMs(job: string, serverMs?: number): number;
  /** The waits for further attempts are over up to this time. */
  waitedUntilMs(job: string): number;
}

/**
 * The time by which ticks fall due. It comes from this host's clock, or from the server's clock
 * while the host's is far behind.
 */
export class HostJobClock implements JobClock {
  /** The server's wall clock less this host's monotonic clock, while the server's time is used. */
  private serverEpochMs: number | undefined;
  /** This host's wall clock less its monotonic clock. It changes when the wall clock jumps. */
  private hostEpochMs: number;
  /** The size of the largest jump that `onJump` has not yet reported. */
  private jumpMs = 0;

  constructor(private readonly clock: Clock) {
    this.hostEpochMs = clock.wallMs() - clock.monoMs();
  }

  waitedUntilMs(): number {
    return this.nowMs();
  }

  nowMs(_job?: string, editedAtMs?: number): number {
    if (editedAtMs !== undefined) return editedAtMs;
    const wallMs = this.readWallMs();
    if (this.serverEpochMs === undefined) return wallMs;
    const serverMs = Math.floor(this.serverEpochMs + this.clock.monoMs());
    if (serverMs - wallMs > BROKEN_CLOCK_MS / 2) return serverMs;
    this.serverEpochMs = undefined;
    return wallMs;
  }

  /**
   * Calls back with the size of the jump when the wall clock has been set or the host has slept,
   * which no timer notices.
   */
  onJump(callback: (jumpMs: number) => void): Cancel {
    const { clock } = this;
    const check = (): void => {
      cancel = clock.after(JUMP_CHECK_MS, check);
      this.readWallMs();
      const { jumpMs } = this;
      this.jumpMs = 0;
      if (jumpMs > 0) callback(jumpMs);
    };
    let cancel = clock.after(JUMP_CHECK_MS, check);
    return () => cancel();
  }

  /**
   * Switches to the server's time. Call it when a record's last owner and the server agree that
   * this host's clock is far behind.
   */
  followServer(serverMs: number): void {
    this.serverEpochMs = serverMs - this.clock.monoMs();
  }

  /**
   * Each reading looks for a jump. The clock may be put right again before the next check, and a
   * timer that was set by the wrong time would then never be corrected.
   */
  private readWallMs(): number {
    const wallMs = this.clock.wallMs();
    const epochMs = wallMs - this.clock.monoMs();
    const jumpMs = Math.abs(epochMs - this.hostEpochMs);
    if (jumpMs >= MIN_JUMP_MS) {
      this.hostEpochMs = epochMs;
      this.jumpMs = Math.max(this.jumpMs, jumpMs);
    }
    return wallMs;
  }
}

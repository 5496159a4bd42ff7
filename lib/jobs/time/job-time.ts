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

  constructor(private readonly clock: Clock) {}

  waitedUntilMs(): number {
    return this.nowMs();
  }

  nowMs(_job?: string, editedAtMs?: number): number {
    if (editedAtMs !== undefined) return editedAtMs;
    const wallMs = this.clock.wallMs();
    if (this.serverEpochMs === undefined) return wallMs;
    const serverMs = Math.floor(this.serverEpochMs + this.clock.monoMs());
    if (serverMs - wallMs > BROKEN_CLOCK_MS / 2) return serverMs;
    this.serverEpochMs = undefined;
    return wallMs;
  }

  /** Calls back when the wall clock has been set or the host has slept, which no timer notices. */
  onJump(callback: (byMs: number) => void): Cancel {
    const { clock } = this;
    let epochMs = clock.wallMs() - clock.monoMs();
    const check = (): void => {
      cancel = clock.after(JUMP_CHECK_MS, check);
      const currentMs = clock.wallMs() - clock.monoMs();
      if (Math.abs(currentMs - epochMs) < MIN_JUMP_MS) return;
      const byMs = currentMs - epochMs;
      epochMs = currentMs;
      callback(byMs);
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
}

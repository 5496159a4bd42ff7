import type { Clock } from '../support/clock';
import { BROKEN_CLOCK_MS } from './plan';

/** The time by which ticks fall due: this host's, or the server's while this host's is far behind. */
export class JobTime {
  /** The server's wall clock less this host's monotonic one. */
  private serverEpochMs: number | undefined;

  constructor(private readonly clock: Clock) {}

  /** The testing module keeps a time for each job. */
  nowMs(_job: string): number {
    const wallMs = this.clock.wallMs();
    if (this.serverEpochMs === undefined) return wallMs;
    const serverMs = Math.floor(this.serverEpochMs + this.clock.monoMs());
    if (serverMs - wallMs > BROKEN_CLOCK_MS / 2) return serverMs;
    this.serverEpochMs = undefined;
    return wallMs;
  }

  /** For when a record's last owner and the server agree against this host. */
  followServer(serverMs: number): void {
    this.serverEpochMs = serverMs - this.clock.monoMs();
  }
}

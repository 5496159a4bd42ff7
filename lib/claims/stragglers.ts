import type { MemberContext } from './member-context';

/** Probes the members that are slow to take up their work, since their host may be lost. */
export class Stragglers {
  private sinceMs: number | undefined;

  constructor(private readonly context: MemberContext) {}

  /**
   * `sessions` are the members for which work is waiting. Gives the milliseconds until this method
   * should be called again.
   */
  awaiting(sessions: Iterable<string>): number {
    const { clock, link, leaseMs } = this.context;
    const awaited = new Set(sessions);
    this.sinceMs = awaited.size > 0 ? (this.sinceMs ?? clock.monoMs()) : undefined;
    if (this.sinceMs === undefined) return Infinity;
    if (clock.monoMs() - this.sinceMs >= leaseMs / 4) {
      for (const session of awaited) link.probe(session);
    }
    return leaseMs / 4;
  }
}

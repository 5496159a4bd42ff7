import type { MemberContext } from './member-context';

/** Members that are slow to take up their work may be on a lost host. This has them probed. */
export class Stragglers {
  private sinceMs: number | undefined;

  constructor(private readonly context: MemberContext) {}

  /** `sessions` are those that work is waiting for now. Gives when to call again. */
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

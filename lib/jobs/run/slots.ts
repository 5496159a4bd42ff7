/** Bounds the runs of one handler on this replica. Loops that find it full are woken in turn. */
export class Slots {
  private readonly holders = new Set<() => void>();
  private readonly waiters = new Set<() => void>();

  constructor(private readonly count: number) {}

  /** If not, `wake` is called once a slot is being kept for it. */
  take(wake: () => void): boolean {
    if (this.holders.size < this.count) this.holders.add(wake);
    else if (!this.holders.has(wake)) this.waiters.add(wake);
    return this.holders.has(wake);
  }

  /** Gives up the slot, or the place in line. */
  leave(wake: () => void): void {
    this.waiters.delete(wake);
    if (!this.holders.delete(wake)) return;
    const [next] = this.waiters;
    if (!next) return;
    this.waiters.delete(next);
    this.holders.add(next);
    next();
  }
}

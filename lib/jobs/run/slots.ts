interface Waiter {
  readonly wake: () => void;
  readonly dueMs: number;
}

/** Bounds the runs of one handler on this replica. Loops that find it full are woken, oldest first. */
export class Slots {
  private readonly holders = new Set<() => void>();
  private readonly waiters = new Map<() => void, Waiter>();
  private readonly line: Waiter[] = [];

  constructor(private readonly count: number) {}

  /** If not, `wake` is called once a slot is being kept for it. It keeps a place that it has. */
  take(wake: () => void, dueMs: number): boolean {
    if (this.holders.size < this.count) this.holders.add(wake);
    if (this.holders.has(wake)) return true;
    if (this.waiters.has(wake)) return false;
    const waiter = { wake, dueMs };
    this.waiters.set(wake, waiter);
    this.line.splice(this.line.findLastIndex((each) => each.dueMs <= dueMs) + 1, 0, waiter);
    return false;
  }

  /** Gives up the slot, or the place in line. */
  leave(wake: () => void): void {
    const waiter = this.waiters.get(wake);
    if (waiter) this.line.splice(this.line.indexOf(waiter), 1);
    this.waiters.delete(wake);
    const next = this.holders.delete(wake) && this.line.shift();
    if (!next) return;
    this.waiters.delete(next.wake);
    this.holders.add(next.wake);
    next.wake();
  }
}

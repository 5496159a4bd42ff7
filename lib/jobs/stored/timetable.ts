import BTree from 'sorted-btree';

/** What can be in a timetable: one at most, for one time. */
export interface Timed {
  /** It orders those that share a time. */
  readonly id: number;
  atMs: number;
  table: { remove(item: never): void } | undefined;
}

/** Any number of items, in the order of the time at which each has to be looked at. */
export class Timetable<T extends Timed> {
  private readonly tree = new BTree<T, undefined>(
    undefined,
    (a, b) => a.atMs - b.atMs || a.id - b.id,
  );

  constructor(
    /** Is called when there is a new first. */
    private readonly onEarlier: () => void,
  ) {}

  get size(): number {
    return this.tree.size;
  }

  get first(): T | undefined {
    return this.tree.minKey();
  }

  /** Infinity if it is empty. */
  get firstMs(): number {
    return this.first?.atMs ?? Infinity;
  }

  /** Takes it out of any other. For Infinity, it is in none. */
  put(item: T, atMs: number): void {
    item.table?.remove(item as never);
    if (atMs === Infinity) return;
    if (atMs < this.firstMs) this.onEarlier();
    item.atMs = atMs;
    item.table = this;
    this.tree.set(item, undefined);
  }

  remove(item: T): void {
    item.table = undefined;
    this.tree.delete(item);
  }

  /** Takes out the first ones up to that time. */
  take(untilMs: number, maxCount = Infinity): T[] {
    const taken: T[] = [];
    while (taken.length < maxCount && this.size > 0 && this.firstMs <= untilMs) {
      const item = this.first!;
      this.remove(item);
      taken.push(item);
    }
    return taken;
  }
}

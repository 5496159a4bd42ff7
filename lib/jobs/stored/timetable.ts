import BTree from 'sorted-btree';

/** An item of a timetable. An item is in at most one timetable, under one time. */
export interface Timed {
  /** Orders the items that have the same time. */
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
    /** Is called when an item is put in ahead of all the others. */
    private readonly onEarlier: () => void,
  ) {}

  get size(): number {
    return this.tree.size;
  }

  get first(): T | undefined {
    return this.tree.minKey();
  }

  /** The time of the first item, or Infinity if the timetable is empty. */
  get firstMs(): number {
    return this.first?.atMs ?? Infinity;
  }

  /**
   * Moves the item here from any timetable that it is in. If `atMs` is Infinity, the item ends up
   * in no timetable.
   */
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

  /** Removes and gives the earliest items whose time is `untilMs` or before, `maxCount` at most. */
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

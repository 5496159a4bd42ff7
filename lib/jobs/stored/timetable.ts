import BTree from 'sorted-btree';
import type { CatalogEntry } from './catalog';

/** Any number of schedules, in the order of the time at which each has to be looked at. */
export class Timetable {
  private readonly tree = new BTree<CatalogEntry, undefined>(
    undefined,
    (a, b) => a.atMs - b.atMs || a.id - b.id,
  );

  constructor(
    /** Is called when there is a new first. */
    private readonly onEarlier: () => void,
    private readonly onResize?: (entry: CatalogEntry, change: 1 | -1) => void,
  ) {}

  /** Its reading goes with its place. */
  static remove(entry: CatalogEntry): void {
    const { table } = entry;
    entry.table = entry.held = undefined;
    table?.tree.delete(entry);
    table?.onResize?.(entry, -1);
  }

  get size(): number {
    return this.tree.size;
  }

  get first(): CatalogEntry | undefined {
    return this.tree.minKey();
  }

  /** Infinity if it is empty. */
  get firstMs(): number {
    return this.first?.atMs ?? Infinity;
  }

  /** Takes it out of any other. */
  put(entry: CatalogEntry, atMs: number): void {
    if (entry.table === this && entry.atMs === atMs) return;
    Timetable.remove(entry);
    if (atMs === Infinity) return;
    if (atMs < this.firstMs) this.onEarlier();
    entry.atMs = atMs;
    entry.table = this;
    this.tree.set(entry, undefined);
    this.onResize?.(entry, 1);
  }

  clear(): void {
    for (const entry of this.tree.keysArray()) {
      entry.table = entry.held = undefined;
      this.onResize?.(entry, -1);
    }
    this.tree.clear();
  }

  /** Takes out the first ones up to that time. */
  take(untilMs: number, maxCount: number): CatalogEntry[] {
    const taken: CatalogEntry[] = [];
    while (taken.length < maxCount && this.size > 0 && this.firstMs <= untilMs) {
      const entry = this.first!;
      Timetable.remove(entry);
      taken.push(entry);
    }
    return taken;
  }
}

import BTree from 'sorted-btree';
import type { Entry } from './catalog';

/** Any number of schedules, in the order of the time at which each has to be looked at. */
export class Timetable {
  private readonly tree = new BTree<Entry, undefined>(
    undefined,
    (a, b) => a.atMs - b.atMs || a.id - b.id,
  );

  /** `onEarlier` is called when there is a new first. */
  constructor(private readonly onEarlier: () => void) {}

  static remove(entry: Entry): void {
    entry.table?.tree.delete(entry);
    entry.table = undefined;
  }

  /** Infinity if it is empty. */
  get firstMs(): number {
    return this.tree.minKey()?.atMs ?? Infinity;
  }

  /** Takes it out of any other. */
  put(entry: Entry, atMs: number): void {
    Timetable.remove(entry);
    if (atMs === Infinity) return;
    if (atMs < this.firstMs) this.onEarlier();
    entry.atMs = atMs;
    entry.table = this;
    this.tree.set(entry, undefined);
  }

  /** Takes out the first ones up to that time. */
  take(untilMs: number, maxCount: number): Entry[] {
    const taken: Entry[] = [];
    while (taken.length < maxCount && this.firstMs <= untilMs) {
      const entry = this.tree.minKey()!;
      Timetable.remove(entry);
      taken.push(entry);
    }
    return taken;
  }
}

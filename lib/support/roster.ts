import type { Cancel } from './clock';

/**
 * A set for members that come and go by the thousand. A plain `Set` leaves its members in the
 * tables that it has outgrown, and V8 then keeps all that they refer to until its next full
 * collection.
 */
export class Roster<T> {
  private readonly cells = new Set<{ member?: T }>();

  get size(): number {
    return this.cells.size;
  }

  /** Gives a function that removes the member again. */
  add(member: T): Cancel {
    const cell: { member?: T } = { member };
    this.cells.add(cell);
    return () => {
      this.cells.delete(cell);
      cell.member = undefined;
    };
  }

  *[Symbol.iterator](): Generator<T> {
    for (const { member } of this.cells) yield member!;
  }

  /** Yields each member, after removing it from the roster. */
  *drain(): Generator<T> {
    for (const cell of this.cells) {
      const member = cell.member!;
      this.cells.delete(cell);
      cell.member = undefined;
      yield member;
    }
  }
}

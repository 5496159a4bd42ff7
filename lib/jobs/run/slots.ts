/** A slot, or a place in line for one. */
export interface SlotTicket {
  readonly slots: Slots;
  readonly wake: () => void;
  readonly dueMs: number;
  hasSlot: boolean;
}

/** Bounds the runs of one handler on this replica. Loops that find it full are woken, oldest first. */
export class Slots {
  private readonly line: SlotTicket[] = [];

  constructor(private free: number) {}

  /** If it has no slot, `wake` is called once one is being kept for it. */
  enter(wake: () => void, dueMs: number): SlotTicket {
    const ticket = { slots: this, wake, dueMs, hasSlot: this.free > 0 };
    if (ticket.hasSlot) this.free--;
    else this.line.splice(this.line.findLastIndex((each) => each.dueMs <= dueMs) + 1, 0, ticket);
    return ticket;
  }

  /** Call once for each ticket. */
  leave(ticket: SlotTicket): void {
    if (!ticket.hasSlot) return void this.line.splice(this.line.indexOf(ticket), 1);
    const next = this.line.shift();
    if (next) next.hasSlot = true;
    else this.free++;
    next?.wake();
  }
}

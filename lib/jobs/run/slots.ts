/** A slot, or a place in the queue for one. */
export interface SlotTicket {
  readonly slots: Slots;
  readonly wake: () => void;
  readonly dueMs: number;
  hasSlot: boolean;
}

/**
 * A semaphore. Callers that find no free slot are woken in the order in which their work fell due.
 */
export class Slots {
  /** Is called when a slot has become free, and nobody waits for it. */
  onFree: (() => void) | undefined;
  private readonly waiting: SlotTicket[] = [];

  constructor(private freeCount: number) {}

  get hasFree(): boolean {
    return this.freeCount > 0;
  }

  /**
   * Gives a ticket. If the ticket has no slot yet, `wake` is called once it has been given a slot.
   */
  enter(wake: () => void, dueMs: number): SlotTicket {
    const { waiting } = this;
    const ticket = { slots: this, wake, dueMs, hasSlot: this.hasFree };
    if (ticket.hasSlot) this.freeCount--;
    else waiting.splice(waiting.findLastIndex((each) => each.dueMs <= dueMs) + 1, 0, ticket);
    return ticket;
  }

  /** Resolves once the ticket has its slot. */
  take(): Promise<SlotTicket> {
    return new Promise((resolve) => {
      const ticket: SlotTicket = this.enter(() => resolve(ticket), 0);
      if (ticket.hasSlot) resolve(ticket);
    });
  }

  /** Call once for each ticket. */
  leave(ticket: SlotTicket): void {
    if (!ticket.hasSlot) return void this.waiting.splice(this.waiting.indexOf(ticket), 1);
    const next = this.waiting.shift();
    if (next) {
      next.hasSlot = true;
      next.wake();
    } else {
      this.freeCount++;
      this.onFree?.();
    }
  }
}

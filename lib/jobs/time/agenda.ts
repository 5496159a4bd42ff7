import type { Cancel, Clock } from '../../support/clock';
import { Roster } from '../../support/roster';

interface Slot {
  readonly dueAtMs: number;
  readonly callbacks: Roster<() => void>;
  readonly cancel: Cancel;
}

/** The due times of all jobs. Whatever is due in the same millisecond shares one timer. */
export class Agenda {
  /** By the wall clock, on which the jobs of one tick agree. */
  private readonly slots = new Map<number, Slot>();

  constructor(private readonly clock: Clock) {}

  after(delayMs: number, callback: () => void): Cancel {
    const key = Math.round(this.clock.wallMs() + delayMs);
    const dueAtMs = this.clock.monoMs() + delayMs;
    const known = this.slots.get(key);
    // The wall clock may have been set since the slot was made.
    const slot =
      known && Math.abs(known.dueAtMs - dueAtMs) < 2 ? known : this.open(key, dueAtMs, delayMs);
    const remove = slot.callbacks.add(callback);
    return () => {
      remove();
      if (slot.callbacks.size === 0) this.close(key, slot);
    };
  }

  private open(key: number, dueAtMs: number, delayMs: number): Slot {
    const callbacks = new Roster<() => void>();
    const cancel = this.clock.after(delayMs, () => {
      this.close(key, slot);
      for (const callback of callbacks.drain()) callback();
    });
    const slot = { dueAtMs, callbacks, cancel };
    this.slots.set(key, slot);
    return slot;
  }

  private close(key: number, slot: Slot): void {
    slot.cancel();
    if (this.slots.get(key) === slot) this.slots.delete(key);
  }
}

import type { Leadership } from '../keeper/leadership';
import { type Activity, currentActivities, perform } from './activity';

/**
 * Lets calls through on the master, and knows which are in flight. It depends on nothing, so that a
 * provider with gated methods can still feed `forRootAsync`. Until `leadership` is set it is shut.
 */
export class Gate {
  leadership: Leadership | undefined;
  private readonly inFlight = new Set<Activity>();
  private onEmpty: (() => void)[] = [];

  /** A call that a handover is waiting for may go on calling gated methods. */
  get isOpen(): boolean {
    const { leadership } = this;
    if (!leadership) return false;
    if (leadership.isLeader) return true;
    return leadership.isDraining && currentActivities().some((call) => this.inFlight.has(call));
  }

  /** Calls `work` as something that a voluntary handover waits for. */
  pass<T>(work: () => T, parent: Activity | undefined): T {
    const activity: Activity = { parent, onEnd: () => this.leave(activity) };
    this.inFlight.add(activity);
    return perform(activity, work);
  }

  /** The caller is about to wait for a handover, which must not wait for the caller. */
  excuseCaller(): void {
    for (const activity of currentActivities()) this.leave(activity);
  }

  async emptied(): Promise<void> {
    if (this.inFlight.size > 0) await new Promise<void>((resolve) => this.onEmpty.push(resolve));
  }

  private leave(activity: Activity): void {
    if (!this.inFlight.delete(activity) || this.inFlight.size > 0) return;
    for (const resolve of this.onEmpty) resolve();
    this.onEmpty = [];
  }
}

import type { MasterRecord } from '../group/records';
import { Announcement } from './announcement';
import type { ElectionContext, Term } from './context';
import { Lease } from './lease';
import { Presence } from './presence';
import { Queue } from './queue';

/** The group as one member sees it. */
export interface GroupView {
  /** This member's session, while its node exists. */
  readonly session?: string;
  readonly queue: readonly string[];
  readonly master?: MasterRecord;
  /** The latest turn whose intent has been carried out. */
  readonly settledTurn: number;
}

export interface ElectionEvents {
  granted(term: Term, latencyMs: number): void;
  lost(reason: string): void;
  viewChanged(): void;
}

/** The keeper's side of the election. It has four loops, and each wakes the loops that need it. */
export class Election {
  readonly presence: Presence;
  readonly queue: Queue;
  readonly lease: Lease;
  private readonly announcement: Announcement;

  constructor(
    private readonly context: ElectionContext,
    events: ElectionEvents,
    term?: Term,
  ) {
    this.presence = new Presence(context, () => {
      this.queue.loop.wake();
      events.viewChanged();
    });
    this.queue = new Queue(context, {
      session: () => this.presence.session,
      isCleared: () => this.lease.settledTurn === context.intent.turn,
      changed: () => {
        this.lease.loop.wake();
        this.announcement.loop.wake();
        events.viewChanged();
      },
    });
    this.lease = new Lease(
      context,
      this.queue,
      {
        granted: (granted, latencyMs) => {
          events.granted(granted, latencyMs);
          if (granted.token !== this.announcement.record?.token) this.announcement.loop.wake();
        },
        lost: (reason) => events.lost(reason),
        cleared: () => {
          this.queue.loop.wake();
          events.viewChanged();
        },
      },
      term,
    );
    this.announcement = new Announcement(
      context,
      () => {
        const token = this.lease.term?.token;
        const entry = this.queue.ownEntry;
        return token === undefined || entry === undefined ? undefined : { token, entry };
      },
      () => {
        // A standby that only polls would otherwise try a lease that has just been taken.
        this.lease.refresh();
        events.viewChanged();
      },
    );
  }

  get view(): GroupView {
    const { entries } = this.queue;
    const { record } = this.announcement;
    return {
      session: this.presence.session,
      queue: entries,
      master: record && entries.includes(record.entry) ? record : undefined,
      settledTurn: this.lease.settledTurn,
    };
  }

  /** Call after changing the context's `intent` or `app`. */
  wake(): void {
    this.lease.loop.wake();
    if (this.lease.settledTurn === this.context.intent.turn) this.queue.loop.wake();
  }

  stop(): void {
    for (const part of [this.presence, this.queue, this.lease, this.announcement]) part.loop.stop();
  }
}

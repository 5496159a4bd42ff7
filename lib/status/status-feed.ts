import { type Cancel, within } from '../support/clock';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { messageOf } from '../support/errors';
import { type GroupAccess, type GroupStatus, readMembership, readStatus } from './group-status';
import { WatchedReads } from './watched-reads';

export interface StatusView {
  /** The last one that could be read. */
  readonly status?: GroupStatus;
  readonly readAt?: Date;
  /** Why `status` is not current, if it is not. */
  readonly stale?: string;
}

/** Next runs and lateness move with the clock, and a lost link shows only when it is used. */
const IDLE_REFRESH_MS = 1000;
/** Readings take a tenth of the time at most, within these bounds on the rest between them. */
const REST_PER_WORK = 9;
const MIN_REST_MS = 250;
const MAX_REST_MS = 3000;
/** For a keeper that is stuck. What a slow reading does get serves the next one. */
const MAX_READ_MS = 4000;

/** A group's status for any number of readers, at the cost of one. Unread, it costs nothing. */
export class StatusFeed {
  private readonly watched: GroupAccess;
  private readonly loop: SerialLoop;
  private readonly followers = new Set<(view: StatusView) => void>();
  private view: StatusView = {};
  private reading: Promise<StatusView> | undefined;
  private restUntilMs = -Infinity;
  /** A change of master or members is shown at once, even during the rest. */
  private hasMembershipChanged = false;

  constructor(source: GroupAccess, onError: (error: unknown) => void) {
    this.loop = new SerialLoop(source.clock, () => this.step(), onError);
    const { client } = new WatchedReads(source, (path) => {
      this.hasMembershipChanged ||= !path.startsWith(source.layout.jobs);
      this.loop.wake();
    });
    this.watched = { ...source, client };
  }

  /** A view that is a few seconds old at most. Never rejects, and never waits for a connection. */
  async read(): Promise<StatusView> {
    return this.reading ?? (this.restMs > 0 ? this.view : this.refresh());
  }

  /** Calls back soon, after each change, and every few seconds at the least. */
  follow(follower: (view: StatusView) => void): Cancel {
    if (this.isRecent) follower(this.view);
    if (this.followers.size === 0) this.loop.wake();
    this.followers.add(follower);
    return () => void this.followers.delete(follower);
  }

  /** What is left from an earlier reader may be hours old, and must not pass for current. */
  private get isRecent(): boolean {
    return this.restMs > -IDLE_REFRESH_MS;
  }

  private get restMs(): number {
    return this.restUntilMs - this.watched.clock.monoMs();
  }

  private refresh(): Promise<StatusView> {
    const { clock } = this.watched;
    const startMs = clock.monoMs();
    const reading = this.attempt(async () => {
      const status = await readStatus(this.watched);
      return { status, readAt: new Date(clock.wallMs()) };
    });
    return (this.reading = reading.finally(() => {
      const restMs = (clock.monoMs() - startMs) * REST_PER_WORK;
      this.restUntilMs = clock.monoMs() + Math.min(Math.max(restMs, MIN_REST_MS), MAX_REST_MS);
      this.reading = undefined;
    }));
  }

  /** The master and the queue alone, which take no longer for having many jobs. */
  private refreshMembership(): Promise<StatusView> {
    return this.attempt(async () => {
      const membership = await readMembership(this.watched);
      const { status } = this.view;
      return { ...this.view, status: status && { ...status, ...membership } };
    });
  }

  private async attempt(read: () => Promise<StatusView>): Promise<StatusView> {
    try {
      const view = await within(this.watched.clock, MAX_READ_MS, read());
      if (!view) throw new Error(`no answer for ${MAX_READ_MS} ms`);
      return (this.view = view);
    } catch (error) {
      return (this.view = { ...this.view, stale: messageOf(error) });
    }
  }

  private async step(): Promise<NextStep> {
    if (this.followers.size === 0) return undefined;
    // One that another reader began may be older than the change that woke the loop.
    if (this.reading) this.publish(await this.reading);
    if (this.hasMembershipChanged) {
      this.hasMembershipChanged = false;
      if (this.isRecent) this.publish(await this.refreshMembership());
    }
    const { restMs } = this;
    if (restMs > 0) return restMs;
    this.publish(await this.read());
    return Math.max(this.restMs, IDLE_REFRESH_MS);
  }

  private publish(view: StatusView): void {
    for (const follower of this.followers) follower(view);
  }
}

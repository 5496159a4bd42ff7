import { type Cancel, within } from '../support/clock';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { messageOf } from '../support/text';
import { type GroupAccess, type GroupStatus, readStatus } from './group-status';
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
/** Busy jobs get a tenth of the time at most, within these bounds on the rest between readings. */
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
  private restUntilMs = 0;
  /** Set by a change of master or members, which never waits for the rest to end. */
  private isUrgent = false;

  constructor(source: GroupAccess, onError: (error: unknown) => void) {
    this.loop = new SerialLoop(source.clock, () => this.step(), onError);
    const { client } = new WatchedReads(source, (path) => {
      this.isUrgent ||= !path.startsWith(source.layout.jobs);
      this.loop.wake();
    });
    this.watched = { ...source, client };
  }

  /** Never rejects, and never waits for a connection. */
  read(): Promise<StatusView> {
    return (this.reading ??= this.refresh().finally(() => (this.reading = undefined)));
  }

  /** Calls back soon, after each change, and every few seconds at the least. */
  follow(follower: (view: StatusView) => void): Cancel {
    if (this.followers.size === 0) this.loop.wake();
    else if (this.view.status ?? this.view.stale) follower(this.view);
    this.followers.add(follower);
    return () => void this.followers.delete(follower);
  }

  private async refresh(): Promise<StatusView> {
    const { clock } = this.watched;
    try {
      const status = await within(clock, MAX_READ_MS, readStatus(this.watched));
      if (!status) throw new Error(`no answer for ${MAX_READ_MS} ms`);
      return (this.view = { status, readAt: new Date(clock.wallMs()) });
    } catch (error) {
      return (this.view = { ...this.view, stale: messageOf(error) });
    }
  }

  private async step(): Promise<NextStep> {
    const { clock } = this.watched;
    if (this.followers.size === 0) return undefined;
    // One that is under way may have begun before the change that woke the loop.
    await this.reading;
    const startMs = clock.monoMs();
    if (!this.isUrgent && startMs < this.restUntilMs) return this.restUntilMs - startMs;
    this.isUrgent = false;

    const view = await this.read();
    for (const follower of this.followers) follower(view);
    const workMs = clock.monoMs() - startMs;
    const restMs = Math.min(Math.max(workMs * REST_PER_WORK, MIN_REST_MS), MAX_REST_MS);
    this.restUntilMs = clock.monoMs() + restMs;
    return Math.max(restMs, IDLE_REFRESH_MS);
  }
}

import { type GroupReader, readGroup } from '../group/group';
import { type Cancel, within } from '../support/clock';
import { messageOf } from '../support/errors';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { hasCode } from '../zookeeper/protocol';
import { WatchCache } from '../zookeeper/watch-cache';
import { Census } from './census';
import { type GroupStatus, membershipOf, type NamedGroup, readWork } from './group-status';
import { type LockStatus, readLocks } from './lock-report';

export interface StatusView {
  /** The last status that could be read. */
  readonly status?: GroupStatus;
  readonly readAt?: Date;
  /** Why `status` is not current, if it is not. */
  readonly stale?: string;
}

/**
 * The status is read this often even if no znode changes. Next runs and lateness move with the
 * clock, and a lost connection is noticed only when it is used.
 */
const IDLE_REFRESH_MS = 1000;
/**
 * The rest after a reading is nine times as long as the reading took, so that readings take a tenth
 * of the time at most. The next two constants bound that rest.
 */
const REST_PER_WORK = 9;
const MIN_REST_MS = 250;
const MAX_REST_MS = 3000;
/**
 * A reading that takes longer marks the view as stale, so that a hang does not hold up the readers.
 * What the slow reading does fetch stays in the cache, and serves the next reading.
 */
const MAX_READ_MS = 4000;
/**
 * Followers wait only this long for a count of the stored schedules. They are shown the rest of the
 * status while the count goes on.
 */
const FOLLOWER_PATIENCE_MS = 100;
const NO_LOCKS: LockStatus = { locks: [], lockCount: 0 };

/**
 * Serves a group's status to any number of readers, at the cost of one reader. It costs nothing
 * while nobody reads.
 */
export class StatusFeed {
  /** A cache of all but the stored schedules. */
  readonly reader: GroupReader;
  readonly census: Census;
  private readonly loop: SerialLoop;
  private readonly followers = new Set<(view: StatusView) => void>();
  private view: StatusView = {};
  private reading: Promise<StatusView> | undefined;
  private restUntilMs = -Infinity;
  /** A change of master or members is shown at once, even during the rest. */
  private hasMembershipChanged = false;

  constructor(
    private readonly source: NamedGroup,
    onError: (error: unknown) => void,
    { mayWrite = true } = {},
  ) {
    const { clock, layout, client, bulkClient } = source;
    this.loop = new SerialLoop(clock, () => this.step(), onError);
    const cache = new WatchCache(bulkClient).on('change', (path) => {
      this.hasMembershipChanged ||= [layout.master, layout.queue, layout.members].some((each) =>
        path.startsWith(each),
      );
      this.loop.wake();
    });
    this.reader = {
      // A sync is never cached. Its answer shows that the connection is alive, and comes after any
      // watch event that is due.
      sync: (path) => client.sync(path),
      get: (path) => (path === layout.master ? cache.expect(path) : cache.get(path)),
      children: (path) => cache.children(path),
    };
    const onCount = (): void => {
      this.restUntilMs = Math.min(this.restUntilMs, clock.monoMs());
      this.loop.wake();
    };
    this.census = new Census(source, this.reader, { mayWrite, onCount });
  }

  /**
   * Gives a view that is a few seconds old at most. The count of the stored schedules may be older,
   * since this waits only `patienceMs` for a new count. The locks are read only while the feed has
   * followers. Never rejects, and never waits for a connection.
   */
  async read(patienceMs: number): Promise<StatusView> {
    await this.census.update(patienceMs);
    return this.reading ?? (this.restMs > 0 ? this.view : this.refresh());
  }

  /**
   * Calls `follower` soon, then after each change, and every few seconds even if nothing changes.
   */
  follow(follower: (view: StatusView) => void): Cancel {
    if (this.isRecent) follower(this.view);
    if (this.followers.size === 0) this.loop.wake();
    this.followers.add(follower);
    return () => void this.followers.delete(follower);
  }

  /**
   * Whether `view` was read a moment ago. A view that is left from an earlier reader may be hours
   * old, and must not pass for current.
   */
  private get isRecent(): boolean {
    return this.restMs > -IDLE_REFRESH_MS;
  }

  private get restMs(): number {
    return this.restUntilMs - this.source.clock.monoMs();
  }

  private refresh(): Promise<StatusView> {
    const { source } = this;
    const { clock } = source;
    const startMs = clock.monoMs();
    const reading = this.attempt(async () => {
      const [work, locks] = await Promise.all([
        readWork(source, this.census.latest, this.reader),
        this.followers.size > 0 ? readLocks(source) : NO_LOCKS,
      ]);
      const status = { group: source.name, ...work, ...locks };
      return { status, readAt: new Date(clock.wallMs()) };
    });
    return (this.reading = reading.finally(() => {
      const restMs = (clock.monoMs() - startMs) * REST_PER_WORK;
      this.restUntilMs = clock.monoMs() + Math.min(Math.max(restMs, MIN_REST_MS), MAX_REST_MS);
      this.reading = undefined;
    }));
  }

  /** Reads only the master and the members, which takes no longer in a group with many jobs. */
  private refreshMembership(): Promise<StatusView> {
    return this.attempt(async () => {
      const membership = membershipOf(await readGroup(this.reader, this.source.layout));
      const { status } = this.view;
      return { ...this.view, status: status && { ...status, ...membership } };
    });
  }

  private async attempt(read: () => Promise<StatusView>): Promise<StatusView> {
    try {
      const view = await within(this.source.clock, MAX_READ_MS, read());
      if (!view) throw new Error(`no answer for ${MAX_READ_MS} ms`);
      return (this.view = view);
    } catch (error) {
      return (this.view = {
        ...this.view,
        stale: hasCode(error, 'disconnected') ? 'not connected to ZooKeeper' : messageOf(error),
      });
    }
  }

  private async step(): Promise<NextStep> {
    if (this.followers.size === 0) return undefined;
    // A reading that another reader began may be older than the change that woke the loop. So its
    // view is published, and the step still goes on to a reading of its own.
    if (this.reading) this.publish(await this.reading);
    if (this.hasMembershipChanged) {
      this.hasMembershipChanged = false;
      if (this.isRecent) this.publish(await this.refreshMembership());
    }
    const { restMs } = this;
    if (restMs > 0) return restMs;
    this.publish(await this.read(FOLLOWER_PATIENCE_MS));
    return Math.max(this.restMs, IDLE_REFRESH_MS);
  }

  private publish(view: StatusView): void {
    for (const follower of this.followers) follower(view);
  }
}

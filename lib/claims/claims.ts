/**
 * A claim is a mark in ZooKeeper that names a session, and stands while that session's member node
 * exists. These are the claims of this replica, from before they are written until they are removed.
 *
 * Invariant: a claim is aborted before its session can have expired.
 */
import { EventEmitter } from 'node:events';
import type { Layout } from '../group/layout';
import type { KeeperLink } from '../link/keeper-link';
import { type Clock, type Instant, sleep } from '../support/clock';
import { Deadline } from '../support/deadline';
import { until } from '../support/wait';
import type { WatchCache } from '../zookeeper/watch-cache';
import { Claim, type ClaimMark } from './claim';

export const SHUTTING_DOWN = 'the app is shutting down';

/** Of the session's timeout: two of the keeper's heartbeats. */
const SAFE_SHARE = 1 / 5;
/** For aborted work to return. */
const ABORT_GRACE_MS = 1000;
/** For a ZooKeeper that is in trouble: a shutdown waits as long as claims go at this pace. */
const RELEASE_WAIT_MS = 3000;

export class Claims extends EventEmitter<{ change: [] }> {
  private readonly open = new Map<string, Claim>();
  private readonly deadline: Deadline;
  /** Who waits for which member node to go. */
  private readonly waiters = new Map<string, Set<() => void>>();
  /** Who waits for word that this replica's session is alive. */
  private readonly unsure = new Set<() => void>();
  private readonly lookups = new Map<string, Promise<unknown>>();
  private count = 0;

  constructor(
    private readonly link: KeeperLink,
    private readonly cache: WatchCache,
    private readonly layout: Layout,
    readonly clock: Clock,
    private readonly holder: string,
  ) {
    super();
    this.setMaxListeners(0);
    const newest = (): Instant | undefined => {
      const { session } = link.deadlines;
      return session?.id === link.sessionId ? session?.until : undefined;
    };
    this.deadline = new Deadline(clock, newest, () =>
      this.abortAll('the runner was cut off from ZooKeeper'),
    );
    link.on('alive', (instant) => {
      this.deadline.extend(instant);
      if (this.unsure.size === 0 || !this.isSafe) return;
      for (const wake of this.unsure) wake();
      this.unsure.clear();
      this.link.setRunning(this.open.size > 0);
    });
    link.on('change', () => {
      if (link.sessionId !== undefined) return;
      this.deadline.clear();
      this.abortAll("the runner's session has expired");
    });
    cache.on('change', (path) => {
      const waiters = this.waiters.get(path);
      this.waiters.delete(path);
      for (const wake of waiters ?? []) wake();
    });
  }

  get all(): Claim[] {
    return [...this.open.values()];
  }

  get size(): number {
    return this.open.size;
  }

  has({ id }: ClaimMark): boolean {
    return this.open.has(id);
  }

  newId(): string {
    return `${this.holder}.${++this.count}`;
  }

  /** Call before writing the mark, and `end` once it is removed or has come to nothing. */
  begin(session: string): Claim {
    const claim = new Claim(this, this.newId(), session);
    this.open.set(claim.id, claim);
    this.link.setRunning(true);
    return claim;
  }

  end({ id }: Claim): void {
    this.open.delete(id);
    this.link.setRunning(this.open.size + this.unsure.size > 0);
    this.emit('change');
  }

  isAlive(session: string): boolean {
    return session === this.link.sessionId && this.deadline.holds;
  }

  /**
   * For a claim that is not written through the keeper, and so proves nothing about the session.
   * If this is false, the keeper makes sure, and then `wake` is called.
   */
  mayBegin(wake: () => void): boolean {
    if (this.isSafe) return true;
    this.unsure.add(wake);
    this.link.setRunning(true);
    return false;
  }

  /**
   * Whether a mark that was just read still stands. If it is another replica's, `wake` is called
   * when that may have changed.
   */
  async stands({ id, session }: ClaimMark, wake: () => void): Promise<boolean> {
    if (this.open.has(id)) return true;
    if (session === this.link.sessionId) return false;
    const path = `${this.layout.members}/${session}`;
    do {
      this.waiters.set(path, (this.waiters.get(path) ?? new Set()).add(wake));
      if (await this.cache.get(path)) return true;
    } while (await this.exists(path));
    this.waiters.delete(path);
    return false;
  }

  /**
   * Lets work finish, aborts what outlasts `timeoutMs`, and waits for the marks to be removed. Work
   * on behalf of `excused` is not waited for. Gives the labels of work that has ignored its abort.
   */
  async drain(timeoutMs: number, excused: readonly object[] = []): Promise<string[]> {
    const { clock } = this;
    const awaited = (): Claim[] =>
      this.all.filter(({ work }) => work && !excused.includes(work.subject));
    // One claim is watched at a time, since thousands may end one by one.
    let watched: Claim | undefined;
    const hasEnded = (): boolean => !(watched = watched?.work ? watched : awaited().at(-1));
    if (!(await until([this], hasEnded, { clock, timeoutMs }))) {
      for (const claim of awaited()) claim.abort(SHUTTING_DOWN);
      await until([this], hasEnded, { clock, timeoutMs: ABORT_GRACE_MS });
    }
    for (let before = Infinity; this.size < before;) {
      before = this.size;
      const working = this.all.filter(({ work }) => work).length;
      const limits = { clock, timeoutMs: RELEASE_WAIT_MS };
      await until([this], () => this.size <= working, limits);
    }
    return awaited().flatMap(({ work }) => work?.label ?? []);
  }

  dispose(): void {
    this.deadline.clear();
  }

  /** The deadline is far enough ahead for the keeper to move it in time. */
  private get isSafe(): boolean {
    return this.deadline.holdsFor(this.link.sessionTimeoutMs * SAFE_SHARE);
  }

  /**
   * Asked after the mark was read, and after a sync, so a member that is missing is gone and not yet
   * to come. The thousands of claims of one member ask together.
   */
  private exists(path: string): Promise<unknown> {
    const { client } = this.link;
    const lookup =
      this.lookups.get(path) ??
      sleep(this.clock, 0).then(async () => {
        this.lookups.delete(path);
        return (await Promise.all([client.sync(path), client.stat(path)]))[1];
      });
    this.lookups.set(path, lookup);
    return lookup;
  }

  private abortAll(reason: string): void {
    for (const claim of this.all) {
      claim.isLost = true;
      claim.abort(reason);
    }
    this.emit('change');
  }
}

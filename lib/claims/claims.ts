/**
 * A claim is a mark in ZooKeeper that names a session. It stands while that session's member node
 * exists, or, for a lock, while the holder's entry exists. `Claims` tracks each claim of this
 * replica, from before its mark is written until the mark is removed.
 */
import { EventEmitter } from 'node:events';
import type { Layout } from '../group/layout';
import type { KeeperLink } from '../link/keeper-link';
import { type Clock, sleep } from '../support/clock';
import { until } from '../support/wait';
import type { WatchCache } from '../zookeeper/watch-cache';
import { Claim, type ClaimMark } from './claim';
import { Lifeline, type ProvenSession } from './lifeline';

export const SHUTTING_DOWN = 'the app is shutting down';

/** How long a shutdown waits for work to return after it has aborted that work. */
const ABORT_GRACE_MS = 1000;
/**
 * A shutdown waits for the marks to be removed in rounds of this length, and gives up after a round
 * in which the number of claims has not fallen. That bounds the wait if ZooKeeper is in trouble.
 */
const RELEASE_WAIT_MS = 3000;

export class Claims extends EventEmitter<{ change: [] }> {
  /** Runs and partitions are claimed in the keeper's session, and locks in the app's own. */
  readonly keeperLifeline: Lifeline;
  readonly appLifeline: Lifeline;
  private readonly open = new Map<string, Claim>();
  /** By the path of a member node: the callbacks that wait for that node to go. */
  private readonly waiters = new Map<string, Set<() => void>>();
  private readonly lookups = new Map<string, Promise<unknown>>();
  private count = 0;

  constructor(
    private readonly link: KeeperLink,
    records: ProvenSession,
    private readonly cache: WatchCache,
    private readonly layout: Layout,
    readonly clock: Clock,
    private readonly holder: string,
  ) {
    super();
    this.setMaxListeners(0);
    this.keeperLifeline = new Lifeline(link, clock, () => this.emit('change'));
    this.appLifeline = new Lifeline(records, clock, () => this.emit('change'));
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

  /** Call before writing the mark. Call `end` once the mark is removed or its write has failed. */
  begin(session: string, lifeline = this.keeperLifeline): Claim {
    const claim = new Claim(this, this.newId(), session);
    this.open.set(claim.id, claim);
    lifeline.add(claim);
    return claim;
  }

  end(claim: Claim): void {
    this.open.delete(claim.id);
    this.keeperLifeline.delete(claim);
    this.appLifeline.delete(claim);
    this.emit('change');
  }

  isAlive(session: string): boolean {
    return this.keeperLifeline.isAlive(session) || this.appLifeline.isAlive(session);
  }

  /**
   * Whether a mark that was just read still stands. If the mark is another replica's, `wake` is
   * called when the answer may have changed.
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
   * Lets work finish, aborts the work that outlasts `timeoutMs`, and waits for the marks to be
   * removed. Work whose subject is in `excused` is not waited for. Gives the labels of the work
   * that has ignored its abort.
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
    this.keeperLifeline.dispose();
    this.appLifeline.dispose();
  }

  /**
   * Looks for a member node after the mark was read, and after a sync. So a missing node has been
   * deleted, and is not merely yet to reach this server. One member may have thousands of claims,
   * so the calls of one moment share one lookup.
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
}

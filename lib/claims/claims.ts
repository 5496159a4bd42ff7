/**
 * A claim is a mark in ZooKeeper that names a session, and stands while that session's member node
 * exists, or for a lock, its own entry. These are the claims of this replica, from before they are
 * written until they are removed.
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

/** For aborted work to return. */
const ABORT_GRACE_MS = 1000;
/** For a ZooKeeper that is in trouble: a shutdown waits as long as claims go at this pace. */
const RELEASE_WAIT_MS = 3000;

export class Claims extends EventEmitter<{ change: [] }> {
  /** The keeper's session has the runs and the partitions, and the app's own has the locks. */
  readonly ofMember: Lifeline;
  readonly ofApp: Lifeline;
  private readonly open = new Map<string, Claim>();
  /** Who waits for which member node to go. */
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
    this.ofMember = new Lifeline(link, clock, () => this.emit('change'));
    this.ofApp = new Lifeline(records, clock, () => this.emit('change'));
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
  begin(session: string, lifeline = this.ofMember): Claim {
    const claim = new Claim(this, this.newId(), session);
    this.open.set(claim.id, claim);
    lifeline.add(claim);
    return claim;
  }

  end(claim: Claim): void {
    this.open.delete(claim.id);
    this.ofMember.delete(claim);
    this.ofApp.delete(claim);
    this.emit('change');
  }

  isAlive(session: string): boolean {
    return this.ofMember.isAlive(session) || this.ofApp.isAlive(session);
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
    this.ofMember.dispose();
    this.ofApp.dispose();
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
}

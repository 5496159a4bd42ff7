/**
 * The app's side of the election.
 *
 * Invariant: the app leads only until the last deadline that it knows of. The app stops leading
 * before it raises its turn, since the raised turn is what lets the keeper release the lease.
 */
import { EventEmitter } from 'node:events';
import type { Term } from '../election/context';
import { sessionOf } from '../group/layout';
import type { Member } from '../group/member';
import { toMember } from '../group/records';
import type { KeeperSettings } from '../keeper/messages';
import type { Clock, Instant } from '../support/clock';
import { Deadline } from '../support/deadline';
import type { Log } from '../support/log';
import { quoted } from '../support/text';
import { until } from '../support/wait';
import type { KeeperLink } from './keeper-link';

interface LeadershipEvents {
  /** `token` has changed, or `isLeader` is true again after a clock's jump. */
  change: [];
}

/** A handover waits this long for ZooKeeper at most, even under a long lease. */
const MAX_RELEASE_WAIT_MS = 2000;

export class Leadership extends EventEmitter<LeadershipEvents> {
  /** Waits for the work that must end before a voluntary handover. */
  drain: () => Promise<void> = async () => {};
  /**
   * The token of the term that listeners have been told of. After a jump of the clock the token
   * stays set, although `isLeader` may be false.
   */
  token: number | undefined;
  private readonly deadline: Deadline;
  /** The term that `deadline` is for. Unlike `token`, it lasts through a drain. */
  private heldToken: number | undefined;
  private handover: Promise<void> | undefined;
  private wanted = false;
  /**
   * `isLeader` has given false during this term, so a caller may be waiting for a `change` event.
   */
  private wasDenied = false;
  private loggedMaster: number | undefined;

  constructor(
    private readonly link: KeeperLink,
    private readonly clock: Clock,
    private readonly settings: KeeperSettings,
    private readonly log: Log,
  ) {
    super();
    this.setMaxListeners(0);
    const newest = (): Instant | undefined => {
      const { term } = link.deadlines;
      return term?.token === this.heldToken ? term?.until : undefined;
    };
    this.deadline = new Deadline(clock, newest, () => {
      if (this.token !== undefined) link.setIntent({ lapsed: this.token });
      this.end('the lease could not be renewed in time', 'warn');
    });
    link.on('granted', (term) => this.accept(term));
    link.on('lost', (reason) => {
      this.deadline.clear();
      this.end(reason, 'warn');
    });
    link.on('change', () => this.logMaster());
  }

  get isLeader(): boolean {
    if (this.token === undefined) return false;
    const { holds } = this.deadline;
    this.wasDenied ||= !holds;
    return holds;
  }

  /** True while a handover waits: no new work starts, but nobody else can lead yet. */
  get isDraining(): boolean {
    return this.handover !== undefined && this.deadline.holds;
  }

  get isCompeting(): boolean {
    return this.wanted;
  }

  get leader(): Member | undefined {
    if (this.token !== undefined) return this.settings.member;
    const { view, connection, sessionId } = this.link;
    if (!view.master || connection === 'lost') return undefined;
    return sessionOf(view.master.entry) === sessionId ? undefined : toMember(view.master);
  }

  join(): void {
    this.wanted = true;
    if (!this.handover) this.link.setIntent({ compete: true });
    this.emit('change');
  }

  leave(reason: string): Promise<void> {
    this.wanted = false;
    this.emit('change');
    return this.stepDown(reason);
  }

  /**
   * Ends the term, if any, and gives up the place in the queue. Resolves when the lease is
   * released, when the connection is down, or when the wait for the release times out.
   */
  async stepDown(reason: string): Promise<void> {
    const { link } = this;
    // Set before listeners hear of the end, since one of them may step down too.
    this.handover ??= Promise.resolve().then(() => this.handOver());
    const { handover } = this;
    this.end(reason, 'log');
    await handover;
    const { turn } = link.intent;
    const timeoutMs = Math.min(this.settings.leaseMs, MAX_RELEASE_WAIT_MS);
    const isSettled = (): boolean => link.view.settledTurn >= turn || !link.client.connected;
    await until([link], isSettled, { clock: this.clock, timeoutMs });
  }

  /** For a process that is exiting: no listener can run any more. */
  abandon(): void {
    this.deadline.clear();
  }

  private async handOver(): Promise<void> {
    await this.drain();
    this.deadline.clear();
    this.handover = undefined;
    this.link.setIntent({ turn: this.link.intent.turn + 1, compete: this.wanted });
  }

  private accept({ token, turn, until: deadline, reason }: Term): void {
    const { intent } = this.link;
    if (turn !== intent.turn || token === intent.lapsed) return;
    if (token !== this.token) this.end('a new term has begun', 'log');
    this.heldToken = token;
    this.deadline.extend(deadline);
    if (this.handover || !this.deadline.holds || (token === this.token && !this.wasDenied)) return;
    this.wasDenied = false;
    if (this.token === undefined) this.log.log(`Now master, in term ${token}: ${reason}.`);
    this.token = token;
    this.emit('change');
  }

  private end(reason: string, level: 'log' | 'warn'): void {
    if (this.token === undefined) return;
    this.token = undefined;
    this.log[level](`No longer master: ${reason}.`);
    this.emit('change');
  }

  private logMaster(): void {
    const { master } = this.link.view;
    if (!master || master.token === this.loggedMaster) return;
    if (this.token !== undefined || !this.leader) return;
    this.loggedMaster = master.token;
    this.log.log(`Standby: the master is ${quoted(master.id)}, in term ${master.token}.`);
  }
}

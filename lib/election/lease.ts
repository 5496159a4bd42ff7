/**
 * Invariant: the holder's deadline passes before anyone else's write can take the lease. The holder
 * counts `leaseMs` from sending a write. A standby counts `leaseMs` from seeing that write, which
 * is later, and takes the lease only by replacing that very version.
 *
 * Assumption: clocks tick at rates within MAX_CLOCK_DRIFT of each other. They need not agree.
 */
import { now, plus, sleep } from '../support/clock';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { quoted } from '../support/text';
import { ANY_VERSION, ignoring, type Stat } from '../zookeeper/protocol';
import { complaintAbout, type Content, decode, encode } from '../zookeeper/record';
import type { ElectionContext, Term } from './context';
import { LeaseRecord } from './lease-record';
import type { Queue } from './queue';

export const MAX_CLOCK_DRIFT = 0.02;
const RENEWALS_PER_LEASE = 4;
/** Each standby in a queue waits this share of a lease longer than the one before it. */
const STAGGER = 1 / 8;
/**
 * How many standbys at the front of the queue watch the lease. The other standbys poll, so that a
 * renewal does not wake them all. In a race, every standby watches.
 */
const WATCHERS = 3;
const SUCCESSOR_MS = 25;
/** An app with no pulse for this long counts as blocked. By default that is three pulses. */
const BLOCKED_MS = 1500;

/** One version of the lease, and since when this member has known it. */
type Sighting = Content<LeaseRecord> & { readonly stat: Stat; readonly sinceMs: number };

export interface LeaseEvents {
  granted(term: Term, latencyMs: number): void;
  /** The lease turned out to be someone else's. */
  lost(reason: string): void;
  /** No lease that was taken in an earlier turn is left to release. */
  cleared(): void;
}

export class Lease {
  readonly loop: SerialLoop;
  private seen: Sighting | undefined;
  private readAtMs = -Infinity;
  private watching = false;
  private renewAtMs = 0;
  /**
   * The longest `leaseMs` seen, this member's included. An empty or unreadable lease does not say
   * how long its holder counts, so a standby waits this long.
   */
  private longestLeaseMs: number;
  /** No lease that was taken in a turn before this one is still held. */
  settledTurn = -1;

  constructor(
    private readonly context: ElectionContext,
    private readonly queue: Queue,
    private readonly events: LeaseEvents,
    /** Passed in when an earlier keeper of this app had a term. */
    public term?: Term,
  ) {
    this.longestLeaseMs = context.settings.leaseMs;
    this.loop = new SerialLoop(context.clock, () => this.step(), context.onError);
    context.client.onChange(context.layout.lease, () => {
      this.watching = false;
      this.refresh();
    });
  }

  refresh(): void {
    this.readAtMs = -Infinity;
    this.loop.wake();
  }

  /**
   * Call on each new connection. The holder may have been unable to renew during the same outage,
   * so the holder gets a whole lease to come back.
   */
  restartWait(): void {
    this.seen = undefined;
  }

  private async step(): Promise<NextStep> {
    if (this.isReadDue()) await this.read();
    const { seen, context } = this;
    if (!seen) return 0;
    const { intent, clock } = context;
    const held = this.ownRecord(seen);

    if (this.term?.turn !== intent.turn || this.term.token === intent.lapsed) this.term = undefined;
    if (this.term && !held) {
      this.term = undefined;
      this.events.lost(
        seen.record ? `${quoted(seen.record.id)} has the lease` : 'the lease is gone',
      );
    }
    if (held && held.turn !== intent.turn) return this.release(seen, held);
    if (this.settledTurn !== intent.turn) {
      this.settledTurn = intent.turn;
      this.events.cleared();
    }

    const entry = this.queue.ownEntry ?? (this.term && held?.entry);
    if (!intent.compete || context.app !== 'responsive' || entry === undefined) return undefined;
    if (this.isReadDue()) return 0;
    const dueMs = held ? (this.term ? this.renewAtMs : 0) : this.takeAtMs(seen);
    if (dueMs <= clock.monoMs()) return this.hold(seen, entry);
    const pollMs = held || this.watching ? Infinity : this.readAtMs + context.settings.leaseMs;
    return Math.max(Math.min(dueMs, pollMs) - clock.monoMs(), 1);
  }

  private ownRecord({ record }: Sighting): LeaseRecord | undefined {
    const isOwn = record?.holder === this.context.settings.holder && record.released === undefined;
    return isOwn ? record : undefined;
  }

  private get rank(): number {
    return this.queue.rank(this.seen?.record?.entry);
  }

  private get shouldWatch(): boolean {
    if (this.queue.ownEntry === undefined) return false;
    return this.context.settings.strategy === 'race' || this.rank < WATCHERS;
  }

  private isReadDue(): boolean {
    if (!this.seen || this.readAtMs === -Infinity) return true;
    if (this.watching || this.ownRecord(this.seen)) return false;
    const { clock, settings } = this.context;
    return this.shouldWatch || clock.monoMs() >= this.readAtMs + settings.leaseMs;
  }

  private async read(): Promise<void> {
    const { client, clock, layout } = this.context;
    const watch = this.shouldWatch && !this.term;
    this.readAtMs = clock.monoMs();
    this.watching ||= watch;
    try {
      const znode = await client.get(layout.lease, watch);
      if (!znode) {
        // The lease may have been deleted while someone held it. So it is created empty, which
        // counts as held by someone unknown.
        await client.ensure(layout.lease);
        return await this.read();
      }
      const { stat } = znode;
      if (stat.mzxid === this.seen?.stat.mzxid) return;
      const decoded = decode(LeaseRecord, znode.data);
      this.longestLeaseMs = Math.max(this.longestLeaseMs, decoded.record?.leaseMs ?? 0);
      const isMisplaced = decoded.record && decoded.record.czxid !== stat.czxid;
      const content: Content<LeaseRecord> = isMisplaced ? { kind: 'garbage' } : decoded;
      const complaint = complaintAbout(layout.lease, content);
      if (complaint && content.kind !== this.seen?.kind) this.context.warn(complaint);
      this.seen = { ...content, stat, sinceMs: clock.monoMs() };
    } catch (error) {
      this.watching = false;
      this.readAtMs = -Infinity;
      throw error;
    }
  }

  private takeAtMs({ kind, record, sinceMs }: Sighting): number {
    if (kind === 'newer') return Infinity;
    const { settings, clock, pulseAtMs } = this.context;
    const { strategy, leaseMs, electionDelayMs, holder } = settings;
    // Even in a race, a master that has stepped down lets the others go first. So does an app whose
    // event loop is blocked, since that app could not act on the lease.
    const isAlone = this.queue.entries.length === 1;
    const place = strategy === 'queue' ? this.rank : Number(record?.holder === holder && !isAlone);
    const isBlocked = !isAlone && clock.monoMs() - pulseAtMs > BLOCKED_MS;
    const staggerMs = (place + (isBlocked ? WATCHERS : 0)) * STAGGER * leaseMs;
    if (!record) return sinceMs + this.longestLeaseMs + staggerMs;
    if (record.released === undefined) {
      return sinceMs + record.leaseMs + electionDelayMs + staggerMs;
    }
    return sinceMs + (record.released === 'died' ? electionDelayMs : 0) + staggerMs;
  }

  /** Takes the lease or renews it. Both use the same write. */
  private async hold(seen: Sighting, entry: string): Promise<NextStep> {
    const { clock, settings, intent, client, layout } = this.context;
    const { holder, member, leaseMs } = settings;
    const { turn } = intent;
    const { czxid } = seen.stat;
    const record = { ...seen.record, czxid, holder, id: member.id, turn, entry, leaseMs };
    const sentAt = now(clock);
    const stat = await this.write(seen, { ...record, released: undefined });
    if (!stat) return 0;

    // Counted from the send, not the reply: a standby may have seen the write in between.
    const until = plus(sentAt, leaseMs * (1 - MAX_CLOCK_DRIFT));
    this.renewAtMs = sentAt.monoMs + leaseMs / RENEWALS_PER_LEASE;
    this.term = { ...(this.term ?? { token: stat.mzxid, turn, reason: this.why(seen) }), until };
    this.events.granted(this.term, clock.monoMs() - sentAt.monoMs);

    const before = seen.record;
    if (before && before.holder !== holder && before.released === undefined) {
      // Remove the silent master from the queue. Otherwise that member would keep its place, and
      // its spread jobs, until its session expired.
      const path = `${layout.queue}/${before.entry}`;
      client.remove(path).catch(this.context.onError);
    }
    return 0;
  }

  private async release(seen: Sighting, held: LeaseRecord): Promise<NextStep> {
    const { app, hasClaims, clock } = this.context;
    await this.write(seen, { ...held, released: app === 'dead' ? 'died' : 'handover' });
    if (app === 'dead' && hasClaims) return 0;
    // Wait before leaving the queue. Leaving wakes every member, which would slow the member that
    // is taking over.
    if (this.queue.entries.length > 1) await sleep(clock, SUCCESSOR_MS);
    return 0;
  }

  /** A write whose outcome is unknown grants nothing. If it did land, the next read shows it. */
  private async write(seen: Sighting, record: LeaseRecord): Promise<Stat | undefined> {
    const { client, clock, layout } = this.context;
    this.readAtMs = -Infinity;
    if (seen.stat.version === ANY_VERSION) {
      // The version has wrapped round to `ANY_VERSION`, so this write cannot be checked. Only an
      // empty lease is safe to write unchecked, since every member waits an empty lease out.
      await client.set(layout.lease, '', ANY_VERSION).catch(ignoring('no-node'));
      return undefined;
    }
    const stat = await client
      .set(layout.lease, encode(record), seen.stat.version)
      .catch(ignoring('bad-version', 'no-node'));
    if (stat?.czxid !== seen.stat.czxid) {
      await client.sync(layout.lease);
      return undefined;
    }
    this.readAtMs = clock.monoMs();
    this.seen = { kind: 'record', record, stat, sinceMs: this.readAtMs };
    return stat;
  }

  private why({ record }: Sighting): string {
    if (!record) return 'the lease had no holder';
    if (record.holder === this.context.settings.holder) return 'nobody else took the lease';
    if (record.released === undefined) return `${quoted(record.id)} went silent`;
    if (record.holder === '') return 'the lease was free';
    return `${quoted(record.id)} ${record.released === 'died' ? 'died' : 'handed over'}`;
  }
}

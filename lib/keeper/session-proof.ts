/**
 * Works out what the replies on one connection prove about the life of its session. It does no I/O.
 * In this file, "leader" and "follower" mean ZooKeeper's servers.
 *
 * Invariant: the leader, which alone expires sessions, keeps this session past every deadline given
 * here.
 *
 * The leader counts the timeout from when it last heard of the session. The leader hears of a
 * handshake before the handshake is answered. Any other request to a follower, even a write, counts
 * only once the follower reports the session in its answer to the leader's next ping. That report
 * is lost if the follower dies first. The two servers talk over one ordered stream, so three
 * requests prove that the leader has heard:
 *
 * 1. Any request is answered, so the follower has noted the session.
 * 2. A sync or a write, which passes through the leader, is sent more than a ping's interval later.
 *    Its reply reaches the follower behind a ping, so the follower has answered that ping.
 * 3. A write is sent after that reply, and reaches the leader behind the follower's answer. Only a
 *    write also shows that the session had not expired, and that the leader had a quorum. A later
 *    leader starts every timeout afresh.
 *
 * Assumption: the leader pings the server at least every `PING_FRACTION` of the timeout.
 */
import { type Instant, plus } from '../support/clock';
import type { Request } from '../zookeeper/protocol';

/**
 * The leader pings every half `tickTime`, and no session's timeout is under two `tickTime`s. So
 * pings are at most a quarter of the timeout apart, and the extra 0.03 allows for a late ping.
 */
const PING_FRACTION = 0.28;
/**
 * The fraction of the timeout that a deadline may use. The remainder allows for clock drift, and
 * for the abort to be delivered.
 */
const SAFE_FRACTION = 0.96;
/**
 * A deadline is at most this fraction of the timeout after the last write, however much is proven.
 * So aborted work usually gets a third of the timeout to return.
 */
const MAX_LEAD_FRACTION = 2 / 3;
/** Requests that are sent within this fraction of the timeout count as one sign of life. */
const GRAIN_FRACTION = 0.01;

interface Sign {
  readonly sentAt: Instant;
  readonly answeredAtMs: number;
  /** By this time the follower had reported this sign of life to the leader. */
  passedOnAtMs?: number;
}

export class SessionProof {
  /** When the last sync or write was sent. `wroteAtMs` is the same for writes alone. */
  syncedAtMs: number;
  wroteAtMs = -Infinity;
  /** When the last request that was answered was sent. */
  askedAt: Instant;
  /** The leader has heard of the session at this moment or later. */
  private heardAt: Instant;
  /** The signs of life since `heardAt`, oldest first. */
  private readonly signs: Sign[] = [];
  private givenMs = -Infinity;

  constructor(
    readonly timeoutMs: number,
    dialledAt: Instant,
  ) {
    this.heardAt = this.askedAt = dialledAt;
    this.syncedAtMs = dialledAt.monoMs;
  }

  /**
   * Takes note of a request that has succeeded. Gives a deadline if the request proves a later
   * deadline than the last.
   */
  note(op: Request['op'], sentAt: Instant, nowMs: number): Instant | undefined {
    const { signs, timeoutMs } = this;
    const isWrite = op === 'set' || op === 'create' || op === 'delete' || op === 'multi';
    this.askedAt = sentAt;
    while (signs[0] && nowMs - signs[0].sentAt.monoMs > timeoutMs) signs.shift();
    if (sentAt.monoMs - (signs.at(-1)?.sentAt.monoMs ?? -Infinity) >= timeoutMs * GRAIN_FRACTION) {
      signs.push({ sentAt, answeredAtMs: nowMs });
    }
    if (!isWrite && op !== 'sync') return undefined;

    this.syncedAtMs = sentAt.monoMs;
    for (const sign of signs) {
      if (sentAt.monoMs - sign.answeredAtMs < timeoutMs * PING_FRACTION) break;
      sign.passedOnAtMs ??= nowMs;
    }
    return isWrite ? this.confirm(sentAt) : undefined;
  }

  private confirm(sentAt: Instant): Instant | undefined {
    const { signs, timeoutMs } = this;
    this.wroteAtMs = sentAt.monoMs;
    while ((signs[0]?.passedOnAtMs ?? Infinity) <= sentAt.monoMs) {
      this.heardAt = signs.shift()!.sentAt;
    }
    const proven = plus(this.heardAt, timeoutMs * SAFE_FRACTION);
    const until = earlier(proven, plus(sentAt, timeoutMs * MAX_LEAD_FRACTION));
    if (until.monoMs - this.givenMs < timeoutMs * GRAIN_FRACTION) return undefined;
    this.givenMs = until.monoMs;
    return until;
  }
}

/**
 * Takes the earlier time on each clock separately, since the host may have been suspended between
 * the two instants.
 */
function earlier(a: Instant, b: Instant): Instant {
  return { monoMs: Math.min(a.monoMs, b.monoMs), wallMs: Math.min(a.wallMs, b.wallMs) };
}

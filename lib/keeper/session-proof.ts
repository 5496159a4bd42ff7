/**
 * What the replies on one connection prove about the life of its session. No I/O.
 *
 * Invariant: ZooKeeper's leader, which alone expires sessions, keeps this one past every deadline
 * given here.
 *
 * The leader counts the timeout from when it last heard of the session. It hears of a handshake
 * before that is answered. Of any other request to a follower, a write too, it hears only in the
 * follower's answer to its next ping, which is lost if the follower dies first. The two talk over
 * one ordered stream, so three requests prove that it has heard:
 *
 * 1. Any request is answered, so the follower has noted the session.
 * 2. One that passes through the leader is sent over a ping's interval later. Its reply comes
 *    behind a ping, so the follower has answered that ping.
 * 3. A write is sent after that reply. It reaches the leader behind the follower's answer. Only a
 *    write also shows that the session had not expired, and that the leader had a quorum; a later
 *    leader starts every timeout afresh.
 *
 * Assumption: the leader pings the server at least every `PING_FRACTION` of the timeout.
 */
import { type Instant, plus } from '../support/clock';
import type { Request } from '../zookeeper/protocol';

/** It pings every half tick, and grants no timeout under two ticks. The rest is for a late ping. */
const PING_FRACTION = 0.28;
/** The rest is for drift, and for the abort to be delivered. */
const SAFE_FRACTION = 0.96;
/** However much is proven, aborted work usually gets a third of the timeout to return. */
const MAX_LEAD_FRACTION = 2 / 3;
/** A burst of requests counts as one. */
const GRAIN_FRACTION = 0.01;

interface Sign {
  readonly sentAt: Instant;
  readonly answeredAtMs: number;
  /** By then the follower had passed it on. */
  passedOnAtMs?: number;
}

export class SessionProof {
  /** When the last request that passed through the leader was sent, and the last write. */
  syncedAtMs: number;
  wroteAtMs = -Infinity;
  /** When the last request that was answered was sent. */
  askedAt: Instant;
  /** The leader has heard of the session at this moment or later. */
  private heardAt: Instant;
  /** The signs of life since, oldest first. */
  private readonly signs: Sign[] = [];
  private givenMs = -Infinity;

  constructor(
    readonly timeoutMs: number,
    dialledAt: Instant,
  ) {
    this.heardAt = this.askedAt = dialledAt;
    this.syncedAtMs = dialledAt.monoMs;
  }

  /** Takes note of a request that has succeeded. Gives a deadline if it proves a later one. */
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

/** On each clock by itself, since the host may have been suspended between the two. */
function earlier(a: Instant, b: Instant): Instant {
  return { monoMs: Math.min(a.monoMs, b.monoMs), wallMs: Math.min(a.wallMs, b.wallMs) };
}

/**
 * Bounds the bytes in flight on a connection to what the connection is seen to carry in a small
 * part of a lease. A renewal of the lease waits behind those bytes, on the connection or at the
 * server.
 */
import type { Clock } from '../support/clock';
import type { Request } from './protocol';

const MIN_BYTES = 8 * 1024;
const FIRST_BYTES = 64 * 1024;
const MAX_BYTES = 512 * 1024;
/**
 * A network link may slow down at any moment, and all bytes in flight then have to cross the link
 * before a renewal can. At 0.5 MB/s, this many bytes for each millisecond of the lease take a
 * quarter of the lease.
 */
const MAX_BYTES_PER_LEASE_MS = 128;
/** The fraction of a lease that a request may spend waiting behind other requests. */
const DELAY_FRACTION = 1 / 16;
/** A request's headers, and those of its reply. */
const OVERHEAD_BYTES = 200;

/** A request that has yet to be answered. */
export interface Flight {
  readonly bytes: number;
  /** The bytes in flight when this request was sent, its own bytes included. */
  readonly bytesAhead: number;
  readonly sentAtMs: number;
}

export class Window {
  bytes = FIRST_BYTES;
  /**
   * The expected size of a read's reply. The estimate rises at once after a large reply, and falls
   * slowly after small replies.
   */
  private readBytes = 2048;
  private bytesInFlight = 0;
  private quickestMs = Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly leaseMs: number,
  ) {}

  /** Whether a request may go out at once. */
  get hasRoom(): boolean {
    return this.bytesInFlight < this.bytes;
  }

  /** What the request and its reply are expected to take. */
  bytesOf(request: Request): number {
    let bytes = request.op === 'get' ? this.readBytes : 0;
    for (const each of request.op === 'multi' ? request.writes : [request]) {
      const dataBytes = 'data' in each ? Buffer.byteLength(each.data ?? '') : 0;
      bytes += OVERHEAD_BYTES + each.path.length + dataBytes;
    }
    return bytes;
  }

  enter(bytes: number): Flight {
    this.bytesInFlight += bytes;
    return { bytes, bytesAhead: this.bytesInFlight, sentAtMs: this.clock.monoMs() };
  }

  /**
   * Adjusts the window by how much longer this request took than the quickest request. While that
   * delay is short and the window is over half full, the window doubles in each round trip. When
   * the delay is too long, the window shrinks to the size that the allowed delay can carry.
   */
  answered(flight: Flight): void {
    const allowedMs = this.leaseMs * DELAY_FRACTION;
    const { bytes, sentAtMs } = flight;
    const nowMs = this.clock.monoMs();
    this.quickestMs = Math.min(this.quickestMs, nowMs - sentAtMs);
    const delayMs = nowMs - sentAtMs - this.quickestMs;
    if (delayMs > allowedMs) {
      const fittingBytes = (flight.bytesAhead * allowedMs) / delayMs;
      this.bytes = Math.max(Math.min(this.bytes, fittingBytes), MIN_BYTES);
    } else if (delayMs < allowedMs / 2 && this.bytesInFlight > this.bytes / 2) {
      this.bytes = Math.min(this.bytes + bytes, MAX_BYTES, this.leaseMs * MAX_BYTES_PER_LEASE_MS);
    }
    this.bytesInFlight -= bytes;
  }

  /**
   * The request's connection has ended. The next connection may be slower, so the window goes back
   * to its first size at most.
   */
  lost({ bytes }: Flight): void {
    this.bytesInFlight -= bytes;
    this.bytes = Math.min(this.bytes, FIRST_BYTES);
    this.quickestMs = Infinity;
  }

  noteRead(bytes: number): void {
    this.readBytes = Math.ceil(Math.max(bytes, this.readBytes * 0.9));
  }
}

/**
 * Bounds the bytes that are in flight on a connection to what it is seen to carry in a small part
 * of a lease. A renewal waits behind them, on the connection or at the server.
 */
import type { Clock } from '../support/clock';
import type { Request } from './protocol';

const MIN_BYTES = 8 * 1024;
const FIRST_BYTES = 64 * 1024;
const MAX_BYTES = 512 * 1024;
/**
 * A link may narrow at any moment, and all that is in flight then has to cross it before a renewal
 * can. At 0.5 MB/s, this many bytes for each millisecond of the lease take a quarter of the lease.
 */
const MAX_BYTES_PER_LEASE_MS = 128;
/** The share of a lease that requests may spend in line. */
const DELAY_FRACTION = 1 / 16;
/** A request's headers, and those of its reply. */
const OVERHEAD_BYTES = 200;

/** A request that has yet to be answered. */
export interface Flight {
  readonly bytes: number;
  /** All that was in flight when it was sent, itself included. */
  readonly bytesAhead: number;
  readonly sentAtMs: number;
}

export class Window {
  bytes = FIRST_BYTES;
  /** What a read is expected to bring: it follows large replies at once, and small ones slowly. */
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

  /** The window doubles in a round trip while it is in use and nothing waits, and else shrinks to what the delay allows. */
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

  /** Its connection has ended, and the next may be a slower one. */
  lost({ bytes }: Flight): void {
    this.bytesInFlight -= bytes;
    this.bytes = Math.min(this.bytes, FIRST_BYTES);
    this.quickestMs = Infinity;
  }

  noteRead(bytes: number): void {
    this.readBytes = Math.ceil(Math.max(bytes, this.readBytes * 0.9));
  }
}

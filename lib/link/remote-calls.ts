/**
 * The app's requests to ZooKeeper, made through its keeper. Replies come in order, so a renewal of
 * the lease waits behind whatever is in flight. That is kept to the bytes which the connection is
 * seen to carry in a small part of a lease.
 */
import Denque from 'denque';
import type { ToApp, ToKeeper } from '../keeper/messages';
import type { Clock } from '../support/clock';
import { type Request, ZkError, type Znode } from '../zookeeper/protocol';

const MIN_WINDOW_BYTES = 8 * 1024;
const FIRST_WINDOW_BYTES = 64 * 1024;
const MAX_WINDOW_BYTES = 512 * 1024;
/** A request's headers, and those of its reply. */
const OVERHEAD_BYTES = 200;
/** The share of a lease that requests may spend in line. */
const DELAY_SHARE = 1 / 16;

interface Call {
  readonly request: Request;
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: ZkError) => void;
  bytes: number;
  sentAtMs: number;
}

export class RemoteCalls {
  /** Called when `hasRoom` may have turned true. */
  onRoom: () => void = () => {};
  private readonly waiting = new Denque<Call>();
  private readonly sent = new Map<number, Call>();
  private nextId = 0;
  private connectionId: number | undefined;
  private bytesInFlight = 0;
  private windowBytes = FIRST_WINDOW_BYTES;
  private shrunkAtMs = 0;
  private quickestMs = Infinity;
  /** What a read is expected to bring: it follows large replies at once, and small ones slowly. */
  private readBytes = 2048;

  constructor(
    private readonly post: (message: ToKeeper) => void,
    private readonly clock: Clock,
    private readonly leaseMs: number,
  ) {}

  /** Whether a request would go out at once. */
  get hasRoom(): boolean {
    return this.bytesInFlight < this.windowBytes;
  }

  get inFlight(): number {
    return this.sent.size;
  }

  readonly send = (request: Request): Promise<unknown> =>
    new Promise((resolve, reject) => {
      if (this.connectionId === undefined) return reject(new ZkError('disconnected', request.path));
      this.waiting.push({ request, resolve, reject, bytes: 0, sentAtMs: 0 });
      this.sendWaiting();
    });

  receive({ id, result, error }: ToApp & { type: 'reply' }): void {
    const call = this.sent.get(id);
    if (!call) return;
    this.sent.delete(id);
    this.adapt(call);
    this.bytesInFlight -= call.bytes;
    if (error) call.reject(new ZkError(error, call.request.path));
    else call.resolve(result);
    if (call.request.op === 'get' && !error) {
      this.readBytes = Math.max((result as Znode).data.length, this.readBytes * 0.9);
    }
    this.sendWaiting();
    if (this.hasRoom) this.onRoom();
  }

  /** The keeper's current connection, or undefined when there is none. */
  setConnection(connectionId: number | undefined): void {
    this.connectionId = connectionId;
    for (const { request, reject } of [...this.sent.values(), ...this.waiting.toArray()]) {
      reject(new ZkError('disconnected', request.path));
    }
    this.sent.clear();
    this.waiting.clear();
    this.bytesInFlight = 0;
    this.windowBytes = Math.min(this.windowBytes, FIRST_WINDOW_BYTES);
    this.quickestMs = Infinity;
    this.onRoom();
  }

  private sendWaiting(): void {
    while (this.hasRoom && this.waiting.length > 0) {
      const call = this.waiting.shift()!;
      const { request } = call;
      const dataBytes = 'data' in request ? Buffer.byteLength(request.data ?? '') : 0;
      call.bytes = OVERHEAD_BYTES + (request.op === 'get' ? Math.ceil(this.readBytes) : dataBytes);
      call.sentAtMs = this.clock.monoMs();
      this.bytesInFlight += call.bytes;
      this.sent.set(this.nextId, call);
      this.post({ type: 'call', id: this.nextId++, connectionId: this.connectionId!, request });
    }
  }

  /** The window doubles in a round trip while it is in use and nothing waits, and halves if not. */
  private adapt({ bytes, sentAtMs }: Call): void {
    const nowMs = this.clock.monoMs();
    this.quickestMs = Math.min(this.quickestMs, nowMs - sentAtMs);
    const delayMs = nowMs - sentAtMs - this.quickestMs;
    const allowedMs = this.leaseMs * DELAY_SHARE;
    if (delayMs > allowedMs && sentAtMs > this.shrunkAtMs) {
      this.windowBytes = Math.max(this.windowBytes / 2, MIN_WINDOW_BYTES);
      this.shrunkAtMs = nowMs;
    } else if (delayMs < allowedMs / 2 && this.bytesInFlight > this.windowBytes / 2) {
      this.windowBytes = Math.min(this.windowBytes + bytes, MAX_WINDOW_BYTES);
    }
  }
}

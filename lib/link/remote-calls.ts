/**
 * The app's requests through its keeper. Only a few are let into flight at a time, since a renewal
 * of the lease waits behind them.
 */
import Denque from 'denque';
import type { ToApp, ToKeeper } from '../keeper/messages';
import { type Request, ZkError, type Znode } from '../zookeeper/protocol';
import type { Flight, Window } from '../zookeeper/window';

interface Call {
  readonly request: Request;
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: ZkError) => void;
}

export class RemoteCalls {
  private readonly waiting = new Denque<Call>();
  private readonly sent = new Map<number, Call & { readonly flight: Flight }>();
  private nextId = 0;
  private connectionId: number | undefined;

  constructor(
    private readonly post: (message: ToKeeper) => void,
    private readonly window: Window,
  ) {}

  readonly send = (request: Request): Promise<unknown> =>
    new Promise((resolve, reject) => {
      if (this.connectionId === undefined) return reject(new ZkError('disconnected', request.path));
      this.waiting.push({ request, resolve, reject });
      this.sendWaiting();
    });

  receive({ id, result, error }: ToApp & { type: 'reply' }): void {
    const call = this.sent.get(id);
    if (!call) return;
    this.sent.delete(id);
    this.window.answered(call.flight);
    if (error) call.reject(new ZkError(error, call.request.path));
    else call.resolve(result);
    if (call.request.op === 'get' && !error) this.window.noteRead((result as Znode).stat.dataBytes);
    this.sendWaiting();
  }

  /** The keeper's current connection, or undefined when there is none. */
  setConnection(connectionId: number | undefined): void {
    this.connectionId = connectionId;
    for (const { flight } of this.sent.values()) this.window.lost(flight);
    for (const { request, reject } of [...this.sent.values(), ...this.waiting.toArray()]) {
      reject(new ZkError('disconnected', request.path));
    }
    this.sent.clear();
    this.waiting.clear();
  }

  private sendWaiting(): void {
    const { window } = this;
    while (window.hasRoom && this.waiting.length > 0) {
      const call = this.waiting.shift()!;
      const { request } = call;
      this.sent.set(this.nextId, { ...call, flight: window.enter(window.bytesOf(request)) });
      this.post({ type: 'call', id: this.nextId++, connectionId: this.connectionId!, request });
    }
  }
}

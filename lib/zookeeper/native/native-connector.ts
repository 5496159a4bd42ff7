import { setImmediate as nextTurn } from 'node:timers/promises';
import { messageOf } from '../../support/errors';
import type {
  Connection,
  ConnectionEvents,
  Connector,
  ConnectParameters,
  Ending,
  Request,
  Stat,
} from '../protocol';
import type { Resolver } from '../resolver';
import { CREATE_FLAGS, createdCountOf, endingOf, errorOf } from '../server-codes';
import type { Binding, Done, NativeCalls, NativeStat } from './binding';

const SOCKET_CLOSED = 999;
const BAD_ARGUMENTS = -8;
const ALREADY_CLOSED = -9;

/** The native client has no TLS or SASL, and cannot create a closed node. */
export function nativeConnector(binding: Binding, resolver: Resolver): Connector {
  return (parameters, events) => {
    const connection = new NativeConnection(parameters, events);
    resolver
      .resolve(parameters.server.host)
      // Wait a turn, since the descriptor of a connection that broke in this turn is still polled.
      // A new socket would get the same descriptor, and polling a descriptor twice aborts the
      // process.
      .then((address) => nextTurn(address))
      .then((address) => connection.start(binding, address))
      .catch((error: unknown) => connection.end('broken', messageOf(error)));
    return connection;
  };
}

class NativeConnection implements Connection {
  private native: NativeCalls | undefined;
  private address = '';

  constructor(
    private readonly parameters: ConnectParameters,
    private events: ConnectionEvents | undefined,
  ) {}

  start(Client: Binding, address: string): void {
    if (!this.events) return;
    const { server, sessionTimeoutMs, resume } = this.parameters;
    const client = new Client();
    const { native } = client;
    for (const event of ['created', 'deleted', 'changed', 'child']) {
      client.on(event, (_: unknown, path: string) =>
        this.events?.changed(path, event === 'deleted'),
      );
    }
    client.on('connecting', () => this.end('broken', 'the server closed the connection'));
    client.on('close', (_: unknown, code: number) => this.fail(code));
    const started = native.init({
      connect: `${address}:${server.port}`,
      timeout: sessionTimeoutMs,
      debug_level: 0,
      host_order_deterministic: true,
      // At the default of 10, a large reply that arrives in pieces closes the session.
      response_counter_limit: 2 ** 31 - 1,
      ...(resume && { client_id: resume.id, client_password: resume.password }),
    });
    if (started instanceof Error) throw started;
    this.native = native;
    this.address = address;
    // A refused connection raises no event, but it does fail a waiting call.
    const code = native.a_sync('/', (result) => {
      if (result !== 0) return this.fail(result);
      const { client_id: id, client_password: password, timeout: timeoutMs } = native;
      this.events?.opened({ id, password, timeoutMs });
    });
    if (code !== 0) this.fail(code);
  }

  end(cause: Ending, detail: string): void {
    const { events } = this;
    this.drop();
    events?.ended(cause, detail);
  }

  readonly send = (request: Request): Promise<unknown> =>
    new Promise((resolve, reject) => {
      const fail = (code: number): void => reject(errorOf(code, request.path));
      if (!this.events || !this.native) return fail(ALREADY_CLOSED);
      const code = call(this.native, request, (convert) => (result, _, ...values) => {
        if (result === 0) resolve(convert(...values));
        else fail(result);
      });
      if (code !== 0) fail(code);
      if (this.native?.state === SOCKET_CLOSED) this.abandon(this.native);
    });

  drop(): void {
    void this.release((native) => {
      // close() on a live socket ends the session, and blocks if the link is silent. Naming another
      // address (ports are not compared) makes the C client hang up. The client is closed before it
      // can dial that address.
      const elsewhere = this.address === '127.0.0.1' ? '127.0.0.2:1' : '127.0.0.1:1';
      const code = native.set_servers(elsewhere);
      // The throw kills the keeper. That leaves the session alive too, and the app starts another
      // keeper.
      if (code !== 0 && code !== ALREADY_CLOSED) throw new Error('Cannot hang up on ZooKeeper.');
    });
  }

  /**
   * Always gives false, since the close may not have happened. The C client takes any input as the
   * answer to its close, even a watch's event or another reply, and hangs up. The server then drops
   * the requests that it has not begun, which may include the close.
   */
  async close(): Promise<boolean> {
    await this.release();
    return false;
  }

  /**
   * After a send that failed, the C client closes its socket and tells nobody. The event loop would
   * go on to poll that socket and abort the process, so this cannot wait for the next turn.
   */
  private abandon(native: NativeCalls): void {
    this.native = undefined;
    this.end('broken', 'the connection broke');
    native.close();
  }

  private fail(code: number): void {
    this.end(...endingOf(code === 0 ? undefined : code));
  }

  private async release(prepare?: (native: NativeCalls) => void): Promise<void> {
    const { native } = this;
    this.events = undefined;
    this.native = undefined;
    if (!native) return;
    // Inside one of the client's own callbacks, close() would not reach the server.
    await nextTurn();
    prepare?.(native);
    native.close();
  }
}

type Reply = <T extends unknown[]>(convert: (...values: T) => unknown) => Done<T>;

function call(native: NativeCalls, request: Request, reply: Reply): number {
  const { path } = request;
  switch (request.op) {
    case 'get':
      return native.a_get(path, request.watch, reply(toZnode));
    case 'stat':
      return native.a_exists(path, request.watch, reply(toStat));
    case 'children':
      return native.a_get_children(path, request.watch, reply(same<string[]>));
    case 'create':
      if (request.isClosed || 'withStat' in request) return BAD_ARGUMENTS;
      return native.a_create(
        path,
        request.data ?? '',
        CREATE_FLAGS[request.mode],
        reply(same<string>),
      );
    case 'set':
      return native.a_set(path, request.data, request.version, reply(toStat));
    case 'delete':
      return native.a_delete_(path, request.version, reply(nothing));
    case 'sync':
      return native.a_sync(path, reply(nothing));
    case 'close-acl':
    case 'is-open':
    case 'get-many':
    case 'multi':
      return BAD_ARGUMENTS;
  }
}

function toStat(stat: NativeStat): Stat {
  return {
    czxid: stat.czxid,
    mzxid: stat.mzxid,
    mtimeMs: stat.mtime.getTime(),
    version: stat.version,
    aclVersion: stat.aversion,
    dataBytes: stat.dataLength,
    childCount: stat.numChildren,
    createdCount: createdCountOf(stat.cversion, stat.numChildren),
  };
}

function toZnode(stat: NativeStat, data: Buffer | null): unknown {
  return { data: data?.toString() ?? '', stat: toStat(stat) };
}

function same<T>(value: T): T {
  return value;
}

function nothing(): void {}

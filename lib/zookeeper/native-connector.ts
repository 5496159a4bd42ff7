import { setImmediate as nextTurn } from 'node:timers/promises';
import { messageOf } from '../support/errors';
import { type Binding, type Done, loadBinding, type NativeCalls, type NativeStat } from './binding';
import {
  ANY_VERSION,
  type Connection,
  type ConnectionEvents,
  type Connector,
  type ConnectParameters,
  type CreateMode,
  type Request,
  type Stat,
  ZkError,
  type ZkErrorCode,
} from './protocol';
import { Resolver } from './resolver';

/** Any other code leaves the outcome unknown and the connection in doubt. */
const ERROR_CODES: Partial<Record<number, ZkErrorCode>> = {
  [-8]: 'refused', // bad arguments
  [-101]: 'no-node',
  [-102]: 'no-auth',
  [-103]: 'bad-version',
  [-108]: 'refused', // a child of an ephemeral node
  [-110]: 'exists',
  [-111]: 'not-empty',
  [-114]: 'refused', // invalid ACL
  [-125]: 'refused', // quota
};
const SOCKET_CLOSED = 999;
const ALREADY_CLOSED = -9;
const SESSION_EXPIRED = -112;
const CREATE_FLAGS: Record<CreateMode, number> = {
  persistent: 0,
  ephemeral: 1,
  'ephemeral-sequential': 3,
};
const CREATOR_ONLY = [{ perm: 31, scheme: 'auth', auth: '' }];

/** Loads the binding, which can block or crash its process: for the keeper and the command line. */
export function nativeConnector(): Connector {
  const binding = loadBinding();
  const resolver = new Resolver();
  return (parameters, events) => {
    const connection = new NativeConnection(parameters, events);
    resolver
      .resolve(parameters.server.host)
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
    const { server, sessionTimeoutMs, resume, auth } = this.parameters;
    const client = new Client();
    const { native } = client;
    for (const event of ['created', 'deleted', 'changed', 'child']) {
      client.on(event, (_: unknown, path: string) => this.events?.changed(path));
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
    // Before the handshake, since on an idle connection it would wait for the next ping.
    if (auth !== undefined && native.add_auth('digest', auth, () => {}) !== 0) return this.fail(0);
    // A refused connection raises no event, but it does fail a waiting call.
    const code = native.a_sync('/', (result) => {
      if (result !== 0) return this.fail(result);
      const { client_id: id, client_password: password, timeout: timeoutMs } = native;
      this.events?.opened({ id, password, timeoutMs });
    });
    if (code !== 0) this.fail(code);
  }

  end(cause: 'expired' | 'broken', detail: string): void {
    const { events } = this;
    this.drop();
    events?.ended(cause, detail);
  }

  readonly send = (request: Request): Promise<unknown> =>
    new Promise((resolve, reject) => {
      const fail = (code: number): void =>
        reject(new ZkError(ERROR_CODES[code] ?? 'disconnected', request.path));
      if (!this.events || !this.native) return fail(0);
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
      // address (ports are not compared) makes the C client hang up; it never gets to dial that one.
      const elsewhere = this.address === '127.0.0.1' ? '127.0.0.2:1' : '127.0.0.1:1';
      const code = native.set_servers(elsewhere);
      // Dying leaves the session alive too, and the app starts another keeper.
      if (code !== 0 && code !== ALREADY_CLOSED) throw new Error('Cannot hang up on ZooKeeper.');
    });
  }

  close(): Promise<void> {
    return this.release();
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
    if (code === SESSION_EXPIRED) this.end('expired', 'the session has expired');
    else this.end('broken', 'no connection');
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
      return native.a_create(path, '', CREATE_FLAGS[request.mode], reply(same<string>));
    case 'set':
      return native.a_set(path, request.data, request.version, reply(toStat));
    case 'delete':
      return native.a_delete_(path, request.version, reply(nothing));
    case 'sync':
      return native.a_sync(path, reply(nothing));
    case 'seal':
      return native.a_set_acl(path, ANY_VERSION, CREATOR_ONLY, reply(nothing));
  }
}

function toStat({ czxid, mzxid, mtime, version, aversion }: NativeStat): Stat {
  return { czxid, mzxid, mtimeMs: mtime.getTime(), version, aclVersion: aversion };
}

function toZnode(stat: NativeStat, data: Buffer | null): unknown {
  return { data: data?.toString() ?? '', stat: toStat(stat) };
}

function same<T>(value: T): T {
  return value;
}

function nothing(): void {}

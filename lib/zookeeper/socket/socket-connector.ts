/** A transport for the library's few requests, over `node:net` or `node:tls`. */
import type { Socket } from 'node:net';
import Denque from 'denque';
import { type Cancel, systemClock as clock, within } from '../../support/clock';
import { messageOf } from '../../support/errors';
import {
  type Connection,
  type ConnectionEvents,
  type Connector,
  type ConnectParameters,
  hasCredentials,
  Refusal,
  type Request,
  type SessionTicket,
  ZkError,
} from '../protocol';
import type { Resolver } from '../resolver';
import { endingOf, errorOf, isAuthFailure } from '../server-codes';
import { dial, refusalOf } from './dial';
import { answerChallenge } from './digest-md5';
import { FrameSplitter } from './frames';
import { type Field, frameOf, ProtocolError, Reader } from './jute';
import {
  digestExchange,
  END_SESSION,
  type Exchange,
  exchangeOf,
  PING,
  saslExchange,
} from './requests';

const XID = { watch: -1, ping: -2, auth: -4 };
const NODE_DELETED = 2;
const MAX_XID = 2 ** 31 - 1;
const CLOSE_WAIT_MS = 1000;

const NO_DIGEST =
  'it has no provider for "auth" (ZK_AUTH): digest is switched off there. Set zookeeper.DigestAuthenticationProvider.enabled=true on it, or use "sasl" or a client certificate';
const OTHER_SCHEME =
  'it has taken the credentials, but enforces another scheme; see its enforce.auth.schemes. For x509, give "tls" a client certificate. For sasl, set "sasl" (ZK_SASL), and for digest, "auth" (ZK_AUTH)';

/** A `catch` handler that names the cause of a failure to authenticate. */
function refusedAs(cause: string): (error: ZkError) => never {
  return (error) => {
    throw isAuthFailure(error.serverCode) ? new Refusal(cause) : error;
  };
}

interface Call {
  readonly xid: number;
  readonly path: string;
  read(reply: Reader): unknown;
  resolve(result: unknown): void;
  reject(error: ZkError): void;
}

// Taken now, so that a test's fake timers do not hold up the requests.
const nextTick = process.nextTick.bind(process);

/** In the app, a connection must not keep the process alive. */
export function socketConnector(resolver: Resolver, { isUnref = false } = {}): Connector {
  return (parameters, events) => new SocketConnection(resolver, isUnref, parameters, events);
}

class SocketConnection implements Connection {
  private socket: Socket | undefined;
  /** The calls that await a reply, oldest first. Replies usually come in this order. */
  private readonly calls = new Denque<Call>();
  private lastXid = 0;
  /** Set until the server has answered the handshake. */
  private onGreeting: ((reply: Reader) => void) | undefined;
  private isOpen = false;
  private hasHeard = true;
  private cancelPing: Cancel | undefined;

  constructor(
    resolver: Resolver,
    private readonly isUnref: boolean,
    private readonly parameters: ConnectParameters,
    private events: ConnectionEvents | undefined,
  ) {
    this.open(resolver).catch((error: unknown) => this.fail(error));
  }

  readonly send = (request: Request): Promise<unknown> =>
    this.call(exchangeOf(request), request.path);

  drop(): void {
    this.events = undefined;
    this.cancelPing?.();
    this.socket?.destroy();
    this.socket = undefined;
    for (const call of this.calls.toArray()) call.reject(new ZkError('disconnected', call.path));
    this.calls.clear();
  }

  async close(): Promise<boolean> {
    this.events = undefined;
    const reply =
      this.isOpen &&
      this.call(END_SESSION).then(
        () => true,
        () => false,
      );
    const isEnded = reply && (await within(clock, CLOSE_WAIT_MS, reply));
    this.drop();
    return isEnded === true;
  }

  private async open(resolver: Resolver): Promise<void> {
    const { server, tls, auth, sasl } = this.parameters;
    const socket = await dial(server, await resolver.resolve(server.host), tls);
    this.listen(this.isUnref ? socket.unref() : socket);
    if (!this.events) return this.drop();
    const ticket = await this.greet();
    if (ticket.timeoutMs <= 0) return this.end('expired', 'the session has expired');
    if (sasl !== undefined) await this.authenticate(sasl);
    if (auth !== undefined) {
      await this.call(digestExchange(auth), '/', XID.auth).catch(refusedAs(NO_DIGEST));
    }
    await this.send({ op: 'sync', path: '/' }).catch(
      hasCredentials(this.parameters) ? refusedAs(OTHER_SCHEME) : undefined,
    );
    if (!this.events) return;
    this.isOpen = true;
    this.ping(ticket.timeoutMs / 3);
    this.events.opened(ticket);
  }

  private listen(socket: Socket): void {
    this.socket = socket;
    const frames = new FrameSplitter((frame) => this.receive(new Reader(frame)));
    const progress = (): void => this.events?.progressed?.();
    socket.on('connect', progress).on('secureConnect', progress);
    socket.on('error', (error) => this.fail(refusalOf(error, socket) ?? error));
    socket.on('close', () => this.end('broken', 'the server closed the connection'));
    socket.on('data', (chunk: Buffer) => {
      this.hasHeard = true;
      progress();
      try {
        frames.push(chunk);
      } catch (error) {
        if (!(error instanceof ProtocolError)) throw error;
        this.end('broken', `its answer is not ZooKeeper's: ${error.message}`);
      }
    });
  }

  private greet(): Promise<SessionTicket> {
    const { resume, sessionTimeoutMs, seenZxid = 0 } = this.parameters;
    const password = resume ? Buffer.from(resume.password, 'hex') : Buffer.alloc(16);
    const [version, isReadOnlyEnough] = [0, false];
    const id = BigInt(`0x${resume?.id ?? 0}`);
    this.write([version, BigInt(seenZxid), sessionTimeoutMs, id, password, isReadOnlyEnough]);
    return new Promise((resolve) => {
      this.onGreeting = (reply) => {
        const [, timeoutMs, granted, secret] = [
          reply.int(),
          reply.int(),
          reply.bigint(),
          reply.bytes(),
        ];
        // The id and the password are spelt as the native client spells them, since the next keeper
        // may resume this session with that client.
        resolve({
          id: granted.toString(16),
          password: secret.toString('hex').toUpperCase(),
          timeoutMs,
        });
      };
    });
  }

  private async authenticate(credentials: string): Promise<void> {
    const step = (token: string): Promise<string> =>
      this.call(saslExchange(token)).catch((error: ZkError) => {
        if (!isAuthFailure(error.serverCode)) throw error;
        return '';
      });
    const answer = answerChallenge(await step(''), credentials);
    if (!answer) {
      throw new Refusal(
        'it offers no SASL DIGEST-MD5: it has no SASL, runs in fips-mode, or wants Kerberos, which is not supported. Give it a DigestLoginModule, and if it has one, set fips-mode=false. Or unset "sasl" (ZK_SASL)',
      );
    }
    const proof = await step(answer.response);
    if (proof === answer.proof) return;
    throw new Refusal(
      proof === ''
        ? 'it refused the SASL user or password. Correct "sasl" (ZK_SASL)'
        : 'it does not know the SASL password, so it may be an impostor. Check "connect"',
    );
  }

  private call<T>([fields, read]: Exchange<T>, path = '/', reservedXid?: number): Promise<T> {
    return new Promise((resolve, reject) => {
      if (!this.socket) return reject(new ZkError('disconnected', path));
      const xid = reservedXid ?? (this.lastXid = (this.lastXid % MAX_XID) + 1);
      this.calls.push({ xid, path, read, resolve, reject });
      this.write([xid as Field].concat(fields));
    });
  }

  /** The requests of one turn go out together. */
  private write(fields: Field[]): void {
    const { socket } = this;
    if (socket?.writableCorked === 0) {
      socket.cork();
      nextTick(() => socket.uncork());
    }
    socket?.write(frameOf(fields));
  }

  private receive(reply: Reader): void {
    const { onGreeting } = this;
    this.onGreeting = undefined;
    if (onGreeting) return onGreeting(reply);
    const [xid, , code] = [reply.int(), reply.long(), reply.int()];
    if (xid === XID.ping || !this.socket) return;
    if (xid === XID.watch) {
      const [event, , path] = [reply.int(), reply.int(), reply.text()];
      return this.events?.changed(path, event === NODE_DELETED);
    }
    const { calls } = this;
    const index =
      calls.peekFront()?.xid === xid ? 0 : calls.toArray().findIndex((each) => each.xid === xid);
    const call = index < 0 ? undefined : calls.peekAt(index);
    if (!call) throw new ProtocolError('a reply to no request');
    try {
      if (code === 0) call.resolve(call.read(reply));
      else call.reject(errorOf(code, call.path));
    } catch (error) {
      if (!(error instanceof ZkError)) throw error;
      call.reject(error);
    }
    if (index === 0) calls.shift();
    else calls.removeOne(index);
  }

  private ping(intervalMs: number): void {
    this.cancelPing = clock.after(intervalMs, () => {
      if (!this.hasHeard) return this.end('broken', `no answer for ${Math.round(intervalMs)} ms`);
      this.hasHeard = false;
      this.write([XID.ping, ...PING]);
      this.ping(intervalMs);
    });
  }

  private fail(error: unknown): void {
    if (error instanceof ZkError) this.end(...endingOf(error.serverCode));
    else this.end(error instanceof Refusal ? 'refused' : 'broken', messageOf(error));
  }

  private readonly end: ConnectionEvents['ended'] = (cause, detail) => {
    const { events } = this;
    this.drop();
    events?.ended(cause, detail);
  };
}

import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { frameOf } from '#lib/zookeeper/socket/jute';
import { freePort } from '../../scripts/zookeeper';

export const OP = { create: 1, delete: 2, setData: 5, ping: 11, multi: 14, getMany: 22 };
const PACKET_BYTES = 16_384;

/** A TCP relay to a server on loopback, which can go silent, break, and lose replies. */
export class Link {
  port = 0;
  /** The ZooKeeper requests that went through, without pings: `{ op, text, bytes }`. Set to record them. */
  requests;
  /** All that the server has sent. */
  bytesRead = 0;
  /** Set to lose the reply to the next request that it accepts, and the connection with it. */
  loseReplyTo;
  /** Set to have a write fail: gives the code to answer it with, in place of its effect. */
  failWith;
  /** Set to answer a request in place of the server: gives the error's code. */
  answerWith;
  /** Added to each round trip. */
  delayMs = 0;
  /** In each direction, for all its connections together. */
  bytesPerSecond = Infinity;
  /** How many connections it lets through at once. */
  maxConnections = Infinity;
  private isSilent = false;
  private readonly freeAtMs = { up: 0, down: 0 };
  private onRequest;
  private readonly sockets = new Set<any>();
  private readonly server = createServer({ noDelay: true }, (client) => this.relay(client));

  constructor(private readonly targetPort: number) {}

  get connect() {
    return `127.0.0.1:${this.port}`;
  }

  get connections() {
    return this.sockets.size / 2;
  }

  async open() {
    this.port = await freePort();
    await once(this.server.listen(this.port, '127.0.0.1'), 'listening');
    return this;
  }

  /** Nothing passes and nothing is closed. What was sent arrives after `heal`, as with TCP. */
  silence() {
    this.isSilent = true;
    for (const socket of this.sockets) socket.pause();
  }

  /** Resolves once it has gone silent, with that request held back. */
  silenceAtNextRequest() {
    return new Promise((resolve) => (this.onRequest = resolve));
  }

  heal() {
    this.isSilent = false;
    for (const socket of this.sockets) socket.resume();
  }

  reset() {
    for (const socket of this.sockets) socket.destroy();
  }

  close() {
    this.server.close();
    this.reset();
  }

  /** One direction of the link. */
  private shaped(direction: 'up' | 'down', deliver) {
    let last: Promise<void> | undefined;
    return (chunk: Buffer) => {
      if (!last && this.delayMs === 0 && this.bytesPerSecond === Infinity) return deliver(chunk);
      for (let at = 0; at < chunk.length; at += PACKET_BYTES) {
        const packet = chunk.subarray(at, at + PACKET_BYTES);
        const fromMs = Math.max(this.freeAtMs[direction], performance.now());
        const freeAtMs = fromMs + (1000 * packet.length) / this.bytesPerSecond;
        this.freeAtMs[direction] = freeAtMs;
        const arrival = sleep(Math.max(freeAtMs + this.delayMs / 2 - performance.now(), 0));
        last = Promise.all([last, arrival]).then(() => deliver(packet));
      }
    };
  }

  private relay(client) {
    if (this.connections >= this.maxConnections) return void client.destroy();
    const server = connect({ port: this.targetPort, host: '127.0.0.1', noDelay: true });
    let isDoomed = false;
    let unread = Buffer.alloc(0);
    let frames = 0;
    const failures = new Map();
    let isOpaque;
    const toServer = this.shaped('up', (chunk) => {
      // ZooKeeper's handshake opens with a small length. TLS and Redis pass unread.
      isOpaque ??= chunk[0] !== 0;
      if (isOpaque) return void server.write(chunk);
      unread = Buffer.concat([unread, chunk]);
      server.cork();
      process.nextTick(() => server.uncork());
      while (unread.length >= 4 && unread.length >= 4 + unread.readUInt32BE()) {
        const frame = unread.subarray(4, 4 + unread.readUInt32BE());
        const answer =
          frames > 0 && frame.length >= 8 && this.answerWith?.({ op: frame.readInt32BE(4) });
        if (answer) client.write(frameOf([frame.readInt32BE(), 0n, answer]));
        else server.write(unread.subarray(0, 4 + frame.length));
        unread = unread.subarray(4 + frame.length);
        // The first frame is the handshake.
        if (frames++ === 0 || frame.length < 8 || frame.readInt32BE(4) === OP.ping) continue;
        const request = {
          op: frame.readInt32BE(4),
          text: frame.toString('utf8', 8),
          bytes: 4 + frame.length,
        };
        this.requests?.push(request);
        const code = this.failWith?.(request);
        if (code) {
          failures.set(frame.readInt32BE(), code);
          // Still corked. No znode has this version, so the server refuses the write.
          frame.writeInt32BE(2 ** 31 - 1, frame.length - 4);
        }
        if (!this.loseReplyTo?.(request)) continue;
        this.loseReplyTo = undefined;
        isDoomed = true;
      }
    });
    client.on('data', (chunk) => {
      const { onRequest } = this;
      if (!onRequest) return toServer(chunk);
      this.onRequest = undefined;
      this.silence();
      client.unshift(chunk);
      onRequest();
    });
    const toClient = this.shaped('down', (chunk) => {
      for (const [xid, code] of failures) {
        // An error's frame has only a length of 16, the xid, a zxid and the code.
        const at = chunk.indexOf(frameOf([xid, 0n, 0]).subarray(0, 8));
        if (at >= 0 && failures.delete(xid)) chunk.writeInt32BE(code, at + 16);
      }
      this.bytesRead += chunk.length;
      if (isDoomed) client.destroy();
      else client.write(chunk);
    });
    server.on('data', toClient);
    for (const [socket, other] of [
      [client, server],
      [server, client],
    ]) {
      this.sockets.add(socket);
      if (this.isSilent) socket.pause();
      socket.on('error', () => {});
      socket.on('close', () => {
        this.sockets.delete(socket);
        // While the link is silent, the other side must not learn of it.
        if (this.isSilent) other.once('resume', () => other.destroySoon());
        else other.destroySoon();
      });
    }
  }
}

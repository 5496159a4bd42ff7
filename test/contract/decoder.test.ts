/** The socket client's decoder, on any bytes. `FUZZ_RUNS=3000000` makes a long run of it. */
import { once } from 'node:events';
import { createServer } from 'node:net';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { ZkError } from '#lib/zookeeper/protocol';
import { Resolver } from '#lib/zookeeper/resolver';
import { FrameSplitter } from '#lib/zookeeper/socket/frames';
import { frameOf, ProtocolError, Reader } from '#lib/zookeeper/socket/jute';
import { exchangeOf } from '#lib/zookeeper/socket/requests';
import { socketConnector } from '#lib/zookeeper/socket/socket-connector';

const options = { seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 1000) };
const cuts = fc.array(fc.nat(40), { minLength: 1 });

function feed(stream: Buffer, sizes: number[], onFrame) {
  const splitter = new FrameSplitter(onFrame);
  for (let at = 0, turn = 0; at < stream.length; turn++) {
    splitter.push(stream.subarray(at, (at += 1 + sizes[turn % sizes.length])));
  }
}

test('any split of a valid stream gives its fields', { timeout: 0 }, () => {
  const message = fc.tuple(
    fc.integer(),
    fc.maxSafeNat(),
    fc.array(fc.string({ unit: 'grapheme', maxLength: 5 }), { maxLength: 5 }),
  );
  fc.assert(
    fc.property(fc.array(message), cuts, (messages, sizes) => {
      const frames = messages.map(([int, long, texts]) =>
        frameOf([int, BigInt(long), texts.length, ...texts]),
      );
      const read = [];
      feed(Buffer.concat(frames), sizes, (frame) => {
        const reader = new Reader(frame);
        read.push([reader.int(), reader.long(), reader.list(() => reader.text())]);
      });
      expect(read).toEqual(messages);
    }),
    options,
  );
});

test('garbage gives a result or a protocol error, never another', { timeout: 0 }, () => {
  const edges = fc.constantFrom(0, 1, 2, -1, -2, 2 ** 31 - 1, -(2 ** 31));
  const field = fc.oneof(edges, fc.integer(), fc.boolean(), fc.string());
  const piece = fc.oneof(fc.array(field, { maxLength: 30 }).map(frameOf), fc.uint8Array());
  const op = fc.constantFrom(
    'create',
    'stat',
    'get',
    'set',
    'is-open',
    'children',
    'get-many',
    'multi',
  );
  const writes = [
    { op: 'set', path: '/', data: '', version: 0 },
    { op: 'create', path: '/', mode: 'persistent' },
  ];
  fc.assert(
    fc.property(fc.array(piece), cuts, op, (pieces, sizes, name) => {
      const [, read] = exchangeOf({ op: name, path: '/', paths: ['/', '/'], writes } as any);
      try {
        feed(Buffer.concat(pieces), sizes, (frame) => read(new Reader(frame)));
      } catch (error) {
        // A batch carries its own errors.
        if (name !== 'multi' || !(error instanceof ZkError))
          expect(error).toBeInstanceOf(ProtocolError);
      }
    }),
    options,
  );
});

const greeting = frameOf([0, 4000, 1n, Buffer.alloc(16)]);
const lengthOf = (length) => frameOf([length]).subarray(4);

test.for([
  ['a web server', Buffer.from('HTTP/1.1 400 Bad Request'), 'a frame of 1213486160 bytes'],
  ['a long greeting', lengthOf(2000), 'a frame of 2000 bytes'],
  ['a negative length', Buffer.concat([greeting, lengthOf(-5)]), 'a frame of -5 bytes'],
  ['an absurd length', Buffer.concat([greeting, lengthOf(2 ** 30)]), 'a frame of 1073741824'],
  ['a stray reply', Buffer.concat([greeting, frameOf([77, 0n, 0])]), 'a reply to no request'],
  ['a short reply', Buffer.concat([greeting, frameOf([1])]), 'longer than its frame'],
] as const)('%s ends the connection, with no wait for more', async ([, answer, cause]) => {
  const server = createServer(
    (socket) =>
      void socket
        .on('error', () => {})
        .resume()
        .write(answer),
  );
  onTestFinished(() => void server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = { host: '127.0.0.1', port: (server.address() as any).port };
  const detail = await new Promise((resolve) =>
    socketConnector(new Resolver(Math.random))(
      { server: address, sessionTimeoutMs: 4000 },
      { opened: resolve, changed: resolve, ended: (_, text) => resolve(text) },
    ),
  );
  expect(detail).toMatch(cause);
});

/** One suite for both real clients and for their in-memory twin, so that none can drift. */
import { randomUUID } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { describe, expect, inject, onTestFinished, test } from 'vitest';
import { systemClock } from '#lib/support/clock';
import { ZkClient } from '#lib/zookeeper/client';
import { SERVER_MAX_BYTES } from '#lib/zookeeper/limits';
import { MemoryServer } from '#lib/zookeeper/memory/memory-server';
import { findBinding, loadBinding } from '#lib/zookeeper/native/binding';
import { nativeConnector } from '#lib/zookeeper/native/native-connector';
import { requestBytes } from '#lib/zookeeper/request-size';
import { Resolver } from '#lib/zookeeper/resolver';
import { socketConnector } from '#lib/zookeeper/socket/socket-connector';
import { until } from '../../scripts/wait';
import { Link } from '../support/link';
import { HAS_NATIVE } from '../support/native';

const resolver = new Resolver(Math.random);
const plain = { connect: inject('connect') };
const socket = () => socketConnector(resolver);

// Each test file has a process of its own, so here the binding can be loaded in it.
describe.for([
  ...(HAS_NATIVE
    ? [['native', () => nativeConnector(loadBinding(findBinding()), resolver), plain]]
    : []),
  ['socket', socket, plain],
  ['socket over TLS', socket, inject('tls')],
  ['socket over SASL', socket, inject('sasl')],
  ['the in-memory twin', () => new MemoryServer(systemClock).connector, plain],
] as any[])('%s', ([name, makeConnector, { connect, tls, sasl }]) => {
  const connector = makeConnector();

  async function open(parameters = {}) {
    const [host, port] = connect.split(':');
    const seen: any = { changes: [], deletions: [] };
    const connection = connector(
      { server: { host, port: Number(port) }, sessionTimeoutMs: 4000, tls, sasl, ...parameters },
      {
        opened: (ticket) => (seen.ticket = ticket),
        changed: (path, isDeleted) => (
          seen.changes.push(path),
          isDeleted && seen.deletions.push(path)
        ),
        ended: (cause) => (seen.ended = cause),
      },
    );
    onTestFinished(() => connection.close());
    await until(() => seen.ticket ?? seen.ended);
    const client = new ZkClient(connection.send);
    /** The watches that have fired since the last look. */
    const fired = async () => (await client.sync('/'), seen.changes.splice(0));
    return { client, connection, seen, fired };
  }

  async function withNode(parameters?) {
    const opened = await open(parameters);
    const path = `/contract/${randomUUID()}`;
    await opened.client.ensure(path);
    return { ...opened, path };
  }

  const codeOf = (promise) =>
    promise.then(
      () => 'ok',
      ({ code }) => code,
    );

  test('numbers persistent children, and counts them and the bytes of data', async () => {
    const { client, path } = await withNode();
    const create = () => client.create(`${path}/n`, '账', 'persistent-sequential');
    await client.delete(await create(), -1);
    expect(await create()).toBe(`${path}/n0000000001`);
    expect(await client.stat(path)).toMatchObject({ childCount: 1, createdCount: 2 });
    expect((await client.stat(`${path}/n0000000001`)).dataBytes).toBe(3);
  });

  test('tells a deletion from a change', async () => {
    const { client, path, seen, fired } = await withNode();
    await client.get(path, true);
    await client.set(path, 'new', -1);
    expect([await fired(), seen.deletions]).toEqual([[path], []]);
    await client.get(path, true);
    await client.delete(path, -1);
    expect([await fired(), seen.deletions]).toEqual([[path], [path]]);
  });

  test.runIf(name !== 'native')('gives the stat of a node that it makes', async () => {
    const { client, path } = await withNode();
    const made = await client.createWithStat({
      op: 'create',
      path: `${path}/n`,
      mode: 'ephemeral-sequential',
    });
    expect(made).toEqual({ path: `${path}/n0000000000`, stat: await client.stat(made.path) });
  });

  describe.runIf(name !== 'native')('in a batch', () => {
    const creation = (path, mode = 'persistent'): any => ({
      op: 'create',
      path,
      mode,
      data: 'new',
    });

    test('makes all writes, under one zxid', async () => {
      const { client, path, fired } = await withNode();
      await client.ensure(`${path}/old`);
      await client.get(path, true);
      const results: any[] = await client.commit({
        writes: [
          { op: 'check', path, version: -1 },
          creation(`${path}/n`, 'persistent-sequential'),
          { op: 'delete', path: `${path}/old`, version: 0 },
          { op: 'set', path, data: '账单', version: 0 },
        ],
      });
      const child = `${path}/n0000000001`;
      expect(results).toEqual([undefined, child, undefined, await client.stat(path)]);
      expect((await client.stat(child)).czxid).toBe(results[3].mzxid);
      expect(await fired()).toEqual([path]);
    });

    test.for([
      ['bad-version', (path) => ({ op: 'set', path, data: '', version: 7 })],
      ['no-node', (path) => ({ op: 'check', path: `${path}/none`, version: -1 })],
      ['exists', (path) => creation(path)],
      ['not-empty', (path) => ({ op: 'delete', path, version: -1 })],
    ] as const)('makes none if one fails with %s, and says which', async ([code, writeOf]) => {
      const { client, path, fired } = await withNode();
      const before = await client.get(path, true);
      const set = { op: 'set', path, data: 'new', version: -1 };
      const writes: any[] = [
        set,
        creation(`${path}/n`, 'persistent-sequential'),
        writeOf(path),
        set,
      ];
      await expect(client.commit({ writes })).rejects.toMatchObject({ code, index: 2 });
      expect([await client.get(path), await fired()]).toEqual([before, []]);
    });

    test("counts a node's children as they are at that write", async () => {
      const { client, path } = await withNode();
      const set: any = { op: 'set', path, data: '', version: -1 };
      const results: any[] = await client.commit({
        writes: [creation(`${path}/a`), set, creation(`${path}/b`), set],
      });
      expect([results[1].childCount, results[3].childCount]).toEqual([1, 2]);
    });

    test('reads each node by itself', async () => {
      const { client, connection, path } = await withNode();
      await client.create(`${path}/a`, '账单');
      const paths = [`${path}/a`, `${path}/none`, path];
      expect(await connection.send({ op: 'get-many', path, paths })).toEqual([
        await client.get(paths[0]),
        'no-node',
        await client.get(path),
      ]);
    });
  });

  test('creates nodes empty, and counts versions and zxids', async () => {
    const { client, path } = await withNode();
    const { data, stat } = await client.get(path);
    expect([data, stat.version, stat.aclVersion, stat.mzxid]).toEqual(['', 0, 0, stat.czxid]);
    const before = Date.now();
    const written = await client.set(path, '账单 😀', 0);
    expect(written).toMatchObject({ version: 1, czxid: stat.czxid });
    expect(written.mzxid).toBeGreaterThan(stat.mzxid);
    expect(written.mtimeMs).toBeGreaterThanOrEqual(before);
    expect(await client.get(path)).toEqual({ data: '账单 😀', stat: written });
  });

  test('starts versions again in a recreated node, with another czxid', async () => {
    const { client, path } = await withNode();
    const old = await client.set(path, 'a', -1);
    await client.delete(path, 1);
    await client.ensure(path);
    const fresh = await client.stat(path);
    expect([fresh.version, fresh.czxid > old.mzxid]).toEqual([0, true]);
  });

  test('refuses what does not fit the tree', async () => {
    const { client, connection, path } = await withNode();
    await client.ensure(`${path}/child`, 'ephemeral');
    const create = (at) => connection.send({ op: 'create', path: at, mode: 'persistent' });
    const attempts = [
      create(path),
      create(`${path}/a/b`),
      create(`${path}/child/b`),
      client.set(path, '', 5),
      client.set(`${path}/none`, '', -1),
      client.delete(path, -1),
      client.delete(`${path}/child`, 5),
      client.delete(`${path}/none`, -1),
    ];
    expect(await Promise.all(attempts.map(codeOf))).toEqual([
      'exists',
      'no-node',
      'refused',
      'bad-version',
      'no-node',
      'not-empty',
      'bad-version',
      'no-node',
    ]);
    const none = `${path}/none`;
    expect([await client.get(none), await client.stat(none), await client.children(none)]).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
  });

  test('numbers sequential nodes upward, even after a delete', async () => {
    const { client, path } = await withNode();
    await client.ensure(`${path}/a-`, 'ephemeral-sequential');
    await client.delete(`${path}/a-0000000000`, -1);
    await client.ensure(`${path}/b-`, 'ephemeral-sequential');
    expect(await client.children(path)).toEqual(['b-0000000001']);
  });

  test('fires each watch once, for its kind of change', async () => {
    const { client, path, fired } = await withNode();
    const child = `${path}/child`;
    await client.get(path, true);
    await client.get(child, true);
    await client.children(child, true);
    await client.ensure(child);
    expect(await fired()).toEqual([]);
    await client.set(path, 'a', -1);
    await client.set(path, 'b', -1);
    expect(await fired()).toEqual([path]);

    await client.children(path, true);
    await client.set(path, 'c', -1);
    expect(await fired()).toEqual([]);
    await client.get(child, true);
    await client.delete(child, -1);
    expect(await fired()).toEqual([child, path]);

    await client.stat(child, true);
    await client.ensure(child);
    expect(await fired()).toEqual([child]);
  });

  test('reports a change before the reply to a later read', async () => {
    const { client, path, seen } = await withNode();
    await client.get(path, true);
    const [, changes] = await Promise.all([
      client.set(path, 'a', -1),
      client.get(path).then(() => [...seen.changes]),
    ]);
    expect(changes).toEqual([path]);
  });

  test('carries a large node, and many calls at once in order', async () => {
    const { client, path } = await withNode();
    await client.set(path, 'x'.repeat(900_000), 0);
    expect((await client.get(path)).data).toHaveLength(900_000);
    const stats = await Promise.all(
      Array.from({ length: 500 }, (_, index) => client.set(path, '', index + 1)),
    );
    expect(stats.at(-1).version).toBe(501);
  });

  test.for(['set', 'create'])(
    'takes a %s of the most bytes, and hangs up on one more but keeps the session',
    async (op) => {
      const { connection, path: parent, seen } = await withNode();
      const path = op === 'set' ? parent : `${parent}/é`;
      const empty: any = { op, path, version: -1, mode: 'ephemeral', data: '' };
      const data = 'x'.repeat(SERVER_MAX_BYTES - requestBytes(empty));
      expect(await codeOf(connection.send({ ...empty, data }))).toBe('ok');
      expect(await codeOf(connection.send({ ...empty, data: `${data}x` }))).toBe('disconnected');
      expect(await until(() => seen.ended)).toBe('broken');
      const next = await open({ resume: seen.ticket });
      expect((await next.client.get(path)).data).toHaveLength(data.length);
    },
  );

  test('keeps a dropped session for the next connection, without its watches', async () => {
    const { client, connection, path, seen } = await withNode();
    await client.ensure(`${path}/mine`, 'ephemeral');
    await client.get(path, true);
    connection.drop();
    expect(await codeOf(client.get(path))).toBe('disconnected');
    const next = await open({ resume: seen.ticket });
    await next.client.set(path, 'a', -1);
    expect([next.seen.ticket, await next.client.children(path), await next.fired()]).toEqual([
      seen.ticket,
      ['mine'],
      [],
    ]);
  });

  test.runIf(name === 'native')(
    'reports a send that fails at once, before the closed socket is polled',
    async () => {
      const link = await new Link(Number(inject('connect').split(':')[1])).open();
      const { client, seen } = await open({ server: { host: '127.0.0.1', port: link.port } });
      link.close();
      const calls: Promise<string>[] = [];
      while (!seen.ended && calls.length < 10_000) calls.push(codeOf(client.get('/')));
      expect(seen.ended).toBe('broken');
      expect(new Set(await Promise.all(calls))).toEqual(new Set(['disconnected']));
    },
  );

  test.runIf(name === 'socket')(
    'does not open on a server that is behind what it has seen',
    async () => {
      expect((await open({ seenZxid: 2 ** 50 })).seen.ended).toBe('broken');
    },
  );

  test.runIf(name === 'socket' && HAS_NATIVE)(
    'shares its tickets with the native client',
    async () => {
      const { connection, seen } = await open();
      connection.drop();
      const server = { host: '127.0.0.1', port: Number(connect.split(':')[1]) };
      const ticket = await new Promise((resolve) => {
        const native = nativeConnector(loadBinding(findBinding()), resolver)(
          { server, sessionTimeoutMs: 4000, resume: seen.ticket },
          { opened: resolve, changed: resolve, ended: resolve },
        );
        onTestFinished(() => native.close());
      });
      expect(ticket).toEqual(seen.ticket);
    },
  );

  test('breaks the old connection when a session moves', async () => {
    const { seen } = await open();
    await open({ resume: seen.ticket });
    expect(await until(() => seen.ended)).toBe('broken');
  });

  test.for(['close', 'drop'] as const)(
    'removes the ephemeral nodes after %s, and the session is then expired',
    async (end) => {
      const { client, connection, path, seen } = await withNode();
      const other = await open();
      await client.ensure(`${path}/mine`, 'ephemeral');
      await connection[end]();
      await setImmediate();
      expect(await other.client.children(path)).toEqual(end === 'close' ? [] : ['mine']);
      await until(async () => (await other.client.children(path)).length === 0);
      expect((await open({ resume: seen.ticket })).seen.ended).toBe('expired');
    },
  );

  test.runIf(name !== 'native').for(['create', 'close-acl'])(
    'shuts others out of a node from its %s, but not out of its children',
    async (op) => {
      const { client, connection, path: parent } = await withNode({ auth: 'a:b' });
      const path = `${parent}/node`;
      await connection.send({ op: 'create', path, mode: 'persistent', isClosed: op === 'create' });
      await client.ensure(`${path}/child`);
      if (op === 'close-acl') await connection.send({ op, path });
      const isOpen = (at) => connection.send({ op: 'is-open', path: at });
      expect([await isOpen(parent), await isOpen(path)]).toEqual([true, false]);
      expect((await client.get(path)).stat.aclVersion).toBe(Number(op === 'close-acl'));
      // A certificate and a SASL user are credentials too.
      const { client: other } = await open({
        auth: 'a:wrong',
        sasl: sasl && 'other:密码',
        tls: tls && { ...tls, ...inject('tls').encrypted, passphrase: 'ph4ase' },
      });
      const attempts = [
        other.get(path),
        other.children(path),
        other.set(path, '', -1),
        other.ensure(`${path}/new`),
        other.delete(`${path}/child`, -1),
      ];
      expect(new Set(await Promise.all(attempts.map(codeOf)))).toEqual(new Set(['no-auth']));
      expect(await codeOf(other.set(`${path}/child`, '', -1))).toBe('ok');
    },
  );
});

import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { describe, inject, vi } from 'vitest';
import { freePort } from '../../scripts/zookeeper';
import { test, until } from '../support/test';

const port = () => Number(inject('connect').split(':')[1]);

describe.concurrent('a replica leads', () => {
  test('under a chroot that does not exist yet', async ({ group, expect }) => {
    await group.add({ options: { connect: `${group.connect}/${group.name}/b/c` } });
    await group.master();
    expect(await group.inspector().json(`/${group.name}/b/c${group.root}/lease`)).toMatchObject({
      id: 'r0',
    });
  });

  test('a group of its own inside /zk-leader, whatever the name', async ({ group, expect }) => {
    const chroot = `/${group.name}`;
    const names = ['@acme/billing', '..', '账单'];
    const apps = await Promise.all(
      names.map((name) =>
        group.add({ probeMs: 0, options: { name, connect: group.connect + chroot } }),
      ),
    );
    await until(() => apps.every(({ isLeader }) => isLeader));
    const inspector = group.inspector();
    expect(await inspector.children(chroot)).toEqual(['zk-leader']);
    expect(await inspector.children(`${chroot}/zk-leader`)).toHaveLength(3);
  });

  test('when the other hosts do not resolve, or refuse', async ({ group, expect }) => {
    // Not a valid DNS name, so no name server is asked.
    const hosts = `no..such..host, 127.0.0.1:${await freePort()}, localhost:${port()}`;
    await group.add({ options: { connect: hosts } });
    expect((await group.master()).logs.join()).toMatch(
      `Connected to ZooKeeper at localhost:${port()} `,
    );
  });

  test('over IPv6', async ({ group, expect, skip, onTestFinished }) => {
    const relay = createServer((client) => {
      const server = connect(port(), '127.0.0.1').on('error', () => {});
      client
        .on('error', () => {})
        .pipe(server)
        .pipe(client);
    });
    onTestFinished(() => void relay.close());
    await once(relay.listen(0, '::1'), 'listening').catch(() =>
      skip('this host has no IPv6 loopback'),
    );
    const address = `[::1]:${(relay.address() as any).port}`;
    await group.add({ options: { connect: address } });
    expect((await group.master()).logs.join()).toMatch(`Connected to ZooKeeper at ${address} `);
  });
});

test('a host is looked up anew for each connection, and its addresses are tried in turn from a random one', async ({
  expect,
}) => {
  const answers = [['127.0.0.2'], ['127.0.0.3', '127.0.0.4'], ['127.0.0.4', '127.0.0.3']];
  const lookup = vi.spyOn(require('node:dns/promises'), 'lookup');
  lookup.mockImplementation(async () => answers.shift().map((address) => ({ address })));
  const resolver = new (require('#lib/zookeeper/resolver').Resolver)(() => 0);
  const addresses = [
    await resolver.resolve('zk'),
    await resolver.resolve('zk'),
    await resolver.resolve('zk'),
  ];
  lookup.mockResolvedValue(['127.0.0.2', '127.0.0.3', '127.0.0.4'].map((address) => ({ address })));
  const firsts = await Promise.all(
    [0, 0.5, 0.9].map((chance) => new resolver.constructor(() => chance).resolve('zk')),
  );
  lookup.mockRestore();
  expect(firsts).toEqual(['127.0.0.2', '127.0.0.3', '127.0.0.4']);
  expect(addresses).toEqual(['127.0.0.2', '127.0.0.4', '127.0.0.3']);
});

/** `Session` on each real client: what it does before and after its connection carries requests. */
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { describe, expect, inject, onTestFinished } from 'vitest';
import { systemClock } from '#lib/support/clock';
import { findBinding, loadBinding } from '#lib/zookeeper/native/binding';
import { nativeConnector } from '#lib/zookeeper/native/native-connector';
import { Resolver } from '#lib/zookeeper/resolver';
import { Session } from '#lib/zookeeper/session';
import { socketConnector } from '#lib/zookeeper/socket/socket-connector';
import { freePort } from '../../scripts/zookeeper';
import { Inspector } from '../support/inspector';
import { HAS_NATIVE } from '../support/native';
import { test } from '../support/test';

const resolver = new Resolver(Math.random);
const port = Number(inject('connect').split(':')[1]);

describe.for(HAS_NATIVE ? ['native', 'socket'] : ['socket'])(
  'a session on the %s client',
  (client) => {
    const connector =
      client === 'native'
        ? nativeConnector(loadBinding(findBinding()), resolver)
        : socketConnector(resolver);

    async function withEphemeral(ports = [port]) {
      const servers = ports.map((each) => ({ host: '127.0.0.1', port: each }));
      const settings = { servers, sessionTimeoutMs: 40_000, patienceMs: 10_000 };
      const session = new Session(connector, systemClock, settings, () => 0);
      onTestFinished(() => session.close());
      session.open();
      await once(session, 'connected');
      const path = `/contract-${randomUUID()}`;
      await session.send({ op: 'create', path, mode: 'ephemeral' });
      return { session, path };
    }

    async function exists(path) {
      const inspector = new Inspector({ connect: inject('connect') });
      onTestFinished(() => inspector.close());
      return (await inspector.stat(path)) !== undefined;
    }

    test('ends at its close, also with many replies to come', async () => {
      for (let round = 0; round < 5; round++) {
        const { session, path } = await withEphemeral();
        for (let count = 0; count < 200; count++) {
          session.send({ op: 'set', path, data: 'x'.repeat(900), version: -1 }).catch(() => {});
        }
        await session.close();
        expect(await exists(path)).toBe(false);
      }
    });

    test('ends at a close between two connections, past a server that is down', async () => {
      const { session, path } = await withEphemeral([port, await freePort()]);
      session.redial('on purpose');
      await session.close();
      expect(await exists(path)).toBe(false);
    });

    test('refuses a request that is too long, and keeps its connection', async () => {
      const { session, path } = await withEphemeral();
      const write = (data) => session.send({ op: 'set', path, data, version: 0 });
      const [long, short] = [write('é'.repeat(2 ** 19)), write('')];
      await expect(long).rejects.toMatchObject({ code: 'too-large' });
      expect(await short).toMatchObject({ version: 1 });
    });

    test('is left to expire if no server can be told', async ({ relay }) => {
      const link = await relay(inject('connect'));
      const { session, path } = await withEphemeral([link.port]);
      link.close();
      await once(session, 'disconnected');
      await session.close();
      expect(await exists(path)).toBe(true);
    });
  },
);

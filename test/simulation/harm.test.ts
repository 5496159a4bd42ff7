/** What the simulation makes of a client that passes the server's limit, which is made small here. */
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { ROOT } from '../support/paths';

const built = (name) => require(join(ROOT, 'build/test/simulation', name));
const { Route } = built('ensemble.js');
const { Host, Process } = built('timeline.js');
const { World } = built('world.js');
const limits = require(join(ROOT, 'dist/zookeeper/limits.js'));

function smallWorld() {
  const { SERVER_MAX_BYTES } = limits;
  onTestFinished(() => void Object.assign(limits, { SERVER_MAX_BYTES }));
  limits.SERVER_MAX_BYTES = 200;
  const { timeline, ensemble, checker } = new World({}, { noise: 0, replicas: [], faults: [] });
  const pass = (ms) => timeline.runUntil(timeline.now + ms, () => {});
  const connect = async () => {
    const seen = [];
    const connection = ensemble.connectorFor(new Route(), new Process(new Host(timeline)))(
      { server: { port: 0 }, sessionTimeoutMs: 4000 },
      { opened: () => seen.push('opened'), ended: (cause) => seen.push(cause) },
    );
    await pass(100);
    const create = (name) => connection.send({ op: 'create', path: `/${name}`, mode: 'ephemeral' });
    return { seen, connection, create };
  };
  return { checker, pass, connect };
}

test('a request over the limit is a violation, and costs its sender the connection', async () => {
  const { checker, pass, connect } = smallWorld();
  const { seen, create } = await connect();
  create('x'.repeat(200)).catch(() => {});
  await pass(100);
  expect(seen).toEqual(['opened', 'broken']);
  expect(checker.check).toThrow(/^a good guest: a request of 248 bytes/);
});

test.for(['close', 'drop'])(
  'a session whose paths pass the limit takes the server down for all, after a %s',
  async (end) => {
    const { checker, pass, connect } = smallWorld();
    const other = await connect();
    const endWithPaths = async (length) => {
      const { connection, create } = await connect();
      void create('a'.repeat(93));
      void create('b'.repeat(length));
      void connection[end]();
      await pass(5000);
    };
    await endWithPaths(93);
    expect(checker.check).not.toThrow();
    await endWithPaths(94);
    expect(checker.check).toThrow(/^a good guest: .* 201 bytes of paths/);
    expect([other.seen, (await connect()).seen]).toEqual([['opened', 'broken'], ['broken']]);
  },
);

/** Calls that share a request must not notice each other. */
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { systemClock } from '#lib/support/clock';
import { Batcher } from '#lib/zookeeper/batcher';
import { ZkClient } from '#lib/zookeeper/client';
import { MemoryTree } from '#lib/zookeeper/memory/memory-tree';
import { requestBytes } from '#lib/zookeeper/request-size';
import { Window } from '#lib/zookeeper/window';
import { range } from '../simulation/search';

/** The names of the edits go to `announced`, and the requests to `sent`. */
async function open(count) {
  const tree = new MemoryTree();
  const [sent, announced] = [[], []];
  let zxid = 0;
  const send = async (request) => tree.apply(request, { session: 'a', onWatch() {} }, ++zxid, 0);
  const direct = new ZkClient(send);
  for (const index of range(count)) await direct.create(`/${index}`, 'old');
  const batcher = new Batcher(
    (request) => (sent.push(request), send(request)),
    systemClock,
    new Window(systemClock, 60_000),
    {
      writesFor: (names) => [
        { op: 'create', path: '/log/n', mode: 'persistent-sequential', data: names.join() },
      ],
      prepare: () => direct.ensure('/log'),
      written: ([path]: string[]) =>
        direct.get(path).then(({ data }) => void announced.push(...data.split(','))),
    },
  );
  return { client: new ZkClient(batcher.send), direct, sent, announced, batcher };
}

test('each write fails or lands by itself, and only those that land are announced', () =>
  fc.assert(
    fc.asyncProperty(
      fc.array(fc.constantFrom('ok', 'ok', 'ok', 'bad-version', 'no-node'), {
        maxLength: 250,
        size: 'max',
      }),
      async (fates) => {
        const { client, direct, announced, batcher } = await open(fates.length);
        const write = (fate, index) =>
          client
            .commit({
              writes: [
                {
                  op: 'set',
                  path: `/${index}`,
                  data: 'new',
                  version: fate === 'bad-version' ? 5 : 0,
                },
              ],
              guard: fate === 'no-node' ? '/gone' : '/',
              edited: String(index),
            })
            .then(
              ([stat]: any) => (stat.version === 1 ? 'ok' : stat),
              ({ code }) => code,
            );
        expect(await Promise.all(fates.map(write))).toEqual(fates);
        const texts = await Promise.all(
          fates.map(async (_, index) => (await direct.get(`/${index}`)).data),
        );
        expect(texts).toEqual(fates.map((fate) => (fate === 'ok' ? 'new' : 'old')));
        expect(announced.map(Number).toSorted((a, b) => a - b)).toEqual(
          range(fates.length).filter((index) => fates[index] === 'ok'),
        );
        expect(batcher.pending.writes).toBe(0);
      },
    ),
    { seed: 1, numRuns: 30 },
  ));

test('one conflict in a batch costs two more requests', async () => {
  const { client, sent } = await open(50);
  await Promise.allSettled(
    range(50).map((index) => client.set(`/${index}`, '', Number(index === 7))),
  );
  expect(sent).toHaveLength(3);
});

test('a batch is bounded in bytes, and reads keep their place around a sync', async () => {
  const { client, sent } = await open(40);
  await Promise.all(range(40).map((index) => client.set(`/${index}`, 'x'.repeat(100_000), 0)));
  expect(Math.max(...sent.splice(0).map(requestBytes))).toBeLessThan(256 * 1024);
  const results = await Promise.all([client.get('/none'), client.sync('/'), client.get('/1')]);
  expect(sent.map(({ op }) => op)).toEqual(['get-many', 'sync', 'get-many']);
  expect([results[0], results[2].data.length]).toEqual([undefined, 100_000]);
});

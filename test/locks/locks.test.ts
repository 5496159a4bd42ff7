import { once } from 'node:events';
import { LockService, LockTimeoutError } from 'nestjs-zk-leader';
import { describe } from 'vitest';
import { freePort, ZooKeeperServer } from '../../scripts/zookeeper';
import { OP } from '../support/link';
import { writeSnapshot } from '../support/snapshot';
import { test, until } from '../support/test';

const script = { autoJoin: false };

/** Takes the lock, and keeps it until `release`. */
async function held(locks, name = 'lock', options = {}) {
  let release, lock;
  const done = locks.withLock(
    name,
    (given) => new Promise((resolve) => ([lock, release] = [given, resolve])),
    options,
  );
  await until(() => release);
  return { lock, done, release };
}

const entriesOf = async ({ jobs: { replica } }) =>
  (await replica.records.client.children(`${replica.layout.locks}/lock`))?.length ?? 0;

describe.concurrent('in real processes,', () => {
  test('three replicas migrate at boot one after another, though the first is killed at it', async ({
    group,
    expect,
  }) => {
    const setUp = ({ define, report, sleep, load }) =>
      define('onModuleInit', [], function (this: any) {
        return this.moduleRef
          .get(load('nestjs-zk-leader').LockService, { strict: false })
          .withLock('migrations', async ({ fencingToken: token }) => {
            report('start', { job: 'migration', token, tick: token });
            await sleep(Number(process.env.MIGRATION_MS ?? 100));
            report('end', { job: 'migration', token });
          });
      });
    const doomed = group.add({ setUp, env: { MIGRATION_MS: '600000' } }).catch(() => {});
    await until(() => group.all('start').length === 1);
    const booted = Promise.all([group.add({ setUp }), group.add({ setUp })]);
    const inspector = group.inspector();
    await until(
      async () => (await inspector.children(`${group.root}/locks/migrations`)).length === 3,
    );
    group.replicas[0].signal('SIGKILL');
    await Promise.all([doomed, booted]);
    expect(group.all('end')).toHaveLength(2);
    await until(async () => (await inspector.children(`${group.root}/locks`)).length === 0);
  });

  const hold = ({ locks, report }) =>
    void locks
      .withLock('lock', ({ signal, fencingToken: token }) => {
        report('start', { job: 'lock', token, tick: token });
        return new Promise((resolve) =>
          signal.addEventListener('abort', () => {
            for (const type of ['abort', 'end']) report(type, { job: 'lock', token });
            resolve(undefined);
          }),
        );
      })
      .catch(({ message }) => report('rejected', { message }));

  test('a holder that is cut off is aborted before the lock passes, and its call rejects', async ({
    group,
    expect,
  }) => {
    const config = { linked: true, options: { ...script, sessionTimeoutMs: 4000 } };
    const [first, second] = [await group.add(config), await group.add(config)];
    await first.run(hold);
    await until(() => first.last('start'));
    await second.run(hold);
    first.link.silence();
    const { at } = await until(() => second.last('start'));
    expect(first.last('abort').at).toBeLessThan(at);
    expect(first.last('rejected').message).toMatch('cut off');
  });

  test('a holder keeps its lock while its loop is blocked for longer than a session, and then dies', async ({
    group,
    expect,
  }) => {
    const [first, second] = await group.addMany(2, { options: { sessionTimeoutMs: 4000 } });
    await first.run(hold);
    await until(() => first.last('start'));
    await second.run(hold);
    await first.run(({ block }) => block(7000));
    expect(await first.run(({ locks }) => locks.withLock('other', () => 'mine'))).toBe('mine');
    expect([first.last('abort'), second.last('start')]).toEqual([undefined, undefined]);
    first.signal('SIGKILL');
    await until(() => second.last('start'));
  });

  test("a dead holder's lock passes without an expiry", async ({ group }) => {
    const [first, second] = await group.addMany(2, { options: { sessionTimeoutMs: 40_000 } });
    await first.run(hold);
    await until(() => first.last('start'));
    await second.run(hold);
    first.signal('SIGKILL');
    await until(() => second.last('start'), { timeoutMs: 25_000 });
  });

  test.for([
    ['taking', 1],
    ['releasing', 2],
  ] as const)(
    'a lock is free again after the reply to %s it was lost',
    async ([, nth], { group, expect }) => {
      const replica = await group.add({ linked: true, options: script });
      const take = () => replica.run(({ locks }) => locks.withLock('lock', () => 'mine'));
      const inspector = group.inspector();
      await inspector.ensure(`${group.root}/locks`);
      let seen = 0;
      replica.link.loseReplyTo = ({ op, text }) =>
        op === OP.multi && text.includes('/lock/') && ++seen === nth;
      expect([await take(), await take()]).toEqual(['mine', 'mine']);
      expect(seen).toBe(nth);
      await until(async () => (await inspector.children(`${group.root}/locks`)).length === 0);
    },
  );

  test('a free lock is taken by one request, and released by another', async ({
    group,
    expect,
  }) => {
    const replica = await group.add({ linked: true, options: script });
    await replica.run(({ locks }) => locks.withLock('first', () => {}));
    replica.link.requests = [];
    await replica.run(
      (scope) =>
        new Promise((held) => {
          scope.done = scope.locks.withLock(
            'second',
            () => new Promise((end) => held(void (scope.end = end))),
          );
        }),
    );
    const named = (part) => replica.link.requests.filter(({ text }) => text.includes(part));
    expect(named('/second')).toHaveLength(1);
    await replica.run(({ end, done }) => (end(), done));
    expect(named('/second/')).toHaveLength(2);
  });
});

describe.concurrent('withLock', () => {
  test('serves callers in order of arrival, within a process and across two', async ({
    boot,
    expect,
  }) => {
    const apps = [await boot({ zk: script }), await boot({ zk: script })];
    const [a, b] = apps.map(({ app }) => app.get(LockService));
    const first = await held(a);
    const served = [];
    const calls: Promise<number>[] = [];
    for (const locks of [b, a, b]) {
      for (const index of [calls.length, calls.length + 1]) {
        calls.push(
          locks.withLock('lock', ({ fencingToken }) => (served.push(index), fencingToken)),
        );
      }
      await until(async () => (await entriesOf(apps[0])) === calls.length + 1);
    }
    expect(served).toEqual([]);
    first.release();
    const tokens = [first.lock.fencingToken, ...(await Promise.all(calls))];
    expect(served).toEqual([0, 1, 2, 3, 4, 5]);
    expect(tokens).toEqual([...new Set(tokens)].toSorted((x, y) => x - y));
  });

  test('gives up after waitMs or an abort, and leaves the line', async ({ boot, expect }) => {
    const started = await boot({ zk: { standalone: true } });
    const locks = started.app.get(LockService);
    const { release, done } = await held(locks);
    for (const waitMs of [0, 30])
      await expect(locks.withLock('lock', () => {}, { waitMs })).rejects.toThrow(LockTimeoutError);
    await expect(
      locks.withLock('lock', () => {}, { signal: AbortSignal.timeout(20) }),
    ).rejects.toThrow('timeout');
    await until(async () => (await entriesOf(started)) === 1);
    release('result');
    expect(await done).toBe('result');
    expect(await locks.withLock('lock', () => 'free', { waitMs: 0 })).toBe('free');
  });

  test('passes on errors and aborts, and refuses a lock that its caller holds', async ({
    boot,
    expect,
  }) => {
    const locks = (await boot({ zk: { standalone: true } })).app.get(LockService);
    await expect(locks.withLock('a', () => JSON.parse('{'))).rejects.toThrow(SyntaxError);
    const nested = (inner) =>
      locks.withLock('a', () =>
        locks.withLock('b/账单', () => locks.withLock(inner, () => 'deep')),
      );
    await expect(nested('a')).rejects.toThrow('is held by its caller already');
    expect(await nested('c')).toBe('deep');
    await expect(
      locks.withLock('a', ({ signal }) => once(signal, 'abort'), {
        signal: AbortSignal.timeout(50),
      }),
    ).rejects.toThrow('timeout');
    await expect(locks.withLock('', () => {})).rejects.toThrow('empty');
    await expect(locks.withLock('a', () => {}, { waitMs: -1 })).rejects.toThrow('"waitMs" is -1');
  });

  test('has a shutdown wait for the holder, and turn away those that wait', async ({
    boot,
    expect,
  }) => {
    const { app } = await boot();
    const locks = app.get(LockService);
    const { release, done } = await held(locks);
    const waiting = locks.withLock('lock', () => {});
    const order = [];
    const closed = app.close().then(() => order.push('closed'));
    await expect(waiting).rejects.toThrow('the app is shutting down');
    release();
    await Promise.all([done.then(() => order.push('released')), closed]);
    expect(order).toEqual(['released', 'closed']);
    await expect(locks.withLock('lock', () => {})).rejects.toThrow('the app is shutting down');
  });

  test("keeps its order where the server's counter has come to its end", async ({
    boot,
    expect,
    onTestFinished,
  }) => {
    const server = new ZooKeeperServer(await freePort());
    onTestFinished(() => server.dispose());
    const paths = ['/zk-leader', '/zk-leader/old', '/zk-leader/old/locks'];
    writeSnapshot(server, {
      ...Object.fromEntries(paths.map((path) => [path, {}])),
      '/zk-leader/old/locks/lock': { childVersion: 2 ** 31 - 2 },
    });
    await server.start();
    const locks = (await boot({ zk: { ...script, name: 'old', connect: server.connect } })).app.get(
      LockService,
    );
    const steps = [];
    const work = (index) => async () => {
      steps.push(index);
      await server.ask('srvr');
      steps.push(index);
    };
    const indexes = [...Array(12).keys()];
    await Promise.all(indexes.map((index) => locks.withLock('lock', work(index))));
    expect(steps).toEqual(indexes.flatMap((index) => [index, index]));
  });
});

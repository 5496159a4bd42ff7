/** A replica has two connections. Each fault is tried on the one, the other and both. */
import { describe, expect } from 'vitest';
import { suffer } from '../simulation/faults';
import { SESSION_TIMEOUT_MS } from '../simulation/scenario';
import { NEVER_DUE, test } from '../support/virtual';

const FOREVER_MS = 1e9;
/** An expiry is noticed a little after the timeout. */
const MOVE_MS = SESSION_TIMEOUT_MS + 1500;

const cut = (virtual, app, connection, durationMs = FOREVER_MS) =>
  suffer(virtual, app.member, { kind: 'cut', connection, durationMs });

/** Two replicas with one job that ticks every other second. The first is master. */
async function pair(virtual, kind, work, options = {}) {
  const runs: any[] = [];
  const run = async (given, app) => {
    const { scheduledAt, shard, signal } = given;
    const entry = { app, signal, tick: +scheduledAt, shard: shard?.index, from: virtual.nowMs };
    runs.push(entry);
    await work(given, app);
    Object.assign(entry, { to: virtual.nowMs });
  };
  const all = { ...options, shards: kind === 'sharded' ? 2 : undefined, run };
  const config =
    kind === 'declared'
      ? { jobs: { job: { cron: '*/2 * * * * *', ...all } } }
      : { handlers: { report: all } };
  const [first, second] = [await virtual.add(config), await virtual.add(config)];
  const data = 'x'.repeat(200);
  if (kind !== 'declared')
    await first.call('schedule', 'job', { handler: 'report', everyMs: 2000, data });
  return { first, second, runs };
}

describe.for(['declared', 'stored', 'sharded'])('a %s job', (kind) => {
  describe.for(['app', 'keeper', 'both'])(
    'whose runner loses the connection: %s,',
    (connection) => {
      test.for([0, 3000])(
        'goes on elsewhere, with the loop blocked for %i ms',
        async (blockedMs, { virtual }) => {
          const { first, second, runs } = await pair(virtual, kind, ({ signal }, app) =>
            app.sleep(1000, signal),
          );
          const { tick } = await virtual.until(() => runs.find(({ app }) => app === first));
          cut(virtual, first, connection);
          first.process.pause(blockedMs);
          const cutAtMs = virtual.nowMs;
          await virtual.pass(30_000);

          const later = runs.filter((run) => run.tick > tick);
          expect(later[0].from - cutAtMs).toBeLessThan(blockedMs + MOVE_MS);
          expect(new Set(later.map(({ app }) => app))).toEqual(new Set([second]));
          expect(later.length).toBeGreaterThan(10);
          expect(virtual.errors).toEqual([]);
        },
      );
    },
  );

  test("goes on wherever in its start the app's connection is cut", async ({ virtual }) => {
    const { first, second, runs } = await pair(virtual, kind, (_, app) => app.sleep(10));
    for (let afterMs = 0; afterMs < 24; afterMs++) {
      await virtual.pass(4000 - (virtual.nowMs % 2000) + afterMs);
      cut(virtual, first, 'app', 2 * MOVE_MS);
      const cutAtMs = virtual.nowMs;
      await virtual.pass(MOVE_MS);
      const moved = runs.filter(({ app, from }) => app === second && from > cutAtMs + 1000);
      expect([afterMs, moved.length > 0]).toEqual([afterMs, true]);
      await virtual.pass(2 * MOVE_MS);
    }
    expect(new Set(runs.map(({ tick, shard }) => `${tick} ${shard}`)).size).toBe(runs.length);
  });
});

describe("a run whose app's connection is cut", () => {
  async function cutRun(virtual, run) {
    const config = { jobs: { job: { cron: NEVER_DUE, run } } };
    const [first, second] = [await virtual.add(config), await virtual.add(config)];
    await second.call('trigger', 'job');
    await virtual.until(() => first.events.length > 0);
    cut(virtual, first, 'app');
    return { first, second };
  }

  test('stores its checkpoints and its outcome, and the role stays', async ({ virtual }) => {
    const { first, second } = await cutRun(virtual, async ({ checkpoint }, app) => {
      await app.sleep(100);
      await checkpoint('half');
      await app.sleep(20_000);
    });
    await virtual.pass(10_000);
    expect((await second.call('get', 'job')).running).toMatchObject({ checkpoint: 'half' });
    await virtual.pass(20_000);
    expect(await second.call('history', 'job')).toMatchObject([{ outcome: 'succeeded' }]);
    expect(first.isLeader).toBe(true);
  });

  test.for([0, 10_000])('is reached by a cancel %i ms later', async (afterMs, { virtual }) => {
    const { second } = await cutRun(virtual, ({ signal }, app) => app.sleep(Infinity, signal));
    await virtual.pass(afterMs);
    await second.call('cancel', 'job');
    await virtual.pass(MOVE_MS);
    expect(await second.call('history', 'job')).toMatchObject([{ outcome: 'cancelled' }]);
  });

  test('has its outcome stored by a shutdown', async ({ virtual }) => {
    const { first, second } = await cutRun(virtual, (_, app) => app.sleep(1500));
    await virtual.finish(first.close(5000));
    expect(await second.call('history', 'job')).toMatchObject([{ outcome: 'succeeded' }]);
  });
});

describe('a lock', () => {
  const take = (virtual, app, holdMs) =>
    app.locks.withLock('lock', async ({ signal }) => {
      const fromMs = virtual.nowMs;
      await app.sleep(holdMs, signal);
      return fromMs;
    });

  test.for(['has never held it', 'has just held it'])(
    'passes by a waiter that %s, and whose loop is blocked',
    async (past, { virtual }) => {
      const [holder, blocked, last] = [
        await virtual.add(),
        await virtual.add(),
        await virtual.add(),
      ];
      const turns: Promise<number>[] = [];
      const join = async (app, holdMs) => {
        turns.push(take(virtual, app, holdMs));
        await virtual.pass(20);
      };
      if (past === 'has just held it') await join(blocked, 100);
      await join(holder, 1000);
      await join(blocked, 0);
      await join(last, 0);
      await virtual.pass(40);
      const blockedAtMs = virtual.nowMs;
      blocked.process.pause(40_000);

      const [ofBlocked, ofLast] = await virtual.finish(Promise.all(turns.slice(-2)));
      expect(ofLast - blockedAtMs).toBeLessThan(MOVE_MS);
      expect(ofBlocked - blockedAtMs).toBeGreaterThanOrEqual(40_000);
    },
  );

  test("is kept while only the keeper's connection is cut", async ({ virtual }) => {
    const [holder, waiter] = [await virtual.add(), await virtual.add()];
    const held = take(virtual, holder, 20_000);
    await virtual.pass(100);
    cut(virtual, holder, 'keeper');
    const [first, second] = await virtual.finish(Promise.all([held, take(virtual, waiter, 0)]));
    expect(second - first).toBeGreaterThanOrEqual(20_000);
  });

  test('is kept by a new keeper while the loop is blocked', async ({ virtual }) => {
    const [holder, waiter] = [await virtual.add(), await virtual.add()];
    const held = take(virtual, holder, 5000);
    await virtual.pass(100);
    holder.member.killKeeper();
    await virtual.pass(1000);
    holder.process.pause(20_000);
    const [first, second] = await virtual.finish(Promise.all([held, take(virtual, waiter, 0)]));
    expect(second - first).toBeGreaterThan(20_000);
  });

  test('is lost, as on a frozen host, if the keeper dies while the loop is blocked', async ({
    virtual,
  }) => {
    const [holder, waiter] = [await virtual.add(), await virtual.add()];
    const held = take(virtual, holder, 5000).catch(({ name }) => name);
    await virtual.pass(100);
    holder.process.pause(20_000);
    holder.member.killKeeper();
    const diedAtMs = virtual.nowMs;
    expect((await virtual.finish(take(virtual, waiter, 0))) - diedAtMs).toBeLessThan(MOVE_MS);
    expect(await virtual.finish(held)).toBe('UnavailableError');
  });
});

describe.for(['app', 'keeper', 'both'])('a task whose holder loses the connection: %s', (which) => {
  test("stays if that is the app's, and else is aborted before it moves", async ({ virtual }) => {
    const holders: any[] = [];
    const run = ({ signal }, app) => {
      holders.push({ app, signal, isAlone: holders.every((each) => each.signal.aborted) });
      return app.sleep(Infinity, signal);
    };
    const first = await virtual.add({ tasks: { task: { run } } });
    await virtual.until(() => holders.length > 0);
    const second = await virtual.add({ tasks: { task: { run } } });
    cut(virtual, first, which);
    await virtual.pass(MOVE_MS);
    expect(holders.map(({ app, isAlone }) => [app === second, isAlone])).toEqual(
      which === 'app'
        ? [[false, true]]
        : [
            [false, true],
            [true, true],
          ],
    );
  });
});

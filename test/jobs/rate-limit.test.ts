import { describe, expect } from 'vitest';
import { suffer } from '../simulation/faults';
import { range } from '../simulation/search';
import { NEVER_DUE, test } from '../support/virtual';

/** Replicas with a handler that notes when each run starts. Every fifth first attempt fails. */
async function start(virtual, replicas, options) {
  const starts: number[] = [];
  const run = ({ data, attempt }) => {
    starts.push(virtual.nowMs);
    if (data % 5 === 0 && attempt === 1) throw new Error('on purpose');
  };
  const apps: any[] = [];
  for (const _ of range(replicas))
    apps.push(await virtual.add({ handlers: { sync: { retries: 1, ...options, run } } }));
  const store = (count, timing: object = { at: new Date(virtual.nowMs) }) =>
    virtual.finish(
      Promise.all(
        range(count).map((data) =>
          apps[0].jobs.schedule(`s${data}`, { handler: 'sync', ...timing, data }),
        ),
      ),
    );
  const mostWithin = (ms) =>
    Math.max(...starts.map((from) => starts.filter((at) => at >= from && at < from + ms).length));
  return { apps, starts, store, mostWithin };
}

describe('a rate limit', () => {
  test.for<any>([
    ['on the master', 3, { max: 50, perMs: 1000 }, {}, 1],
    ['when it is spread', 3, { max: 50, perMs: 1000 }, { placement: 'spread' }, 1],
    ['over more replicas than starts', 3, { max: 2, perMs: 1000 }, { placement: 'spread' }, 1],
    ['for each shard', 2, { max: 50, perMs: 1000 }, { shards: 2 }, 2],
    ['faster than a timer', 1, { max: 250, perMs: 200 }, { concurrency: 100 }, 1],
  ])('holds %s, retries included', async ([, replicas, rateLimit, options, parts], { virtual }) => {
    const { starts, store, mostWithin } = await start(virtual, replicas, { rateLimit, ...options });
    await store(300);
    await virtual.until(() => starts.length === 360 * parts);
    expect(mostWithin(rateLimit.perMs)).toBeLessThanOrEqual(rateLimit.max);
    expect(mostWithin(rateLimit.perMs)).toBeGreaterThanOrEqual(0.9 * rateLimit.max);
  });

  test('holds when claims that were held up come back together, and calls those first', async ({
    virtual,
  }) => {
    const rateLimit = { max: 10, perMs: 1000 };
    const { apps, starts, store, mostWithin } = await start(virtual, 1, { rateLimit });
    await store(100);
    await virtual.pass(1000);
    suffer(virtual, apps[0].member, {
      kind: 'slow',
      durationMs: 1000,
      requestMs: 0,
      replyMs: 450,
      thenCutMs: 0,
    });
    await virtual.pass(4000);
    expect((await apps[0].call('list', { state: 'running' })).length).toBeLessThanOrEqual(1);
    await virtual.until(() => starts.length === 120);
    expect(mostWithin(1000)).toBeLessThanOrEqual(10);
  });

  test('holds after a pause, with more replicas than starts', async ({ virtual }) => {
    const options = { rateLimit: { max: 1, perMs: 5000 }, placement: 'spread' };
    const { apps, starts, store, mostWithin } = await start(virtual, 5, options);
    await store(30);
    await virtual.pass(20_000);
    await apps[0].call('pause', { handler: 'sync' });
    await virtual.pass(100_000);
    await apps[0].call('resume', { handler: 'sync' });
    await virtual.until(() => starts.length === 36);
    expect(mostWithin(5000)).toBe(1);
  });

  test('leaves the waiting ticks unclaimed, so that a crash interrupts none', async ({
    virtual,
  }) => {
    const { apps, starts, store } = await start(virtual, 2, {
      rateLimit: { max: 1, perMs: 10_000 },
    });
    await store(4, { cron: NEVER_DUE });
    for (const name of ['s1', 's2', 's3']) await apps[1].call('trigger', name);
    await virtual.pass(5000);
    expect((await apps[1].call('list')).map(({ state }) => state)).toEqual([
      'ok',
      'ok',
      'waiting',
      'waiting',
    ]);
    apps[0].kill();
    await virtual.pass(60_000);
    expect([starts.length, (await apps[1].status()).summary]).toEqual([3, []]);
  });

  test.for<any>([
    [{ max: 50 }, 'needs both "max" and "perMs"'],
    [{ max: 0, perMs: 1000 }, '"max" is 0'],
    [{ max: 50, duration: 1000 }, '"duration" is not an option'],
    [50, '"rateLimit"'],
  ])('of %j is refused', ([rateLimit, cause], { virtual }) => {
    expect(() => virtual.start({ handlers: { sync: { rateLimit, run: () => {} } } })).toThrow(
      cause,
    );
  });
});

/** The line at a lock, on the virtual clock. */
import { describe, expect } from 'vitest';
import { test } from '../support/virtual';

const range = (count) => [...Array(count).keys()];
const addMany = async (virtual, count) => {
  const apps: any[] = [];
  while (apps.length < count) apps.push(await virtual.add({ autoJoin: false }));
  return apps;
};
const entriesOf = (virtual) => virtual.ensemble.read('children', '/zk-leader/sim/locks/lock');
const slowDown = ({ member }, roundTripMs) =>
  (member.appRoute.slow = {
    untilMs: Infinity,
    requestMs: roundTripMs / 2,
    replyMs: roundTripMs / 2,
  });

/** Takes the lock, and gives what releases it. */
async function hold(virtual, app) {
  let end;
  const done = app.locks
    .withLock('lock', () => new Promise((resolve) => (end = resolve)))
    .catch(() => {});
  await virtual.until(() => end);
  return () => (end(), virtual.finish(done));
}

/** Gives the error's reason, and how long the call took. */
function timed(virtual, app, options) {
  const fromMs = virtual.nowMs;
  return app.locks
    .withLock('lock', () => ({ reason: 'taken' }), options)
    .catch((error) => error)
    .then(({ reason, name }) => ({ reason: reason ?? name, tookMs: virtual.nowMs - fromMs }));
}

function warningsOf(virtual) {
  const lines: string[] = [];
  virtual.trace = (line) => line.includes('Still waiting') && lines.push(line);
  return lines;
}

describe('a long line', () => {
  test.for([30, 300])(
    'of 3 × %i callers is served in order, at a steady cost for each',
    async (count, { virtual }) => {
      const apps = await addMany(virtual, 3);
      const release = await hold(virtual, apps[0]);
      const [served, tokens]: number[][] = [[], []];
      virtual.requests = [];
      for (const index of range(3 * count)) {
        const app = apps[Math.floor(virtual.timeline.random() * 3)];
        void app.locks.withLock(
          'lock',
          ({ fencingToken }) => (served.push(index), tokens.push(fencingToken)),
        );
        await virtual.pass(8);
      }
      for (const { member } of apps) member.appRoute.reset();
      await virtual.pass(500);
      await release();
      await virtual.until(() => served.length === 3 * count);
      expect(served).toEqual(range(3 * count));
      expect(tokens).toEqual([...new Set(tokens)].toSorted((a, b) => a - b));
      // The first holder takes long, says so in its entry, and is watched anew.
      expect(virtual.requests.filter((path) => path.includes('/locks/')).length).toBeLessThan(
        5 * 3 * count + 5,
      );
      expect(virtual.ensemble.namesListed).toBeLessThan(40 * 3 * count);
      await virtual.until(() => !entriesOf(virtual), 2000);
    },
  );

  test('gives entries that stand together to callers that come together, and none to one that has left', async ({
    virtual,
  }) => {
    const [holder, ...apps] = await addMany(virtual, 3);
    const release = await hold(virtual, holder);
    const served: number[] = [];
    const call = (index, options?) =>
      apps[index].locks.withLock('lock', () => served.push(index), options);
    for (const index of [0, 1]) {
      void call(index);
      await virtual.pass(100);
    }
    const quitter = new AbortController();
    call(0, { signal: quitter.signal }).catch(() => {});
    quitter.abort();
    await virtual.pass(1);
    expect(entriesOf(virtual)).toHaveLength(3);
    for (const index of [0, 1, 0, 1]) void call(index);
    await virtual.pass(100);
    expect(entriesOf(virtual)).toHaveLength(7);
    await release();
    await virtual.until(() => served.length === 6);
    expect(served).toEqual([0, 1, 0, 0, 1, 1]);
  });

  test('does not let in a caller whose neighbour has only given up', async ({ virtual }) => {
    const apps = await addMany(virtual, 3);
    for (const ahead of [1, 2, 3, 40]) {
      const release = await hold(virtual, apps[0]);
      const quitters = range(ahead).map(() => timed(virtual, apps[1], { waitMs: 500 }));
      await virtual.pass(100);
      const last = timed(virtual, apps[2], { waitMs: 2000 });
      await virtual.finish(Promise.all(quitters));
      expect(await virtual.finish(last)).toMatchObject({ reason: 'busy' });
      await release();
    }
  });

  test('has one holder after an operator has deleted its entries', async ({ virtual }) => {
    const apps = await addMany(virtual, 3);
    await hold(virtual, apps[0]);
    const steps: string[] = [];
    const work = (app) => async () => (steps.push('in'), await app.sleep(300), steps.push('out'));
    const calls = [1, 2, 1, 2].map((index) =>
      apps[index].locks.withLock('lock', work(apps[index])),
    );
    await virtual.pass(5000);
    virtual.ensemble.deleteAll('/zk-leader/sim/locks/lock');
    await virtual.finish(Promise.all(calls));
    expect(steps).toEqual(range(4).flatMap(() => ['in', 'out']));
  });

  test('is logged once for all its callers, with its holder', async ({ virtual }) => {
    const apps = await addMany(virtual, 2);
    const warnings = warningsOf(virtual);
    await hold(virtual, apps[0]);
    slowDown(apps[1], 20);
    for (const _ of range(500)) void timed(virtual, apps[1], {});
    await virtual.pass(31_000);
    expect(warnings).toEqual(
      [10, 30].map(
        (seconds) =>
          `r1: Still waiting for lock "lock" after ${seconds} s: "r0" has it, and 500 wait, 500 of them here.`,
      ),
    );
    virtual.ensemble.outage(100_000);
    await virtual.pass(61_000);
    expect(warnings.slice(2)).toEqual([
      'r1: Still waiting for lock "lock" after 90 s: ZooKeeper is unreachable.',
    ]);
  });
});

describe('a caller with a limit', () => {
  test.for(['waitMs', 'signal'])(
    'is answered in time among 500, over a slow link, by its %s',
    async (option, { virtual }) => {
      const apps = await addMany(virtual, 2);
      await hold(virtual, apps[0]);
      slowDown(apps[1], 20);
      const controller = new AbortController();
      virtual.timeline.after(200, () => controller.abort());
      const options = option === 'waitMs' ? { waitMs: 200 } : { signal: controller.signal };
      const results = await virtual.finish(
        Promise.all(range(500).map(() => timed(virtual, apps[1], options))),
      );
      expect(new Set(results.map(({ reason }) => reason))).toEqual(
        new Set([option === 'waitMs' ? 'busy' : 'AbortError']),
      );
      expect(Math.max(...results.map(({ tookMs }) => tookMs))).toBeLessThan(220);
      await virtual.until(() => entriesOf(virtual).length === 1, 1000);
    },
  );

  test.for<[string, (virtual, app) => unknown]>([
    ['down', ({ ensemble }) => ensemble.outage(60_000)],
    ['silent', (_, { member }) => (member.appRoute.cutUntilMs = Infinity)],
  ])('hears at its time that ZooKeeper is %s', async ([, cut], { virtual }) => {
    for (const isInUse of [false, true]) {
      const [app] = await addMany(virtual, 1);
      if (isInUse) await virtual.finish(timed(virtual, app, {}));
      cut(virtual, app);
      const { reason, tookMs } = await virtual.finish(timed(virtual, app, { waitMs: 2000 }));
      expect([reason, Math.round(tookMs / 100)]).toEqual(['unavailable', 20]);
      expect(await virtual.finish(timed(virtual, app, { waitMs: 0 }))).toMatchObject({
        reason: 'unavailable',
      });
    }
  });

  test('gets a free lock that is further away than its wait, or behind a reconnect', async ({
    virtual,
  }) => {
    const [app] = await addMany(virtual, 1);
    slowDown(app, 100);
    expect(await virtual.finish(timed(virtual, app, { waitMs: 5 }))).toMatchObject({
      reason: 'taken',
    });
    virtual.ensemble.outage(300);
    await virtual.pass(100);
    expect(await virtual.finish(timed(virtual, app, { waitMs: 0 }))).toMatchObject({
      reason: 'taken',
    });
  });

  test('that only tries gets a lock which has just been released elsewhere', async ({
    virtual,
  }) => {
    const apps = await addMany(virtual, 2);
    apps[1].member.appRoute.slow = { untilMs: Infinity, requestMs: 0, replyMs: 60 };
    const release = await hold(virtual, apps[0]);
    expect(await virtual.finish(timed(virtual, apps[1], { waitMs: 0 }))).toMatchObject({
      reason: 'busy',
    });
    await release();
    expect(await virtual.finish(timed(virtual, apps[1], { waitMs: 0 }))).toMatchObject({
      reason: 'taken',
    });
  });
});

test("a sweep of a dead app's locks that an outage cuts short goes on right after it", async ({
  virtual,
}) => {
  const { ensemble } = virtual;
  const locks = () => ensemble.read('children', '/zk-leader/sim/locks') ?? [];
  const [dead, next] = await addMany(virtual, 2);
  for (const index of range(200)) void dead.locks.withLock(`l${index}`, () => dead.sleep(Infinity));
  await virtual.until(() => locks().length === 200);
  dead.kill();
  await virtual.pass(1000);
  let left;
  ensemble.onRequest = () => {
    if (left !== undefined || locks().length > 150) return;
    left = locks().length;
    virtual.timeline.after(0, () => ensemble.outage(300));
  };
  await virtual.finish(next.locks.withLock('lock', () => {}));
  await virtual.until(() => locks().length === 0, 5000);
  expect(left).toBeGreaterThan(100);
});

/** A group's bytes, with the limits made a thousand times smaller. */
import { describe, expect, onTestFinished } from 'vitest';
import { range } from '../simulation/search';
import { DAY_MS, NEVER_DUE, test } from '../support/virtual';

const LIMITS = { TIGHT_BYTES: 150_000, CALLS_BYTES: 175_000, WORK_BYTES: 200_000, MAX_STACKS: 8 };
const FULL = 'The group is full';
const large = (mark) => `${mark}`.padEnd(2046, '"');

function bytesUnder(virtual, path) {
  const below = (virtual.ensemble.read('children', path) ?? []).map((name) =>
    bytesUnder(virtual, `${path}/${name}`),
  );
  return below.reduce(
    (sum, bytes) => sum + bytes,
    (virtual.ensemble.read('get', path)?.stat.dataBytes ?? 0) + path.length,
  );
}
const recordBytes = (virtual, { replica: { layout } }) =>
  ['jobs', 'schedules', 'tasks', 'handlers'].reduce(
    (sum, folder) => sum + bytesUnder(virtual, layout[folder]),
    0,
  );
const counted = (virtual, { replica }) =>
  JSON.parse(virtual.ensemble.read('get', replica.layout.usage).data).bytes;

/** Stores until a call is refused, and gives how many were not. */
async function fill(app, optionsOf) {
  for (let index = 0; index < 1000; index++) {
    const error = await app
      .call('schedule', `r${index}`, { handler: 'report', cron: NEVER_DUE, ...optionsOf(index) })
      .catch((thrown) => thrown);
    if (!error) continue;
    expect(error.message).toMatch(FULL);
    return index;
  }
  throw new Error('No call was refused.');
}

function boot(virtual, options, config = {}) {
  onTestFinished(virtual.limit({ 'zookeeper/limits': LIMITS }));
  return virtual.add({ handlers: { report: { run() {}, ...options } }, ...config });
}

describe('a full group', () => {
  test('refuses more data, and takes it once there is room', async ({ virtual }) => {
    const app = await boot(virtual, {});
    const count = await fill(app, (index) => ({ data: large(index) }));
    expect(count).toBeGreaterThan(25);
    expect(recordBytes(virtual, app)).toBeLessThan(LIMITS.CALLS_BYTES);
    await expect(app.call('trigger', 'r0', { data: large('') })).rejects.toThrow(FULL);
    await app.call('unschedule', 'r1');
    await app.call('schedule', 'new', { handler: 'report', cron: NEVER_DUE, data: large('new') });
    expect(await app.call('list')).toHaveLength(count);
  });

  test('goes on running, and stays in bounds whatever its runs leave', async ({ virtual }) => {
    let runs = 0;
    const run = async ({ checkpoint }) => {
      await checkpoint(large(++runs)).catch(({ message }) => expect(message).toMatch(FULL));
      throw new Error(`${runs}`.padEnd(2000, '\u0001'));
    };
    const app = await boot(virtual, { run, concurrency: 50 });
    const count = await fill(app, () => ({ cron: '0 * * * * *' }));
    let mostBytes = 0;
    for (const _ of range(25 * 6)) {
      await virtual.pass(10_000);
      mostBytes = Math.max(mostBytes, recordBytes(virtual, app));
    }
    expect(runs).toBe(25 * count);
    expect(mostBytes).toBeLessThan(LIMITS.WORK_BYTES);
    expect((await app.call('list')).filter(({ lastRun }) => lastRun.outcome !== 'failed')).toEqual(
      [],
    );
  });

  test('records a tick as missed whose shards would not fit', async ({ virtual }) => {
    const app = await boot(virtual, { shards: 100 });
    for (const name of 'ab')
      await app.call('schedule', name, { handler: 'report', cron: NEVER_DUE });
    const outcomeOf = async (name) => virtual.finish((await app.call('trigger', name)).ended());
    expect(await outcomeOf('a')).toMatchObject({ outcome: 'succeeded' });
    expect(await outcomeOf('b')).toMatchObject({
      outcome: 'missed',
      error: expect.stringMatching('too full'),
    });
    expect(await outcomeOf('a')).toMatchObject({ outcome: 'succeeded' });
  });

  test('lets one-offs with data come and go', async ({ virtual }) => {
    onTestFinished(virtual.limit({ 'jobs/state/expiry': { REMEMBERED_FOR_MS: 0 } }));
    let runs = 0;
    const app = await boot(virtual, { run: () => runs++ });
    for (const index of range(200))
      await app.call('schedule', `r${index}`, {
        handler: 'report',
        at: new Date(virtual.nowMs),
        data: large(index),
      });
    await virtual.until(() => runs === 200);
    expect(recordBytes(virtual, app)).toBeLessThan(LIMITS.CALLS_BYTES);
  });
});

describe("the count of a group's bytes", () => {
  test('follows all kinds of writes, and is back where it began once all is gone', async ({
    virtual,
  }) => {
    const run = ({ checkpoint }) =>
      checkpoint(large('')).then(() => Promise.reject(new Error('no')));
    const app = await boot(virtual, { run, shards: 2 });
    const { access } = app.replica;
    const count = (): Promise<number> =>
      virtual.finish(virtual.library.load('work/footprint').countGroup(access));
    const unpaid = async () =>
      (await count()) - (counted(virtual, app) - access.budget.creditBytes);
    const [before, unpaidBefore] = [await count(), await unpaid()];
    for (const index of range(4)) {
      for (const data of [large(index), 'small', large('again')])
        await app.call('schedule', `r${index}`, { handler: 'report', cron: NEVER_DUE, data });
      await app.call('trigger', `r${index}`, { data: large('trigger') });
    }
    await virtual.pass(1000);
    expect(await count()).toBeGreaterThan(before + 50_000);
    expect([await unpaid(), unpaidBefore <= 0]).toEqual([unpaidBefore, true]);
    for (const index of range(4)) await app.call('unschedule', `r${index}`);
    await virtual.pass(11 * 60_000);
    expect([await count(), await unpaid()]).toEqual([before, unpaidBefore]);
  });

  test('is made anew when it is lost, and each day', async ({ virtual }) => {
    const first = await boot(virtual, {});
    for (const index of range(10))
      await first.call('schedule', `r${index}`, {
        handler: 'report',
        cron: NEVER_DUE,
        data: large(index),
      });
    await virtual.finish(first.close());
    virtual.ensemble.deleteAll(first.replica.layout.usage);
    const store = async (name) => {
      const app = await virtual.add({ handlers: { report: { run() {} } } });
      for (const mark of 'abc')
        await app.call('schedule', name + mark, {
          handler: 'report',
          cron: NEVER_DUE,
          data: large(mark),
        });
      await virtual.pass(1000);
      await virtual.finish(app.close());
      return counted(virtual, app) / recordBytes(virtual, app);
    };
    expect(await store('x')).toBeGreaterThan(1);
    for (const index of range(10))
      virtual.ensemble.deleteAll(`${first.replica.layout.schedules}/r${index}`);
    const before = counted(virtual, first);
    await virtual.pass(DAY_MS);
    await store('y');
    expect(counted(virtual, first)).toBeLessThan(before);
  });
});

describe('failures', () => {
  async function failAll(virtual, errorOf) {
    const app = await boot(virtual, { run: ({ job }) => Promise.reject(errorOf(job)) });
    const names = range(30).map((index) => `tenant-${index}.`);
    for (const name of names)
      await app.call('schedule', name, { handler: 'report', at: new Date(virtual.nowMs) });
    await virtual.pass(1000);
    const { failures, frames } = app.replica.layout;
    const stacks = [];
    for (const name of names) stacks.push((await app.call('history', name))[0].stack);
    return {
      names,
      stacks,
      counts: [failures, frames].map((folder) => virtual.ensemble.read('children', folder).length),
    };
  }
  const errorAt = (message, cause?) =>
    Object.assign(new TypeError(message, { cause }), {
      stack: `TypeError: ${message}\n    at send (report.js:1:1)`,
    });

  test('that are alike share their stack, and each shows its own message', async ({ virtual }) => {
    const { names, stacks, counts } = await failAll(virtual, (job) =>
      errorAt(`no mail for ${job}`),
    );
    expect(counts).toEqual([1, 1]);
    expect(stacks).toEqual(
      names.map((name) => `TypeError: no mail for ${name}\n    at send (report.js:1:1)`),
    );
  });

  test("that all differ are bounded, and each shows its frames and no other's text", async ({
    virtual,
  }) => {
    const { names, stacks, counts } = await failAll(virtual, (job) =>
      errorAt('no mail', errorAt(`${job} is gone`)),
    );
    expect(counts).toEqual([LIMITS.MAX_STACKS, 1]);
    expect(
      stacks.map((stack) => [stack.match(/tenant-\d+\./g), stack.includes('at send')]),
    ).toEqual(names.map((name) => [[name], true]));
  });
});

/** What a handler can say of its next attempt, on the virtual clock. */
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { InvalidRequestError, NonRetryableError, RetryAfterError } from 'nestjs-zk-leader';
import { describe, expect } from 'vitest';
import { plant } from '../simulation/search';
import { MINUTE_MS, test } from '../support/virtual';

/** Each attempt at "a" throws the next of `errors`. */
async function sending(virtual, errors: any[], options = {}) {
  const runs: any[] = [];
  const run = ({ job, attempt, shard }) => {
    runs.push({ job, attempt, shard: shard?.index, atMs: virtual.nowMs });
    if (job === 'a' && !shard?.index && errors[attempt - 1]) throw errors[attempt - 1];
  };
  const config = { handlers: { send: { ...options, run } } };
  const app = await virtual.add(config);
  const store = (name, timing: any = { at: new Date(virtual.nowMs) }) =>
    app.call('schedule', name, { handler: 'send', ...timing });
  const gaps = () =>
    runs.slice(1).map(({ atMs }, index) => Math.round((atMs - runs[index].atMs) / 1000));
  return { app, config, runs, store, gaps };
}
const outcomesOf = async (app) =>
  (await app.call('history', 'a')).map(({ outcome }) => outcome).toReversed();

test('NonRetryableError fails the tick with no further attempt', async ({ virtual }) => {
  const { app, store } = await sending(
    virtual,
    [new Error('once'), new NonRetryableError('closed', { cause: new Error('410') })],
    { retries: 5 },
  );
  await store('a');
  await virtual.pass(MINUTE_MS);
  expect(await outcomesOf(app)).toEqual(['failed', 'failed']);
  expect(await app.call('get', 'a')).toMatchObject({
    state: 'failing',
    lastRun: { error: 'closed: 410' },
  });
});

/** The errors of a second copy of the package. */
function secondCopy() {
  const dist = plant([[], [], []]);
  const errors = require(join(dist, 'jobs/retry.errors.js'));
  rmSync(dist, { recursive: true });
  return errors;
}

test.for<[string, (name: string, argument) => unknown]>([
  ['from a second copy of the package', (name, argument) => new (secondCopy()[name])(argument)],
  [
    'as a subclass from a second copy',
    (name, argument) =>
      new (
        class extends secondCopy()[name] {
          name = 'Own';
        } as any
      )(argument),
  ],
  [
    "as the cause of another error's cause",
    (name, argument) => {
      const cause = new { NonRetryableError, RetryAfterError }[name](argument);
      return new Error('outer', { cause: new Error('inner', { cause }) });
    },
  ],
])('both errors are heeded %s', async ([, make], { virtual }) => {
  const errors = [make('RetryAfterError', 30_000), make('NonRetryableError', 'closed')];
  const { app, store, gaps } = await sending(virtual, errors, { retries: 5 });
  await store('a');
  await virtual.pass(MINUTE_MS);
  expect([await outcomesOf(app), gaps()]).toEqual([['postponed', 'failed'], [30]]);
});

test('of the two in one chain of causes, the outer is heeded', async ({ virtual }) => {
  const error = new NonRetryableError('enough', { cause: new RetryAfterError(1000) });
  const { app, store } = await sending(virtual, [error], { retries: 5 });
  await store('a');
  await virtual.pass(MINUTE_MS);
  expect(await outcomesOf(app)).toEqual(['failed']);
});

describe('a backoff', () => {
  test('doubles from its first wait to its longest', async ({ virtual }) => {
    const { store, gaps } = await sending(virtual, Array(9).fill(new Error('no')), {
      retries: 4,
      backoff: { firstMs: 30_000, maxMs: '150000' },
    });
    await store('a');
    await virtual.pass(10 * MINUTE_MS);
    expect(gaps()).toEqual([30, 60, 120, 150]);
  });

  test('that is long does not begin again with a deploy, and holds up no trigger for good', async ({
    virtual,
  }) => {
    const { app, config, runs, store, gaps } = await sending(virtual, [new Error('no')], {
      retries: 1,
      backoff: { firstMs: 8 * MINUTE_MS },
    });
    await store('a');
    await virtual.pass(1000);
    await app.call('trigger', 'a');
    await virtual.pass(6 * MINUTE_MS);
    await virtual.add(config);
    await virtual.finish(app.close());
    await virtual.until(() => runs.length === 3, 3 * MINUTE_MS);
    expect(gaps()).toEqual([480, 0]);
  });
});

describe('RetryAfterError', () => {
  test('postpones the attempt, which is no failure and uses up no retry', async ({ virtual }) => {
    const errors = [
      new RetryAfterError(5000),
      new Error('no'),
      new RetryAfterError(-1),
      new RetryAfterError(7000),
      new Error('no'),
    ];
    const { app, store, gaps } = await sending(virtual, errors, { retries: 1 });
    await store('a');
    await virtual.pass(2000);
    expect([virtual.errors, (await app.status()).troubles]).toEqual([[], []]);
    await virtual.pass(MINUTE_MS);
    expect(gaps()).toEqual([5, 1, 0, 7]);
    expect(await outcomesOf(app)).toEqual([
      'postponed',
      'failed',
      'postponed',
      'postponed',
      'failed',
    ]);
  });

  test('holds no slot, outlasts a deploy and a death, and is no trouble meanwhile', async ({
    virtual,
  }) => {
    const { app, config, runs, store } = await sending(
      virtual,
      [new RetryAfterError(5 * MINUTE_MS)],
      { concurrency: 1 },
    );
    await store('a', { everyMs: MINUTE_MS });
    await virtual.until(() => runs.length === 1);
    await store('b');
    await virtual.until(() => runs.length === 2, 500);
    const second = await virtual.add(config);
    await virtual.finish(app.close());
    await virtual.pass(3 * MINUTE_MS);
    const third = await virtual.add(config);
    second.kill('host');
    const { state, nextRunAt } = await third.call('get', 'a');
    expect([state, (await third.status()).troubles]).toEqual(['waiting', []]);
    await virtual.until(() => runs.length >= 3);
    expect(runs[2]).toMatchObject({ job: 'a', attempt: 2 });
    expect(
      [nextRunAt - runs[0].atMs, runs[2].atMs - runs[0].atMs].map((ms) => Math.round(ms / 1000)),
    ).toEqual([300, 300]);
  });

  test.for([undefined, 2])('outlasts a pause, with %s shards', async (shards, { virtual }) => {
    const { app, store } = await sending(virtual, [new RetryAfterError(5000)], { shards });
    await store('a');
    await virtual.pass(1000);
    await app.call('pause', 'a');
    await virtual.pass(10_000);
    await app.call('resume', 'a');
    await virtual.pass(1000);
    expect(await outcomesOf(app)).toEqual(shards ? ['succeeded'] : ['postponed', 'succeeded']);
  });

  test.for([undefined, 2])('is ended by cancel, with %s shards', async (shards, { virtual }) => {
    const { app, runs, store } = await sending(virtual, [new RetryAfterError(5000)], { shards });
    await store('a');
    await virtual.pass(1000);
    await app.call('cancel', 'a');
    await virtual.pass(10_000);
    expect([runs.length, (await outcomesOf(app)).at(-1)]).toEqual([shards ?? 1, 'cancelled']);
  });

  test('takes a Date, and refuses what is no time', () => {
    expect(new RetryAfterError(new Date(Date.now() + 3_600_000)).delayMs).toBeGreaterThan(
      3_000_000,
    );
    for (const after of [NaN, Infinity, '60', undefined, new Date(NaN)] as any[])
      expect(() => new RetryAfterError(after)).toThrow(InvalidRequestError);
  });
});

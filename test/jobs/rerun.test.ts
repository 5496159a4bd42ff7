/** Running a tick again. */
import { RetryAfterError } from 'nestjs-zk-leader';
import { describe, expect } from 'vitest';
import { NEVER_DUE, test } from '../support/virtual';

const TICK = new Date(Date.UTC(2026, 0, 1, 0, 0, 10));
const AT_TICK = '10 0 0 1 1 *';

/** Bills 50 tenants in each shard, and fails at the 41st while `broken` has that shard. */
async function billing(virtual, options = {}) {
  const state = { invoices: [] as any[], broken: [0] };
  const run = async ({
    lastCheckpoint = 0,
    checkpoint,
    data,
    shard: { index } = { index: 0 },
  }: any) => {
    for (let tenant = lastCheckpoint + 1; tenant <= 50; tenant++) {
      if (tenant === 41 && state.broken.includes(index)) throw new Error('the ledger is down');
      state.invoices.push({ tenant, data, index });
      if (tenant % 10 === 0) await checkpoint(tenant);
    }
  };
  const app = await virtual.add({ jobs: { billing: { cron: AT_TICK, ...options, run } } });
  const trigger = async (request) =>
    virtual.finish((await app.call('trigger', 'billing', request)).ended());
  return Object.assign(state, { app, trigger });
}

describe('a tick that has failed', () => {
  test.for([
    [false, 50],
    [true, 90],
  ])('and is run again with fresh: %s makes %i invoices', async ([fresh, count], { virtual }) => {
    const state = await billing(virtual, { retries: 1 });
    await virtual.pass(15_000);
    state.broken = [];
    expect(await state.trigger({ scheduledAt: TICK, fresh })).toMatchObject({
      outcome: 'succeeded',
    });
    expect(state.invoices).toHaveLength(count);
  });

  test('carries on only in the shards that did not succeed, as often as it takes', async ({
    virtual,
  }) => {
    const state = await billing(virtual, { shards: 3 });
    state.broken = [0, 2];
    await virtual.pass(15_000);
    state.broken = [2];
    expect((await state.trigger({ scheduledAt: TICK })).error).toMatch(/^shard 2: /);
    state.broken = [];
    expect(await state.trigger({ scheduledAt: TICK })).toMatchObject({ outcome: 'succeeded' });
    expect(new Set(state.invoices.map(({ index, tenant }) => `${index} ${tenant}`)).size).toBe(150);
    expect(state.invoices).toHaveLength(150);
  });

  test("keeps its trigger's data", async ({ virtual }) => {
    const state = await billing(virtual, { cron: NEVER_DUE });
    const { scheduledAt } = await state.trigger({ data: { dryRun: true } });
    state.broken = [];
    await state.trigger({ scheduledAt });
    expect(state.invoices.map(({ data }) => data)).toEqual(Array(50).fill({ dryRun: true }));
  });

  test('is refused once its progress is no longer kept, unless it is to start over', async ({
    virtual,
  }) => {
    const state = await billing(virtual);
    await virtual.pass(15_000);
    for (let count = 0; count < 8; count++) await state.trigger({});
    await expect(state.trigger({ scheduledAt: TICK })).rejects.toThrow(
      /no longer known.*fresh: true/,
    );
    state.broken = [];
    expect(await state.trigger({ scheduledAt: TICK, fresh: true })).toMatchObject({
      outcome: 'succeeded',
    });
  });

  test('runs once more, however often that is asked for meanwhile', async ({ virtual }) => {
    const state = await billing(virtual);
    await virtual.pass(15_000);
    state.broken = [];
    const ask = () => state.app.jobs.trigger('billing', { scheduledAt: TICK });
    const runs = await virtual.finish(Promise.all([ask(), ask(), ask()]));
    await virtual.finish(Promise.all(runs.map((run) => run.ended())));
    expect(state.invoices).toHaveLength(50);
  });
});

test('a tick that is cancelled and asked for at once carries on from its very last checkpoint', async ({
  virtual,
}) => {
  const seen = [];
  const run = async ({ lastCheckpoint, checkpoint, signal }, app) => {
    if (seen.push(lastCheckpoint) > 1) return;
    await app.sleep(Infinity, signal);
    await app.sleep(500);
    await checkpoint('last');
  };
  const app = await virtual.add({ jobs: { job: { cron: AT_TICK, run } } });
  await virtual.until(() => seen.length === 1);
  await app.call('cancel', 'job');
  await app.call('trigger', 'job', { scheduledAt: TICK });
  await virtual.pass(2000);
  expect(seen).toEqual([undefined, 'last']);
});

test.for(['a slot', 'the end of a pause'])(
  'asking for a one-off that waits for %s adds no run',
  async (cause, { virtual }) => {
    const names = [];
    const run = ({ job }, app) => (names.push(job), app.sleep(2000));
    const app = await virtual.add({ handlers: { work: { concurrency: 1, run } } });
    await app.call('schedule', 'first', { handler: 'work', at: new Date(+TICK - 100) });
    await app.call('schedule', 'job', { handler: 'work', at: TICK });
    if (cause !== 'a slot') await app.call('pause', 'job');
    await virtual.pass(+TICK + 100 - virtual.nowMs);
    const asked = await app.call('trigger', 'job', { scheduledAt: TICK });
    expect(await virtual.finish(asked.ended())).toMatchObject({ outcome: 'succeeded' });
    await app.call('resume', 'job');
    await virtual.pass(5000);
    expect(names).toEqual(['first', 'job']);
  },
);

test('a tick that is asked for again does not lapse with the first request', async ({
  virtual,
}) => {
  const ticks = [];
  const run = ({ scheduledAt }) => void ticks.push(scheduledAt);
  const config = { jobs: { billing: { cron: NEVER_DUE, run } } };
  await virtual.finish((await virtual.add(config)).close());
  const web = await virtual.add({ autoJoin: false });
  const scheduledAt = new Date(virtual.nowMs - 1000);
  for (const waitMs of [4 * 60_000, 2 * 60_000]) {
    await web.call('trigger', 'billing', { scheduledAt });
    await virtual.pass(waitMs);
  }
  await virtual.add(config);
  await virtual.pass(10_000);
  expect(ticks).toEqual([scheduledAt]);
});

test('a fresh start of a running tick is a run of its own', async ({ virtual }) => {
  const seen = [];
  const run = async ({ lastCheckpoint, checkpoint }, app) => {
    seen.push(lastCheckpoint);
    await checkpoint('half');
    await app.sleep(2000);
  };
  const app = await virtual.add({ jobs: { job: { cron: AT_TICK, run } } });
  await virtual.until(() => seen.length === 1);
  await app.call('trigger', 'job', { scheduledAt: TICK, fresh: true });
  await virtual.pass(10_000);
  expect(seen).toEqual([undefined, undefined]);
});

test('a fresh start of a postponed tick is a run of its own, and each has its own wait', async ({
  virtual,
}) => {
  const starts = [];
  const run = ({ attempt }) => {
    starts.push({ attempt, second: Math.round((virtual.nowMs - +TICK) / 1000) });
    if (attempt === 1) throw new RetryAfterError(20_000);
  };
  const app = await virtual.add({ jobs: { job: { cron: AT_TICK, run } } });
  await virtual.pass(+TICK + 5000 - virtual.nowMs);
  await app.call('pause', 'job');
  await app.call('trigger', 'job', { scheduledAt: TICK, fresh: true });
  await virtual.until(() => starts.length === 2);
  await app.call('trigger', 'job', { scheduledAt: TICK });
  await virtual.pass(60_000);
  expect(starts).toEqual([
    { attempt: 1, second: 0 },
    { attempt: 1, second: 5 },
    { attempt: 2, second: 20 },
    { attempt: 2, second: 25 },
  ]);
});

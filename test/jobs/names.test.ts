/** Jobs, schedules and tasks share their names. */
import { describe, expect } from 'vitest';
import { NEVER_DUE, test } from '../support/virtual';

const EVERY_SECOND = '* * * * * *';

function work() {
  const runs: [string, number?][] = [];
  const note =
    (kind) =>
    ({ scheduledAt }) =>
      void runs.push([kind, +scheduledAt]);
  return {
    runs,
    kinds: () => [...new Set(runs.splice(0).map(([kind]) => kind))],
    handlers: { sync: { run: note('stored') } },
    jobs: { sync: { cron: EVERY_SECOND, run: note('declared') } },
    tasks: {
      sync: { run: ({ signal }, app) => (runs.push(['task']), app.sleep(Infinity, signal)) },
    },
  };
}

async function deploy(virtual, config) {
  for (const app of virtual.apps.filter(({ process }) => process.isAlive))
    await virtual.finish(app.close());
  return virtual.add(config);
}

describe('after a deploy', () => {
  test('that makes a job of a task, a pause from anywhere reaches the job', async ({ virtual }) => {
    const { jobs, tasks, kinds } = work();
    await virtual.add({ tasks });
    await deploy(virtual, { jobs });
    const script = await virtual.add({ autoJoin: false });
    await script.call('pause', 'sync');
    await virtual.pass(100);
    kinds();
    await virtual.pass(3000);
    expect(kinds()).toEqual([]);
    expect(await script.status()).toMatchObject({ jobs: [{ state: 'paused' }], tasks: [] });
  });

  test('that makes a task of a job, its leftover record takes no trigger', async ({ virtual }) => {
    const { jobs, tasks } = work();
    await virtual.add({ jobs });
    const app = await deploy(virtual, { tasks });
    await expect(app.call('trigger', 'sync')).rejects.toThrow('There is no job "sync"');
    expect(await app.status()).toMatchObject({ jobs: [], tasks: [{ state: 'running' }] });
  });

  test.for([
    ['jobs', 'declared'],
    ['tasks', 'task'],
  ])(
    "whose %s have a schedule's name, the schedule runs until it is removed",
    async ([field, kind], { virtual }) => {
      const { handlers, kinds, ...declared } = work();
      const before = await virtual.add({ handlers });
      await before.call('schedule', 'sync', { handler: 'sync', cron: EVERY_SECOND });
      const app = await deploy(virtual, { handlers, [field]: declared[field] });
      await virtual.pass(3000);
      expect(kinds()).toEqual(['stored']);
      expect(virtual.errors).toEqual([expect.stringMatching(/^"sync": .* only the schedule runs/)]);
      expect(await app.status()).toMatchObject({
        jobs: [{ conflict: expect.stringContaining('only the schedule runs') }],
        troubles: [{ problem: 'conflicting', name: 'sync' }],
      });

      await app.call('unschedule', 'sync');
      await virtual.pass(3000);
      expect([kinds().slice(-1), (await app.status()).troubles]).toEqual([[kind], []]);
      await expect(
        app.call('schedule', 'sync', { handler: 'sync', cron: NEVER_DUE }),
      ).rejects.toThrow('has that name');
    },
  );

  test("that replaces a schedule's handler by a job, the schedule keeps its name until it is removed", async ({
    virtual,
  }) => {
    const { handlers, jobs, runs } = work();
    const first = await virtual.add({ handlers });
    await first.call('schedule', 'sync', { handler: 'sync', cron: EVERY_SECOND });
    const next = await virtual.add({ jobs });
    await virtual.pass(2500);
    await virtual.finish(first.close());
    const { length } = runs;
    await virtual.pass(5000);
    expect([runs.length, (await next.status()).troubles]).toMatchObject([
      length,
      [{ problem: 'conflicting' }],
    ]);
    await next.call('unschedule', 'sync');
    await virtual.pass(2500);
    const ticks = runs.map(([, tick]) => tick);
    expect(ticks).toEqual([...new Set(ticks)]);
    expect(
      runs.map(([kind]) => kind).filter((kind, index, all) => kind !== all[index - 1]),
    ).toEqual(['stored', 'declared']);
  });

  test('a one-off that has finished keeps its name from no job', async ({ virtual }) => {
    const { handlers, jobs, kinds } = work();
    const before = await virtual.add({ handlers });
    await before.call('schedule', 'sync', { handler: 'sync', at: new Date(virtual.nowMs) });
    await virtual.pass(1000);
    await deploy(virtual, { handlers, jobs });
    await virtual.pass(2000);
    expect([kinds(), virtual.errors]).toEqual([['stored', 'declared'], []]);
  });
});

test('an unknown name costs a few requests, and its error names no other', async ({ virtual }) => {
  const app = await virtual.add({ handlers: work().handlers });
  const store = (index) =>
    app.jobs.schedule(`tenant ${index}`, { handler: 'sync', cron: NEVER_DUE });
  await virtual.finish(Promise.all(Array.from({ length: 200 }, (_, index) => store(index))));
  await virtual.pass(3000);
  virtual.requests = [];
  await expect(app.call('history', 'nobody')).rejects.toThrow(/^There is no job "nobody"\.$/);
  expect(virtual.requests.length).toBeLessThan(10);
});

test('1,000 schedules with names of control characters are stored, and all run', async ({
  virtual,
}) => {
  const { handlers, runs } = work();
  await virtual.add({ handlers });
  const web = await virtual.add({ handlers, autoJoin: false });
  const at = new Date(virtual.nowMs);
  const store = (index) =>
    web.jobs.schedule(`${index}`.padEnd(200, '\u0001'), { handler: 'sync', at });
  await virtual.finish(Promise.all(Array.from({ length: 1000 }, (_, index) => store(index))));
  await virtual.until(() => runs.length === 1000, 60_000);
  expect(virtual.ensemble.read('get', web.replica.layout.commands).data.length).toBeLessThan(
    132_000,
  );
});

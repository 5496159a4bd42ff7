/** `get` and `list`, on the virtual clock. */
import fc from 'fast-check';
import { expect } from 'vitest';
import { NEVER_DUE, test } from '../support/virtual';

const range = (count) => [...Array(count).keys()];
const config = {
  handlers: {
    report: { run() {} },
    remind: { run: () => Promise.reject(new Error('on purpose')) },
  },
  jobs: { 'report:all': { cron: NEVER_DUE, run() {} }, reports: { cron: NEVER_DUE, run() {} } },
  tasks: { inbox: { run: ({ signal }, app) => app.sleep(Infinity, signal) } },
};
const storeAll = (virtual, app, names: string[], optionsOf) =>
  virtual.finish(
    Promise.all(names.map((name, index) => app.jobs.schedule(name, optionsOf(index)))),
  );

test('get gives a job with its state and its whole data, in a few requests', async ({
  virtual,
}) => {
  const app = await virtual.add(config);
  const data = { text: 'x'.repeat(4000) };
  await storeAll(
    virtual,
    app,
    range(300).map((index) => `report:${index}`),
    () => ({ handler: 'report', cron: NEVER_DUE, data }),
  );
  await app.call('pause', 'report:7');
  await virtual.pass(100);
  const asked = [];
  const { session } = app.replica.records;
  session.on('succeeded', (op) => asked.push(op));
  const job = await app.call('get', 'report:7');
  expect(asked.length).toBeLessThan(10);
  expect(job).toMatchObject({
    name: 'report:7',
    state: 'paused',
    handler: 'report',
    data,
    history: [],
  });
  expect(await app.call('list', { state: 'paused' })).toEqual([job]);
  expect(await app.call('get', 'reports')).toMatchObject({ state: 'ok', owner: 'r0' });
  await app.call('unschedule', 'report:7');
  for (const name of ['report:7', 'report:', 'inbox'])
    expect(await app.call('get', name)).toBeUndefined();
});

test('any filters give what the whole list has of them, in order of name', async ({ virtual }) => {
  const app = await virtual.add(config);
  const text = fc.string({
    unit: fc.constantFrom('a', 'B', ':', '_', '.', '~', ' ', '账', '😀', 'report:', 'x'.repeat(31)),
    maxLength: 4,
  });
  const names = [...new Set(fc.sample(text, { seed: 1, numRuns: 300 }))].filter(Boolean);
  await storeAll(virtual, app, names, (index) => ({
    handler: index % 3 ? 'report' : 'remind',
    ...(index % 2 ? { cron: NEVER_DUE } : { at: new Date(virtual.nowMs) }),
  }));
  await virtual.pass(2000);
  const all = await app.call('list');
  expect(all.map(({ name }) => name)).toEqual([...names, 'report:all', 'reports'].toSorted());

  const prefix = fc
    .tuple(fc.constantFrom(...names), fc.nat(35))
    .map(([name, length]) => name.slice(0, length));
  const query = fc.record(
    {
      handler: fc.constantFrom('report', 'remind', 'none'),
      prefix,
      state: fc.constantFrom('ok', 'failing'),
      limit: fc.integer({ min: 1, max: 30 }),
      after: text,
    },
    { requiredKeys: [] },
  );
  const queries: any[] = fc.sample(query, { seed: 1, numRuns: 150 });
  const expected = queries.map(({ handler, prefix: start = '', state, limit, after = '' }) =>
    all
      .filter(
        (job) => (handler ?? job.handler) === job.handler && (state ?? job.state) === job.state,
      )
      .flatMap(({ name }) => (name.startsWith(start) && name > after ? name : []))
      .slice(0, limit),
  );
  const namesOf = (each) => app.jobs.list(each).then((jobs) => jobs.map(({ name }) => name));
  expect(expected.filter(({ length }) => length > 0).length).toBeGreaterThan(40);
  expect(await virtual.finish(Promise.all(queries.map(namesOf)))).toEqual(expected);
  for (const [index, each] of queries.entries())
    expect(await virtual.finish(namesOf(each))).toEqual(expected[index]);
});

test('fifty lists read each record once, and a prefix reads only its own', async ({ virtual }) => {
  const app = await virtual.add(config);
  await storeAll(
    virtual,
    app,
    range(500).map((index) => `report:${index}`),
    () => ({ handler: 'report', cron: NEVER_DUE }),
  );
  await virtual.pass(100);
  const readsOf = async (calls) => {
    virtual.requests = [];
    await virtual.finish(Promise.all(calls()));
    return virtual.requests.filter((path) => path.includes('/schedules/')).length;
  };
  expect(
    await readsOf(() =>
      range(50).map((index) => app.jobs.list({ limit: 5, after: `report:${index}` })),
    ),
  ).toBe(500);
  expect(await readsOf(() => [app.jobs.list({ prefix: 'report:42' })])).toBe(11);
});

test('a list has what was stored before its call, although another is under way', async ({
  virtual,
}) => {
  const app = await virtual.add(config);
  await storeAll(
    virtual,
    app,
    range(3000).map((index) => `r${index}`),
    () => ({ handler: 'report', cron: NEVER_DUE }),
  );
  const other = await virtual.add({ autoJoin: false });
  for (const index of range(4)) {
    void app.jobs.list({ limit: 1 });
    await other.call('schedule', `new${index}`, { handler: 'remind', cron: NEVER_DUE });
    expect(await app.call('list', { handler: 'remind' })).toHaveLength(index + 1);
  }
});

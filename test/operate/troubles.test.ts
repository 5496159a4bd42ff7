/** "Green means done": what is trouble, and what ends it. */
import { describe, expect } from 'vitest';
import { range } from '../simulation/search';
import { HOUR_MS, MINUTE_MS, NEVER_DUE, test } from '../support/virtual';

const EACH_MINUTE = '0 * * * * *';
const CODE = {
  handlers: { report: { run: () => {} } },
  jobs: { nightly: { cron: EACH_MINUTE, run: () => {} } },
  tasks: { consumer: { run: ({ signal }, app) => app.sleep(Infinity, signal) } },
};
const store = (app, name, options = {}) =>
  app.call('schedule', name, { handler: 'report', ...options });
const summaryOf = async (app) => (await app.status()).summary;

describe('work with no replica', () => {
  async function afterTheWorker(virtual) {
    const web = await virtual.add();
    const worker = await virtual.add(CODE);
    await store(web, 'due', { cron: EACH_MINUTE });
    await store(web, 'later', { cron: NEVER_DUE });
    await virtual.finish(worker.close());
    return web;
  }

  test('is a note at first, trouble after a minute, and logged once', async ({ virtual }) => {
    const web = await afterTheWorker(virtual);
    await virtual.pass(30_000);
    expect(await web.status()).toMatchObject({
      summary: [],
      notes: [
        'Handler "report" is on no replica, so its schedules will not run.',
        'Job "nightly" is on no replica, and will not run.',
      ],
      jobs: range(3).map(() => ({ state: 'unowned', nextRunAt: undefined })),
    });
    await virtual.pass(HOUR_MS);
    const summary = await summaryOf(web);
    expect(summary).toEqual([
      expect.stringMatching(/^Job "nightly" is due, and on no replica. .*prune.*pause.*cancel/),
      expect.stringMatching(/^Task "consumer" is due, and on no replica/),
      expect.stringMatching(
        /^Handler "report": 1 of 2 schedules is due, and no replica has the handler/,
      ),
    ]);
    expect(virtual.errors.toSorted()).toEqual(summary.toSorted());

    virtual.requests = [];
    await virtual.pass(HOUR_MS);
    expect(virtual.requests.filter((path) => /jobs|schedules|handlers/.test(path))).toEqual([]);
    const worker = await virtual.add(CODE);
    await virtual.pass(2 * MINUTE_MS);
    expect(await summaryOf(web)).toEqual([]);
    worker.kill('host');
    await virtual.pass(HOUR_MS);
    expect(virtual.errors).toHaveLength(6);
  });

  test('ends with a pause and a cancel, or with a prune and an unschedule', async ({ virtual }) => {
    const web = await afterTheWorker(virtual);
    for (const name of ['nightly', 'later']) await web.call('trigger', name);
    for (const target of ['nightly', 'consumer', { handler: 'report' }])
      await web.call('pause', target);
    await virtual.pass(2 * MINUTE_MS);
    expect(await summaryOf(web)).toHaveLength(2);
    for (const name of ['nightly', 'later']) await web.call('cancel', name);
    expect(await summaryOf(web)).toEqual([]);

    for (const target of ['nightly', 'consumer', { handler: 'report' }])
      await web.call('resume', target);
    await virtual.pass(3 * MINUTE_MS);
    expect(await summaryOf(web)).toHaveLength(3);
    await expect(web.call('prune', 'due')).rejects.toThrow('Unschedule it');
    for (const name of ['nightly', 'consumer'])
      expect(await web.call('prune', name)).toEqual([name]);
    expect(await web.call('unschedule', { handler: 'report' })).toBe(2);
    expect(await web.status()).toMatchObject({ summary: [], notes: [] });
  });

  test('is trouble also if the only replica has died during its only run', async ({ virtual }) => {
    const web = await virtual.add();
    const worker = await virtual.add({
      handlers: { report: { run: (_, app) => app.sleep(Infinity) } },
    });
    await store(web, 'once', { at: new Date(virtual.nowMs) });
    await virtual.pass(1000);
    worker.kill('host');
    await virtual.pass(2 * MINUTE_MS);
    expect(await web.status()).toMatchObject({
      jobs: [{ state: 'unowned' }],
      troubles: [{ problem: 'unowned' }],
    });
  });
});

test("a spread handler is overdue if one replica's slots hang, although the other's move", async ({
  virtual,
}) => {
  const codeOf = (workMs) => ({
    handlers: {
      report: { placement: 'spread', concurrency: 1, run: (_, app) => app.sleep(workMs) },
    },
  });
  const app = await virtual.add(codeOf(5000));
  await virtual.add(codeOf(Infinity));
  for (const index of range(80)) await store(app, `r${index}`, { at: new Date(virtual.nowMs) });
  await virtual.pass(80_000);
  const { troubles, jobs } = await app.status();
  const held = jobs.filter(({ owner, state }) => owner === 'r1' && state === 'waiting');
  expect(troubles).toMatchObject([{ problem: 'overdue', count: held.length }]);
});

test("failures stay in the summary during a handler's pause, and their own pause makes them a note", async ({
  virtual,
}) => {
  const run = () => Promise.reject(new Error('no ledger'));
  const app = await virtual.add({ handlers: { report: { run } } });
  for (const name of ['a', 'b']) await store(app, name, { at: new Date(virtual.nowMs) });
  await virtual.pass(1000);
  await app.call('pause', { handler: 'report' });
  await app.call('pause', 'b');
  expect(await app.status()).toMatchObject({
    summary: ['Handler "report": 1 of 2 schedules is failing.'],
    notes: [
      expect.stringMatching('is paused'),
      expect.stringMatching('1 schedule paused after a failure'),
    ],
    jobs: range(2).map(() => ({
      state: 'paused',
      trouble: 'failed:',
      lastFailure: { error: 'no ledger' },
    })),
  });
});

test('the runbook ends green: a pause of the handler over several ticks, a retry, a resume', async ({
  virtual,
}) => {
  let isBroken = true;
  const run = (_, app) => (isBroken ? Promise.reject(new Error('no ledger')) : app.sleep(5000));
  const app = await virtual.add({ handlers: { report: { concurrency: 1, run } } });
  for (const name of ['a', 'b']) await store(app, name, { cron: EACH_MINUTE });
  await virtual.pass(MINUTE_MS + 10_000);
  await app.call('pause', { handler: 'report' });
  await virtual.pass(4 * MINUTE_MS);
  isBroken = false;
  expect(await app.call('retry', { handler: 'report' })).toBe(2);
  await virtual.pass(15_000);
  expect(await summaryOf(app)).toEqual([]);
  await app.call('resume', { handler: 'report' });
  for (const _ of range(3)) {
    expect(await summaryOf(app)).toEqual([]);
    await virtual.pass(4000);
  }
});

test.for([
  ['one-off', (nowMs) => ({ at: new Date(nowMs) })],
  ['recurring schedule', (nowMs) => ({ everyMs: HOUR_MS, startAt: new Date(nowMs) })],
] as const)(
  'a backlog moves although its handler removes each %s that it has run',
  async ([, timesFrom], { virtual }) => {
    const run = ({ job }, app) => app.jobs.unschedule(job);
    const app = await virtual.add({
      handlers: { report: { rateLimit: { max: 1, perMs: 5000 }, run } },
    });
    for (const index of range(40)) await store(app, `r${index}`, timesFrom(virtual.nowMs));
    await virtual.pass(2 * MINUTE_MS);
    const { summary, handlers, jobs } = await app.status();
    expect([summary, handlers[0].schedules, jobs.length]).toEqual([[], 16, 16]);
  },
);

test('a backlog of long runs that remove themselves may take as long as the last did', async ({
  virtual,
}) => {
  const run = ({ job }, app) => app.sleep(5 * MINUTE_MS).then(() => app.jobs.unschedule(job));
  const app = await virtual.add({ handlers: { report: { concurrency: 1, run } } });
  for (const index of range(3)) await store(app, `r${index}`, { at: new Date(virtual.nowMs) });
  await virtual.pass(9 * MINUTE_MS);
  expect(await app.status()).toMatchObject({ summary: [], handlers: [{ schedules: 2 }] });
});

test('removals do not hide a replica that starts nothing, although it has free slots', async ({
  virtual,
}) => {
  const web = await virtual.add();
  const worker = await virtual.add({ handlers: CODE.handlers });
  await store(web, 'old', { at: new Date(virtual.nowMs) });
  await virtual.pass(1000);
  worker.replica.jobs.stored.stop();
  await store(web, 'due', { at: new Date(virtual.nowMs) });
  await virtual.pass(2 * MINUTE_MS);
  await web.call('unschedule', 'old');
  expect((await web.status()).troubles).toMatchObject([{ name: 'report', problem: 'overdue' }]);
});

test.for(
  ['schedules/later', 'jobs/nightly', 'tasks/consumer', 'handlers/report'].flatMap((path) => [
    [path, '{"v":1,"name":'],
    [path, '{"v":1,"name":"later","handler":"report","options":7}'],
    [path, '{"v":99}'],
  ]),
)('%s is trouble while it holds %s', async ([name, text], { virtual }) => {
  const web = await virtual.add();
  const worker = await virtual.add(CODE);
  await store(web, 'later', { cron: NEVER_DUE });
  await virtual.finish(worker.close());
  const { client, layout } = web.replica.access;
  const path = `${layout.root}/${name}`;
  await virtual.finish(client.set(path, text, -1));
  expect(await summaryOf(web)).toEqual([
    expect.stringContaining(`The znode "${path}" cannot be read. `),
  ]);
  await virtual.finish(client.delete(path, -1));
  expect(await summaryOf(web)).toEqual([]);
});

test('calls refuse a schedule whose record is damaged, until it is stored again', async ({
  virtual,
}) => {
  const app = await virtual.add({ handlers: CODE.handlers });
  await store(app, 'a', { cron: NEVER_DUE });
  const { client, layout } = app.replica.access;
  await virtual.finish(client.set(`${layout.schedules}/a`, 'oops', -1));
  for (const call of ['get', 'history', 'trigger', 'pause', 'cancel', 'unschedule']) {
    await expect(app.call(call, 'a'), call).rejects.toMatchObject({
      name: 'UnavailableError',
      message: expect.stringContaining('The record of job "a" is damaged.'),
    });
  }
  await expect(app.call('prune', 'a')).rejects.toThrow('is a stored schedule');
  await store(app, 'a', { cron: NEVER_DUE });
  expect(await app.call('get', 'a')).toMatchObject({ name: 'a', state: 'ok' });
});

test('a schedule whose time zone this host lacks is trouble, until it is stored again', async ({
  virtual,
}) => {
  const app = await virtual.add({ handlers: CODE.handlers });
  const times = { cron: NEVER_DUE, timeZone: 'Europe/Paris' };
  await store(app, 'a', times);
  const { client, layout } = app.replica.access;
  const path = `${layout.schedules}/a`;
  const { data } = await virtual.finish(client.get(path));
  await virtual.finish(client.set(path, data.replace('Paris', 'Atlantis'), -1));
  expect((await app.status()).troubles).toMatchObject([{ name: path, problem: 'unreadable' }]);
  await store(app, 'a', times);
  expect(await summaryOf(app)).toEqual([]);
});

test.for(['overdue', 'unowned'])(
  'the removal of an old one-off does not hide that its handler is %s',
  async (problem, { virtual }) => {
    const run = ({ job, signal }, app) => job !== 'old' && app.sleep(Infinity, signal);
    const web = await virtual.add();
    const worker = await virtual.add({ handlers: { report: { concurrency: 1, run } } });
    await store(web, 'old', { at: new Date(virtual.nowMs) });
    await virtual.pass(1000);
    if (problem === 'unowned') await virtual.finish(worker.close());
    for (const name of ['a', 'b']) await store(web, name, { at: new Date(virtual.nowMs) });
    await virtual.pass(2 * MINUTE_MS);
    await web.call('unschedule', 'old');
    expect((await web.status()).troubles).toMatchObject([{ name: 'report', problem }]);
  },
);

test.for([10, 50, 90, 130])(
  'a rolling deploy, %i s into the turns of a shared rate limit, raises no alarm',
  async (afterS, { virtual }) => {
    const rateLimit = { max: 1, perMs: 80_000 };
    const code = { handlers: { report: { placement: 'spread', rateLimit, run: () => {} } } };
    const old = [await virtual.add(code), await virtual.add(code)];
    for (const index of range(12))
      await store(old[0], `r${index}`, { at: new Date(virtual.nowMs) });
    await virtual.pass(afterS * 1000);
    const [app] = [await virtual.add(code), await virtual.add(code)];
    await virtual.pass(30_000);
    for (const each of old) await virtual.finish(each.close());
    for (const _ of range(30)) {
      await virtual.pass(10_000);
      expect(await summaryOf(app)).toEqual([]);
    }
  },
);

test('a backlog with no replica is trouble a minute after its rate limit would let it move', async ({
  virtual,
}) => {
  const web = await virtual.add();
  const worker = await virtual.add({
    handlers: { report: { rateLimit: { max: 1, perMs: 5 * MINUTE_MS }, run: () => {} } },
  });
  for (const index of range(3)) await store(web, `r${index}`, { at: new Date(virtual.nowMs) });
  await virtual.pass(2 * MINUTE_MS);
  await virtual.finish(worker.close());
  await virtual.pass(4 * MINUTE_MS);
  expect(await summaryOf(web)).toEqual([]);
  await virtual.pass(MINUTE_MS / 2);
  expect(await summaryOf(web)).toEqual([expect.stringMatching(/2 of 3 schedules are due, and no/)]);
});

test('ticks that have given way to one that waits are no failure, with a trigger among them', async ({
  virtual,
}) => {
  const app = await virtual.add({ handlers: { report: { run: () => {} } } });
  await store(app, 'a', { cron: EACH_MINUTE });
  await app.call('pause', { handler: 'report' });
  for (const _ of range(2)) {
    await virtual.pass(3 * MINUTE_MS);
    await app.call('trigger', 'a', { scheduledAt: new Date(virtual.nowMs - HOUR_MS) });
  }
  await virtual.pass(1000);
  const history = await app.call('history', 'a');
  expect(history.filter(({ outcome }) => outcome === 'missed').length).toBeGreaterThan(1);
  expect(await summaryOf(app)).toEqual([]);
});

test('a tick that a deploy has moved outlasts the pause of its job', async ({ virtual }) => {
  const attempts: number[] = [];
  const run = ({ attempt, signal }, app) => (
    attempts.push(attempt),
    attempt === 1 && app.sleep(Infinity, signal)
  );
  const code = { handlers: { report: { retries: 1, run } } };
  const [old, next] = [await virtual.add(code), await virtual.add(code)];
  await store(old, 'a', { at: new Date(virtual.nowMs) });
  await virtual.pass(1000);
  await old.call('pause', 'a');
  await virtual.finish(old.close());
  await virtual.pass(MINUTE_MS);
  expect([attempts, (await next.call('get', 'a')).state]).toEqual([[1], 'paused']);
  await next.call('resume', 'a');
  await virtual.pass(1000);
  expect(attempts).toEqual([1, 2]);
});

test('errors from one place differ by their code or status, and a cause shows three of its messages', async ({
  virtual,
}) => {
  const fields = [
    ...range(20).map((index) => ({
      code: '42P01',
      message: `relation "ledger_${index}" does not exist`,
    })),
    ...range(3).map(() => ({ cause: { code: '40P01' }, message: 'deadlock detected' })),
    ...range(2).map(() => ({
      code: 'ERR_BAD_RESPONSE',
      response: { status: 503 },
      message: 'away',
    })),
    ...[
      "can't find tenant 'a'",
      "can't find tenant 'b'",
      "can't find 9f2e-11",
      'late by 5 s',
      'late by 17 s',
      'late by 2 s',
      'odd',
    ].map((message) => ({ message, code: 'a\nb' })),
  ];
  const query = ({ data }) => Promise.reject(Object.assign(new Error(), data));
  const app = await virtual.add({ handlers: { report: { run: query } } });
  for (const [index, data] of fields.entries())
    await store(app, `r${index}`, { at: new Date(virtual.nowMs), data });
  await virtual.pass(1000);
  const [{ causes }] = (await app.status()).handlers;
  expect(causes.map(({ count, origin }) => [count, origin.split(' at ')[0]])).toEqual([
    [20, 'Error 42P01'],
    [7, 'Error'],
    [3, 'Error 40P01'],
    [2, 'Error ERR_BAD_RESPONSE 503'],
  ]);
  expect(causes[0].messages).toHaveLength(1);
  expect(causes[1].messages.map(({ count, error }) => [count, error])).toEqual([
    [3, 'late by 2 s'],
    [2, "can't find tenant 'b'"],
    [1, "can't find 9f2e-11"],
  ]);
});

test('a partition that has moved names the replica on which it failed', async ({ virtual }) => {
  const first = await virtual.add({
    tasks: { consumer: { run: () => Promise.reject(new Error('no broker')) } },
  });
  const second = await virtual.add({ tasks: CODE.tasks });
  await virtual.finish(first.close());
  await virtual.pass(3000);
  expect((await second.status()).tasks[0].partitions).toMatchObject([
    { replica: 'r1', failedOn: 'r0' },
  ]);
  expect(await virtual.finish(second.replica.admin.lastFailures('consumer'))).toMatchObject([
    { replica: 'r0' },
  ]);
});

describe('the shards of one-offs, waiting for a slot,', () => {
  async function summaryAfter(virtual, workMs) {
    const run = (_, app) => app.sleep(workMs);
    const code = { handlers: { report: { shards: 16, concurrency: 1, run } } };
    const [app] = [await virtual.add(code), await virtual.add(code)];
    for (const index of range(6)) await store(app, `r${index}`, { at: new Date(virtual.nowMs) });
    const summaries: string[] = [];
    for (const _ of range(20)) {
      await virtual.pass(15_000);
      summaries.push(...(await summaryOf(app)));
    }
    return new Set(summaries);
  }

  test('are overdue if the slots hang', async ({ virtual }) => {
    expect(await summaryAfter(virtual, Infinity)).toEqual(
      new Set(['Handler "report": 6 of 6 schedules are overdue.']),
    );
  });

  test('are no trouble while they move, although no tick ends for minutes', async ({ virtual }) => {
    expect(await summaryAfter(virtual, 30_000)).toEqual(new Set());
  });
});

/** Many jobs, on links that are long or narrow. */
import { bytesOfRun, REPLICA_ID, seedHistories } from '../support/seed';
import { test, until } from '../support/test';

const YEARLY = '0 0 1 1 *';
const LONG_ERROR = 'x'.repeat(400);
const many = { probeMs: 0, quiet: ['error', 'warn'] };

test('a deploy in the middle of a tick of many jobs starts each once', async ({
  group,
  expect,
}) => {
  const jobs = [{ name: 'job', copies: 1500, cron: YEARLY, added: true }];
  const config = {
    jobs,
    probeMs: 0,
    linked: true,
    shutdownHooks: true,
    options: { leaseMs: 4000 },
  };
  const [master, standby] = await group.addMany(2, config);
  master.link.delayMs = 100;
  const dueMs = Date.now() + 4000;
  for (const replica of [master, standby]) {
    await replica.run(({ registry }, atMs) => {
      for (const job of registry.getCronJobs().values()) job.setTime({ source: new Date(atMs) });
    }, dueMs);
  }
  await until(() => master.last('start'));
  master.signal('SIGTERM');
  await master.exited;
  await until(() => group.all('start').length >= 1500);
  expect(new Set(group.all('start').map(({ job }) => job)).size).toBe(1500);
  expect(standby.all('start').length).toBeGreaterThan(0);
  expect(standby.logs.join()).not.toMatch('interrupted');
});

test('failing jobs and a listing on a narrow link end no term', async ({ group, expect }) => {
  const job = {
    name: 'job',
    cron: '* * * * * *',
    copies: 600,
    timed: true,
    added: true,
    error: LONG_ERROR,
  };
  await seedHistories(group, job, (age) => `${age % 2}${LONG_ERROR}`.slice(0, 300));
  const [master] = await group.addMany(1, { ...many, linked: true });
  master.link.bytesPerSecond = 500_000;
  const listed = await master.run(({ jobs }, { copies, error }) => {
    for (let copy = 0; copy < copies; copy++)
      jobs.add(`job-${copy}`, '* * * * * *', () => Promise.reject(new Error(error)));
    return jobs.list().then(({ length }) => length);
  }, job);
  expect(listed).toBe(600);
  expect(master.all('role')).toMatchObject([{ isLeader: true }]);
  expect(master.all('state').filter(({ connection }) => connection !== 'connected')).toEqual([]);
});

test('a link that narrows at once under failing jobs ends no term', async ({ group, expect }) => {
  const job = { name: 'job', copies: 600, timed: true, added: true, error: LONG_ERROR };
  await seedHistories(group, { ...job, cron: '* * * * * *' }, (age) =>
    `${age % 2}${LONG_ERROR}`.slice(0, 300),
  );
  const [master] = await group.addMany(1, { ...many, jobs: [job], linked: { delayMs: 10 } });
  const { link } = master;
  for (let round = 0; round < 2; round++) {
    const ticks = master.all('tick').length;
    link.bytesPerSecond = Infinity;
    await until(() => master.all('tick').length >= ticks + 3);
    link.bytesPerSecond = 500_000;
    link.requests = [];
    await until(() => link.requests.reduce((sum, { bytes }) => sum + bytes, 0) > 2e6);
  }
  expect(master.all('role')).toMatchObject([{ isLeader: true }]);
});

test('10,000 failing jobs with full histories run, and list, in a 256 MB heap', async ({
  group,
  expect,
}) => {
  const job = {
    name: 'job',
    cron: '*/5 * * * * *',
    copies: 10_000,
    timed: true,
    added: true,
    error: LONG_ERROR,
  };
  await seedHistories(group, job, () => LONG_ERROR.slice(0, 300));
  const options = { sessionTimeoutMs: 40_000, leaseMs: 4000 };
  const master = await group.add({
    ...many,
    options,
    jobs: [{ ...job, options: { missed: 'all' } }],
    execArgv: ['--max-old-space-size=256'],
  });
  await until(() => master.last('tick'), { timeoutMs: 90_000 });
  const entries = await master.run(async ({ jobs, registry }) => {
    for (const handle of registry.getCronJobs().values()) handle.stop();
    return (await jobs.list()).reduce((sum, { history }) => sum + history.length, 0);
  });
  expect(entries).toBeGreaterThanOrEqual(200_000);
});

test.for([
  ['succeeds', undefined, 2000],
  ['keeps failing alike', LONG_ERROR, 3800],
] as const)('a run that %s sends few bytes', async ([, error, limit], { group, expect }) => {
  // So that a slow boot adds no row of missed ticks to the histories.
  const options = { missed: 'all' };
  const job = { name: 'job', cron: '* * * * * *', copies: 5, timed: true, error, options };
  await seedHistories(group, job, () => error && `${'x'.repeat(150)}…${'x'.repeat(149)}`);
  const master = await group.add({
    ...many,
    jobs: [job],
    linked: true,
    options: { id: REPLICA_ID },
  });
  await until(() => master.all('tick').length >= 2);
  master.link.requests = [];
  await until(() => master.all('tick').length >= 4);
  expect(bytesOfRun(master.link.requests)).toBeLessThan(limit);
});

test('adding a job wakes no other', async ({ boot, expect }) => {
  const { jobs } = await boot({ zk: { standalone: true } });
  for (let index = 0; index < 1000; index++)
    jobs.add(`job-${index}`, YEARLY, () => {}, { placement: 'spread' });
  const isOwned = async () => (await jobs.list()).every(({ owner }) => owner);
  const { link, layout } = jobs.replica;
  const settled = async (count) => {
    await until(async () => (await link.client.stat(layout.jobs)).childCount === count);
    await until(isOwned);
    await Promise.all([...jobs.replica.jobs.declared.values()].map((job) => job.idle()));
  };
  await settled(1000);
  let steps = 0;
  for (const {
    driver: { loop },
  } of jobs.replica.jobs.declared.values()) {
    const { step } = loop;
    loop.step = () => (steps++, step());
  }
  jobs.add('one more', YEARLY, () => {});
  await settled(1001);
  expect(steps).toBe(0);
  jobs.replica.jobs.reload();
  await until(() => steps >= 1000);
});

test('the records of jobs that came and went are pruned, the paused last', async ({
  boot,
  expect,
}) => {
  const { jobs } = await boot({ zk: { standalone: true } });
  const { link, layout } = jobs.replica;
  const count = async () => (await link.client.stat(layout.jobs)).childCount;
  jobs.add('kept', YEARLY, () => {});
  jobs.add('paused', YEARLY, () => {});
  await jobs.pause('paused');
  jobs.remove('paused');
  for (const round of [1, 2, 3]) {
    const names = Array.from({ length: 5100 }, (_, index) => `job-${round}-${index}`);
    for (const name of names) jobs.add(name, YEARLY, () => {});
    await until(() => link.client.stat(`${layout.jobs}/${names.at(-1)}`));
    for (const name of names) jobs.remove(name);
  }
  await until(async () => (await count()) <= 12_100);
  const names = (await jobs.list()).map(({ name }) => name);
  expect(['kept', 'paused', 'job-1-0', 'job-3-0'].map((name) => names.includes(name))).toEqual([
    true,
    true,
    false,
    true,
  ]);
});

/** Znodes that this release did not write. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe } from 'vitest';
import { storedHistoryOf } from '../support/records';
import { test, until } from '../support/test';

const complaints = (replica, pattern) => replica.logs.filter((line) => pattern.test(line));

describe.concurrent('a znode', () => {
  test.for([
    ['lease', 'not json'],
    ['lease', '{"v":1,"leaseMs":"soon"}'],
    ['master', '[]'],
    ['jobs/job', '{"v":1,"through":1e99}'],
    ['jobs/job', 'null'],
  ])('%s that holds %s is logged and written anew', async ([path, garbage], { group, expect }) => {
    const replicas = await group.addMany(2, { jobs: [{ name: 'job' }] });
    await group.nextStarts(1);
    const inspector = group.inspector();
    await inspector.put(`${group.root}/${path}`, garbage);
    await until(async () => (await inspector.get(`${group.root}/${path}`)).data !== garbage);
    await group.nextStarts(1);
    expect(replicas.flatMap((replica) => complaints(replica, /unreadable/))).toContain(
      `The znode ${group.root}/${path} is unreadable; it will be written anew.`,
    );
  });

  test.for(['lease', 'master', 'jobs/job'])(
    '%s in a newer format is logged and left alone',
    async (path, { group, expect }) => {
      const inspector = group.inspector();
      const { mzxid } = await inspector.put(`${group.root}/${path}`, { v: 3, anything: true });
      const replica = await group.add({
        options: { leaseMs: 1000 },
        jobs: [{ name: 'job' }, { name: 'other' }],
      });
      if (path === 'lease') {
        expect(await replica.run(({ leader }) => leader.awaitLeadership({ timeoutMs: 2000 }))).toBe(
          false,
        );
      } else {
        await group.nextStarts(2, 'other');
      }
      expect(complaints(replica, /newer format/)).toHaveLength(1);
      expect((await inspector.stat(`${group.root}/${path}`)).mzxid).toBe(mzxid);
      expect(replica.all('start', 'job').length > 0).toBe(path === 'master');
    },
  );

  test('that is a stranger in the queue, the members or the commands is ignored', async ({
    group,
    expect,
  }) => {
    const inspector = group.inspector();
    for (const path of ['queue/stranger', 'members/stranger', 'commands'])
      await inspector.put(`${group.root}/${path}`, '?');
    const replica = await group.add({
      jobs: [{ name: 'job', cron: '0 0 1 1 *', options: { placement: 'spread' } }],
    });
    await replica.run(({ jobs }) => jobs.trigger('job'));
    await until(() => replica.last('end'));
    expect(await replica.run(({ leader }) => leader.members())).toMatchObject([{ id: 'r0' }]);
  });

  test('of a job that is deleted between two ticks costs no tick', async ({ group, expect }) => {
    const master = await group.add({ jobs: [{ name: 'job', cron: '*/3 * * * * *' }] });
    const inspector = group.inspector();
    const path = `${group.root}/jobs/job`;
    await until(async () => (await inspector.json(path))?.history.length);
    await inspector.delete(path, -1);
    await group.nextStarts(1);
    const [first, second] = master.all('start');
    expect(second.tick).toBe(first.tick + 3000);
  });

  test('with a trigger that is hours old runs it before a new one', async ({ group, expect }) => {
    const master = await group.add({ jobs: [{ name: 'job', cron: '0 0 1 1 *' }] });
    const inspector = group.inspector();
    const path = `${group.root}/jobs/job`;
    const record = await until(() => inspector.json(path));
    await inspector.put(path, { ...record, triggers: [{ id: 'old', at: Date.now() - 7_200_000 }] });
    await master.run(({ jobs }) => jobs.trigger('job'));
    await until(async () => storedHistoryOf(await inspector.json(path)).length === 2);
    expect(storedHistoryOf(await inspector.json(path))).toMatchObject([
      { outcome: 'succeeded' },
      { outcome: 'succeeded', trigger: 'old' },
    ]);
  });

  test('that was a lease is waited out for as long as its last holder counted', async ({
    group,
    expect,
  }) => {
    const slow = await group.add({ linked: true, options: { leaseMs: 4000 } });
    const quick = await group.add({ options: { leaseMs: 500 } });
    await until(() => slow.isLeader && quick.last('state').master);
    slow.link.silence();
    await group.inspector().delete(`${group.root}/lease`, -1);
    await until(() => quick.last('led'));
    expect(slow.isLeader).toBe(false);
  });
});

test('the stored sample of format 1 opens whole, and its unknown fields survive', async ({
  group,
  expect,
}) => {
  const sample = JSON.parse(readFileSync(join(__dirname, 'format-1.json'), 'utf8'));
  const inspector = group.inspector();
  for (const [path, record] of Object.entries<any>(sample)) {
    await inspector.ensure(`${group.root}/${path}`);
    const { czxid } = await inspector.stat(`${group.root}/${path}`);
    await inspector.put(`${group.root}/${path}`, {
      ...record,
      ...(record.czxid && { czxid }),
      later: 'kept',
    });
  }
  const observer = await group.add({ options: { autoJoin: false } });
  expect(await observer.run(({ jobs }) => jobs.list())).toMatchObject([
    {
      name: 'Invoices.send',
      schedule: '0 3 * * *',
      timeZone: 'Europe/Berlin',
      paused: true,
      lastRun: {
        outcome: 'failed',
        error: 'mail server down',
        scheduledAt: '2026-03-02T02:00:00.000Z',
        durationMs: 1200,
      },
      history: [
        {},
        { outcome: 'missed', ticks: 2, lastScheduledAt: '2026-03-01T02:00:00.000Z' },
        { outcome: 'succeeded' },
      ],
    },
    { name: 'Reports.build', shards: 2, running: { replica: 'web-1:7' } },
  ]);
  expect(
    await observer.run(({ jobs }) => jobs.history('Reports.build', { shard: 0 })),
  ).toMatchObject([{ outcome: 'succeeded' }]);

  const jobs = [
    { name: 'Invoices.send', cron: '0 3 * * *', options: { timeZone: 'Europe/Berlin' } },
    {
      name: 'Reports.build',
      cron: '0 0 1 1 *',
      options: { timeZone: 'UTC', shards: 2, retries: 1 },
    },
  ];
  const master = await group.add({ jobs });
  // The part whose runner is gone is retried; the one that ended is not run again.
  await until(() => master.all('end', 'Reports.build').length > 0);
  expect(master.all('start', 'Reports.build')[0]).toMatchObject({
    shard: 1,
    attempt: 2,
    tick: 1767225600000,
  });
  expect(master.logs.join('\n')).toMatch('"web-1:7" went silent');
  expect(master.logs.join('\n')).not.toMatch(/unreadable/);
  await master.run(({ jobs: service }) => service.resume('Invoices.send'));
  // A command is only of its moment, and the next takes its place.
  for (const path of Object.keys(sample).filter((each) => !/\/0$|^members|^commands/.test(each))) {
    await until(async () => (await inspector.stat(`${group.root}/${path}`)).version > 1);
    expect(await inspector.json(`${group.root}/${path}`)).toMatchObject({ v: 1, later: 'kept' });
  }
});

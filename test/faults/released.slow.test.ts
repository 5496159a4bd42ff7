/** This code and 0.3.0 in one group, as in a deploy and its rollback. */
import { execFile } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import fc from 'fast-check';
import { describe } from 'vitest';
import { Schedule } from '#lib/jobs/time/schedule';
import { anyExpression, change, expression, nearby } from '../jobs/expressions';
import { cli } from '../operate/cli';
import { runningOf } from '../support/history';
import { Group } from '../support/group';
import { buildReleased } from '../support/released';
import { test, until } from '../support/test';

const library = buildReleased('0.3.0');
const run = promisify(execFile);
const YEARLY = '0 0 1 1 *';
const historyOf = (replica, job) => replica.run(({ jobs }, name) => jobs.history(name), job);
const expectNoComplaint = (group, expect) =>
  expect(group.replicas.flatMap(({ logs }) => logs).join('\n')).not.toMatch(
    /unreadable|newer format/,
  );

describe.runIf(library).concurrent('beside 0.3.0', () => {
  test('all kinds of work go there and back, and no tick or entry is lost or doubled', async ({
    group,
    expect,
  }) => {
    const all = { missed: 'all' };
    const config = {
      shutdownHooks: true,
      jobs: [{}, { placement: 'spread' }, { shards: 2 }].map((options, index) => ({
        name: `job${index}`,
        options: { ...options, ...all },
      })),
      handlers: [{ name: 'report', options: { ...all, concurrency: 1 } }],
      tasks: [{ name: 'task', partitions: 2 }],
    };
    const contend = ({ locks, hold }) => {
      const again = () =>
        locks.withLock('lock', (lock) => hold('lock', lock, 100)).then(again, () => {});
      void again();
    };
    const store = ({ jobs }, name) =>
      jobs.schedule(name, { handler: 'report', everyMs: 1000, data: name.repeat(100) });

    let last;
    for (const own of [{ library }, {}, { library }]) {
      const [next] = await group.addMany(1, { ...config, ...own });
      await next.run(contend);
      await next.run(store, `stored by ${next.id}`.slice(0, 12));
      await until(() => next.last('start') && next.all('end', 'lock').length >= 2);
      last?.signal('SIGTERM');
      await last?.exited;
      await until(
        () => next.all('end', 'job0').length >= 2 && next.all('end', 'stored by r0').length >= 2,
      );
      await until(() => runningOf(group.events, 'task').length === 2);
      last = next;
    }

    const starts = group.all('start').filter(({ attempt }) => attempt);
    for (const key of new Set(starts.map(({ job, shard }) => `${job} ${shard}`))) {
      const ticks = starts
        .filter(({ job, shard }) => `${job} ${shard}` === key)
        .map(({ tick }) => tick);
      expect(ticks).toEqual(ticks.map((_, index) => ticks[0] + index * 1000));
    }
    expect(starts.filter(({ job, data }) => data && data !== job.repeat(100))).toEqual([]);
    const entries = (await historyOf(last, 'job0')).map(({ scheduledAt, replica }) => [
      Date.parse(scheduledAt),
      replica,
    ]);
    expect(group.all('start', 'job0').map(({ tick, replica }) => [tick, replica])).toEqual(
      expect.arrayContaining(entries),
    );
    expect(new Set(entries.map(([, replica]) => replica))).toEqual(new Set(['r0', 'r1', 'r2']));
    expectNoComplaint(group, expect);
  });

  test("each obeys the other's triggers, pauses and cancels", async ({ group, expect }) => {
    const jobsOf = (side) => [{ name: side, cron: YEARLY, holds: true }];
    const old = await group.add({ library, jobs: jobsOf('old') });
    const fresh = await group.add({ jobs: jobsOf('new') });
    for (const [caller, owner, job] of [
      [old, fresh, 'new'],
      [fresh, old, 'old'],
    ]) {
      const call = (method, options?) =>
        caller.run(
          ({ jobs }, args) => jobs[args[0]](...args.slice(1)).then(() => {}),
          [method, job, options ?? {}],
        );
      await until(async () => (await caller.run(({ jobs }) => jobs.list())).length === 2);
      await call('pause');
      await call('trigger', { data: 'for you' });
      expect(await until(() => owner.last('start'))).toMatchObject({ job, data: 'for you' });
      await call('cancel');
      await until(async () => (await historyOf(owner, job))[0]?.outcome === 'cancelled');
      expect(await owner.run(({ jobs }) => jobs.list())).toContainEqual(
        expect.objectContaining({ name: job, paused: true }),
      );
    }
    expectNoComplaint(group, expect);
  });

  test('it carries on with a tick that has failed here', async ({ group, expect }) => {
    const setUp = ({ define, MasterCron, report }) => {
      define('whole', [MasterCron('0 0 1 1 *', { name: 'whole' })], async (run) => {
        report('seen', { checkpoint: run.lastCheckpoint, data: run.data });
        if (run.lastCheckpoint === undefined) throw await run.checkpoint(40);
      });
      define('split', [MasterCron('0 0 1 1 *', { name: 'split', shards: 2 })], ({ shard }) => {
        if (shard.index === 1) throw new Error('no');
      });
    };
    const runOnce = async ({ jobs }, [job, { scheduledAt, ...options }]) =>
      (
        await jobs.trigger(job, { ...options, scheduledAt: scheduledAt && new Date(scheduledAt) })
      ).ended();
    const [fresh] = await group.addMany(1, { setUp });
    const whole = await fresh.run(runOnce, ['whole', { data: 'march' }]);
    const split = await fresh.run(runOnce, ['split', {}]);

    const [old] = await group.addMany(1, { setUp, library });
    await fresh.run(({ leader }) => leader.leave());
    expect(await fresh.run(runOnce, ['split', { scheduledAt: split.scheduledAt }])).toMatchObject({
      error: 'shard 1: no',
      replica: 'r1',
    });
    expect(await fresh.run(runOnce, ['whole', { scheduledAt: whole.scheduledAt }])).toMatchObject({
      outcome: 'succeeded',
      replica: 'r1',
    });
    expect(old.last('seen')).toMatchObject({ checkpoint: 40, data: 'march' });
    expect(await old.run(({ jobs }) => jobs.prune({ olderThanMs: 0 }))).toEqual([]);
    expectNoComplaint(group, expect);
  });

  test('the shards of a stored schedule are shared, whichever of the two splits it', async ({
    group,
    expect,
  }) => {
    const config = { handlers: [{ name: 'report', options: { shards: 2 } }] };
    const [old] = await group.addMany(1, { ...config, library });
    const [fresh] = await group.addMany(1, config);
    await old.run(({ jobs }) =>
      jobs.schedule('job', { handler: 'report', everyMs: 1000, data: 'x'.repeat(200) }),
    );
    await group.placed();
    await group.nextStarts(2);
    for (const master of [old, fresh]) {
      await until(() => master.isLeader);
      const starts = await group.nextStarts(6);
      expect(new Set(starts.map(({ replica, data }) => replica + data.length))).toEqual(
        new Set(['r0200', 'r1200']),
      );
      await master.run(({ leader }) => leader.stepDown());
    }
    expectNoComplaint(group, expect);
  });

  test("it runs what a retry asks for, and heeds a handler's pause", async ({ group, expect }) => {
    const handlers = [{ name: 'report', error: 'no ledger', timed: 1 }];
    const [old] = await group.addMany(1, { library, handlers });
    const [fresh] = await group.addMany(1, { handlers });
    await fresh.run(({ jobs }) => jobs.schedule('a', { handler: 'report', at: new Date() }));
    await until(() => fresh.run(({ jobs }) => jobs.retry({ handler: 'report' })));
    await until(async () => (await historyOf(fresh, 'a')).length === 2);
    expect(await historyOf(fresh, 'a')).toMatchObject([
      { replica: 'r0', triggered: true },
      { replica: 'r0' },
    ]);
    expect((await cli(group, ['status'])).out).toMatch(
      /^\w{7} +report +1 +Error at .*\n.*no ledger/m,
    );

    expect((await cli(group, ['pause', '--handler', 'report', '--yes'])).code).toBe(0);
    await fresh.run(({ jobs }) => jobs.schedule('b', { handler: 'report', at: new Date() }));
    await fresh.run(async ({ jobs }) => (await jobs.trigger('a')).ended());
    expect(await old.run(({ jobs }) => jobs.get('b'))).toMatchObject({
      state: 'paused',
      history: [],
    });
    expectNoComplaint(group, expect);
  });

  test('the stack that it stored is shown, and its handover is obeyed', async ({
    group,
    expect,
  }) => {
    const jobs = [{ name: 'job', cron: YEARLY, failAttempts: 1 }];
    const [old] = await group.addMany(1, { jobs, library });
    const [fresh] = await group.addMany(1, { jobs });
    const { stack } = await old.run(async ({ jobs: service }) =>
      (await service.trigger('job')).ended(),
    );
    expect((await historyOf(fresh, 'job'))[0].stack).toBe(stack);
    expect(stack).toMatch('at handle');
    expect((await cli(group, ['handover'])).out).toMatch('"r1" is master');
    await run(process.execPath, [
      join(library, 'cli/main.js'),
      'handover',
      '-c',
      group.connect,
      '--name',
      group.name,
    ]);
    await until(() => old.isLeader);
  });

  test('the data that its unschedule has left is in no backup, and a second call erases it', async ({
    group,
    expect,
    onTestFinished,
  }) => {
    const config = { handlers: [{ name: 'report' }] };
    const [old] = await group.addMany(1, { ...config, library });
    const [fresh] = await group.addMany(1, config);
    await old.run(({ jobs }) =>
      jobs.schedule('job', { handler: 'report', at: new Date(), data: 'ada@example.com' }),
    );
    await until(() => old.last('end'));
    await old.run(({ jobs }) => jobs.unschedule('job'));
    const inspector = group.inspector();
    const recordIn = async ({ root }) => (await inspector.get(`${root}/schedules/job`)).data;
    expect(await recordIn(group)).toMatch('ada@');
    expect((await cli(group, ['export'])).out).not.toMatch('ada@');

    const other = new Group(group.connect);
    const file = join(tmpdir(), `${other.name}.jsonl`);
    onTestFinished(() => rmSync(file));
    const args = [
      join(library, 'cli/main.js'),
      'export',
      '-c',
      group.connect,
      '--name',
      group.name,
    ];
    writeFileSync(file, (await run(process.execPath, args)).stdout);
    expect((await cli(other, ['import', file])).code).toBe(0);
    expect(await recordIn(other)).not.toMatch('ada@');

    expect(await fresh.run(({ jobs }) => jobs.unschedule('job'))).toBe(false);
    expect(await recordIn(group)).not.toMatch('ada@');
  });

  test('a retry that it takes over keeps its record whole', async ({ group, expect }) => {
    const config = { handlers: [{ name: 'report', options: { retries: 2 } }], shutdownHooks: true };
    const [fresh] = await group.addMany(1, { ...config, options: { drainTimeoutMs: 0 } });
    const [old] = await group.addMany(1, { ...config, library });
    await fresh.run(({ behaviour, jobs }) => {
      behaviour.job = { holds: true };
      return jobs.schedule('job', { handler: 'report', at: new Date(), data: 1 });
    });
    const { tick } = await until(() => fresh.last('start'));
    await fresh.run(({ jobs }) =>
      jobs.schedule('job', { handler: 'report', cron: '0 0 1 1 *', data: 2 }),
    );
    fresh.signal('SIGTERM');
    await until(async () => (await historyOf(old, 'job'))[0]?.outcome === 'succeeded');
    expect(old.all('start')).toMatchObject([{ tick, attempt: 2 }]);
    expectNoComplaint(group, expect);
  });
});

test.runIf(library)(
  'every expression that 0.3.0 takes has the ticks of 0.3.0, in any zone',
  ({ expect }) => {
    const released = require(join(library, 'jobs/time/schedule.js')).Schedule;
    const zones = fc.constantFrom(
      'UTC',
      'Europe/Berlin',
      'America/New_York',
      'Australia/Lord_Howe',
      'America/Santiago',
      'Asia/Kathmandu',
      'UTC+5:30',
    );
    const anywhere = fc.tuple(
      zones,
      fc.integer({ min: Date.parse('2026-01-01'), max: Date.parse('2029-01-01') }),
    );
    const atChange = fc
      .tuple(change, nearby)
      .map(([[zone, atMs], byMs]) => [zone, atMs + byMs] as const);
    fc.assert(
      fc.property(
        fc.oneof(anyExpression, expression),
        fc.oneof(anywhere, atChange),
        (time, [zone, fromMs]) => {
          const [theirs, ours] = [released.of({ time, zone }), Schedule.of({ time, zone })];
          for (let count = 0, tick = fromMs; count < 3 && tick < Infinity; count++) {
            expect(ours.next(tick)).toBe((tick = theirs.next(tick)));
          }
        },
      ),
      { seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 400) },
    );
  },
);

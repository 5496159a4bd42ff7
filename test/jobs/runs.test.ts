/** What becomes of a run that is under way. */
import { describe } from 'vitest';
import { OP } from '../support/link';
import { isAlive } from '../support/replica-process';
import { test, until } from '../support/test';

const history = (replica) => replica.run(({ jobs }) => jobs.history('job'));
const entryFor = (replica, { tick }) =>
  until(async () =>
    (await history(replica)).find(({ scheduledAt }) => new Date(scheduledAt).getTime() === tick),
  );
const letGo = (replica) => replica.run(({ behaviour }) => (behaviour.job.holds = false));
const shortSession = { sessionTimeoutMs: 4000 };

/** A master that is held in a run, and a standby whose runs are short. */
async function inMidRun(group, { job = {}, ...config }: any = {}) {
  const master = await group.add({ ...config, jobs: [{ name: 'job', holds: true, ...job }] });
  const standby = await group.add({ ...config, jobs: [{ name: 'job', ...job }] });
  return { master, standby, run: await until(() => master.last('start')) };
}

describe.concurrent('a run', () => {
  test('that spans ticks and a stepDown() is not overlapped, and its skips are recorded', async ({
    group,
    expect,
  }) => {
    const { master, standby, run } = await inMidRun(group);
    await master.run(({ leader }) => leader.stepDown());
    await until(
      () => standby.isLeader && master.logs.some((line) => line.includes('3 ticks skipped')),
    );
    expect(standby.all('start')).toEqual([]);
    await letGo(master);
    await until(() => standby.last('start'));

    expect(await entryFor(standby, run)).toMatchObject({
      outcome: 'succeeded',
      replica: 'r0',
      attempt: 1,
    });
    const skips = (await history(standby)).findLast(({ outcome }) => outcome === 'skipped');
    expect(skips.ticks).toBeGreaterThanOrEqual(3);
    expect(master.all('abort')).toEqual([]);
  });

  test('ends with its database open after SIGTERM, and the next tick runs elsewhere', async ({
    group,
    expect,
  }) => {
    const { master, standby, run } = await inMidRun(group, { shutdownHooks: true });
    master.signal('SIGTERM');
    await until(() => standby.isLeader);
    await letGo(master);
    await master.exited;
    expect(master.all('end')).toMatchObject([{ databaseIsOpen: true }]);
    expect([master.all('abort'), (await entryFor(standby, run)).outcome]).toEqual([
      [],
      'succeeded',
    ]);
    await until(() => standby.last('start'));
  });

  test('is aborted after drainTimeoutMs', async ({ group, expect }) => {
    const { master, standby, run } = await inMidRun(group, {
      shutdownHooks: true,
      options: { drainTimeoutMs: 200 },
    });
    master.signal('SIGTERM');
    expect(await entryFor(standby, run)).toMatchObject({
      outcome: 'interrupted',
      error: 'the app is shutting down',
    });
  });

  test('that ignores its abort keeps its lock after app.close() has returned', async ({
    group,
    expect,
  }) => {
    const config = { options: { drainTimeoutMs: 100 }, job: { heedsSignal: false } };
    const { master, standby } = await inMidRun(group, config);
    const keeper = master.keeperPid();
    await master.run(({ app }) => app.close());
    await until(() => standby.isLeader);
    expect(await standby.run(({ jobs }) => jobs.list())).toMatchObject([
      { running: { replica: 'r0' } },
    ]);
    master.post(({ behaviour }) => (behaviour.job.holds = false));
    await until(() => standby.last('start') && !isAlive(keeper));
    expect(standby.last('start').at).toBeGreaterThan(master.last('end').at);
  });

  test.for([0, 1])(
    'that is killed is recorded as interrupted, with retries: %i',
    async (retries, { group, expect }) => {
      const { master, standby, run } = await inMidRun(group, { job: { options: { retries } } });
      master.signal('SIGKILL');
      await until(() => standby.all('start').some(({ tick }) => tick > run.tick));
      expect((await history(standby)).find(({ replica }) => replica === 'r0')).toMatchObject({
        outcome: 'interrupted',
      });
      const again = standby.all('start').filter(({ tick }) => tick === run.tick);
      expect(again.map(({ attempt }) => attempt)).toEqual(retries ? [2] : []);
      const heldUp = (await history(standby)).filter(
        ({ scheduledAt }) => new Date(scheduledAt).getTime() < standby.all('start')[0].wallMs - 100,
      );
      expect(heldUp.map(({ outcome }) => outcome)).not.toContain('skipped');
    },
  );

  test('that succeeded is not retried when the master dies', async ({ group, expect }) => {
    const { master, standby, run } = await inMidRun(group, { job: { options: { retries: 3 } } });
    await letGo(master);
    await entryFor(standby, run);
    master.signal('SIGKILL');
    await until(() => standby.all('start').length >= 2);
    expect(standby.all('start').filter(({ tick }) => tick === run.tick)).toEqual([]);
  });

  test('that is cut off is aborted before any other starts', async ({ group, expect }) => {
    const { master, standby, run } = await inMidRun(group, { linked: true, options: shortSession });
    master.link.silence();
    const next = await until(() => standby.last('start'));
    expect(master.last('abort').at).toBeLessThan(next.at);
    expect((await entryFor(standby, run)).outcome).toBe('interrupted');
  });

  test('on a standby is kept alive by heartbeats', async ({ group, expect }) => {
    const { master } = await inMidRun(group, { linked: true, options: shortSession });
    await master.run(({ leader }) => leader.leave());
    master.link.requests = [];
    // At ten a session timeout, these are well past the run's first deadline.
    await until(() => master.link.requests.filter(({ op }) => op === OP.setData).length > 12);
    expect(master.all('abort')).toEqual([]);
  });

  test('outlives a restart of ZooKeeper, and its outcome is recorded', async ({
    ownGroup: group,
    server,
    expect,
  }) => {
    const { master, standby, run } = await inMidRun(group, {
      options: { sessionTimeoutMs: 40_000 },
    });
    await server.kill();
    await until(() => !master.isLeader);
    await letGo(master);
    await server.start();
    await standby.reconnected();
    expect(await entryFor(standby, run)).toMatchObject({ outcome: 'succeeded' });
    expect(master.all('abort')).toEqual([]);
  });

  test('keeps its lock when the keeper is killed', async ({ group, expect }) => {
    const { master, standby, run } = await inMidRun(group, { options: { sessionTimeoutMs: 6000 } });
    const witness = await group.add({ options: { sessionTimeoutMs: 6000 } });
    await master.run(({ leader }) => leader.stepDown());
    const inspector = group.inspector();
    const members = () => inspector.children(`${group.root}/members`);
    process.kill(master.keeperPid(), 'SIGKILL');
    await until(() => master.logs.filter((line) => line.startsWith('Connected')).length === 2);
    // Its session ends later than the runner's would have.
    witness.signalHost('SIGKILL');
    await until(async () => (await members()).length < 3);
    expect([standby.all('start'), master.all('abort')]).toEqual([[], []]);
    await letGo(master);
    expect(await entryFor(standby, run)).toMatchObject({ outcome: 'succeeded' });
  });

  test.for([
    ['claim', (text) => text.includes('"claim"')],
    ['outcome', (text) => text.includes('"history"') && !text.includes('"claim"')],
  ])('happens once when the reply to its %s is lost', async ([, matches], { group, expect }) => {
    const master = await group.add({
      linked: true,
      jobs: [{ name: 'job', options: { missed: 'all', retries: 1 } }],
    });
    await group.nextStarts(1);
    master.link.loseReplyTo = ({ op, text }) => op === OP.multi && matches(text);
    await until(() => !master.link.loseReplyTo);
    await group.nextStarts(2);
    const ticks = master.all('start').map(({ tick }) => tick);
    expect(ticks).toEqual(ticks.map((_, index) => ticks[0] + index * 1000));
    expect(new Set((await history(master)).map(({ outcome }) => outcome))).toEqual(
      new Set(['succeeded']),
    );
  });

  test('that throws is logged and retried with its tick, and the app lives on', async ({
    group,
    expect,
  }) => {
    const master = await group.add({
      jobs: [{ name: 'job', failAttempts: 2, options: { retries: 2 } }],
    });
    await until(() => master.all('start').length >= 4);
    const [first, second, third, fourth] = master.all('start');
    expect([second, third]).toMatchObject([
      { tick: first.tick, attempt: 2 },
      { tick: first.tick, attempt: 3 },
    ]);
    expect(fourth.attempt).toBe(1);
    expect(master.logs.join('\n')).toMatch(
      /Job "job", the tick of .*: failed \(attempt 1 failed\)/,
    );
    expect(master.output).toBe('');
  });

  test('is aborted after timeoutMs, and counts as failed', async ({ group, expect }) => {
    const master = await group.add({
      jobs: [{ name: 'job', holds: true, options: { timeoutMs: 100 } }],
    });
    const run = await until(() => master.last('abort'));
    expect(await entryFor(master, run)).toMatchObject({
      outcome: 'failed',
      error: 'timed out after 100 ms',
    });
  });
});

describe.concurrent('spread jobs and shards', () => {
  const ownersOf = (starts) => Object.fromEntries(starts.map(({ job, replica }) => [job, replica]));
  const longSession = { sessionTimeoutMs: 40_000 };

  test('are shared, stay put, and only those of a dead replica move', async ({ group, expect }) => {
    const jobs = [{ name: 'job', copies: 40, options: { placement: 'spread' } }];
    const [master, , third] = await group.addMany(3, { jobs });
    const listed = async () =>
      ownersOf(
        (await master.run(({ jobs: all }) => all.list())).map(({ name, owner }) => ({
          job: name,
          replica: owner,
        })),
      );
    const settled = async () => {
      const owners = await listed();
      await until(() =>
        Object.entries(owners).every(
          ([job, owner]) => group.all('start', job).at(-1)?.replica === owner,
        ),
      );
      return owners;
    };
    const before = await settled();
    expect(new Set(Object.values(before)).size).toBe(3);
    await master.run(({ leader }) => leader.stepDown());
    await until(async () => (await master.run(({ leader }) => leader.members()))[2]?.id === 'r0');
    expect(await settled()).toEqual(before);

    third.signal('SIGKILL');
    await until(async () => !Object.values(await listed()).includes('r2'));
    const after = await settled();
    expect(Object.keys(before).filter((job) => before[job] !== after[job])).toEqual(
      Object.keys(before).filter((job) => before[job] === 'r2'),
    );
  });

  test.for([
    ['spread jobs', { copies: 30, options: { placement: 'spread' } }],
    ['shards', { options: { shards: 4 } }],
  ])('%s leave a lost host long before its session expires', async ([, job], { group, expect }) => {
    const [master, lost] = await group.addMany(2, {
      jobs: [{ name: 'job', ...job }],
      options: longSession,
    });
    const { job: name, shard } = await until(() => lost.last('end'));
    // Between runs, since a run that was under way there would wait for the session.
    const names = (await master.run(({ jobs }) => jobs.list())).map((status) => status.name);
    await master.run(({ jobs }, all) => Promise.all(all.map((each) => jobs.pause(each))), names);
    await until(() =>
      master.run(async ({ jobs }) => (await jobs.list()).every(({ running }) => !running)),
    );
    lost.signalHost('SIGKILL');
    const resumedAtMs = Date.now();
    await master.run(({ jobs }, each) => jobs.resume(each), name);

    await until(() =>
      master.all('start', name).some((start) => start.shard === shard && start.tick > resumedAtMs),
    );
    expect(await group.inspector().children(`${group.root}/members`)).toHaveLength(2);
  });

  test('start each part once, dealt evenly, and a failed part alone is retried', async ({
    group,
    expect,
  }) => {
    const job = { name: 'job', cron: '0 0 1 1 *', options: { shards: 6, retries: 1 } };
    const [master] = await group.addMany(2, { jobs: [job] });
    await group.add({ jobs: [{ ...job, failAttempts: 1 }] });
    await group.placed();
    await master.run(({ jobs }) => jobs.trigger('job'));
    const [entry] = await until(async () => (await history(master)).length > 0 && history(master));

    const tries = (attempt) => group.all('start').filter((start) => start.attempt === attempt);
    expect(
      tries(1)
        .map(({ shard }) => shard)
        .toSorted((a, b) => a - b),
    ).toEqual([0, 1, 2, 3, 4, 5]);
    expect(
      tries(1)
        .map(({ replica }) => replica)
        .toSorted(),
    ).toEqual(['r0', 'r0', 'r1', 'r1', 'r2', 'r2']);
    expect(tries(2).map(({ replica }) => replica)).toEqual(['r2', 'r2']);
    expect(entry).toMatchObject({ outcome: 'succeeded', triggered: true });
    const part = await master.run(
      ({ jobs }, shard) => jobs.history('job', { shard }),
      tries(2)[0].shard,
    );
    expect(part.map(({ outcome }) => outcome)).toEqual(['succeeded', 'failed']);
  });

  test('move the part of a replica that dies in mid-run', async ({ group, expect }) => {
    const job = { name: 'job', cron: '0 0 1 1 *', options: { shards: 2, retries: 1 } };
    const master = await group.add({ jobs: [job] });
    const doomed = await group.add({ jobs: [{ ...job, holds: true }] });
    await group.placed();
    await master.run(({ jobs }) => jobs.trigger('job'));
    const { shard, tick } = await until(() => doomed.last('start'));
    doomed.signal('SIGKILL');
    expect(await entryFor(master, { tick })).toMatchObject({ outcome: 'succeeded' });
    expect(master.last('start')).toMatchObject({ shard, tick, attempt: 2 });
  });

  test('cost an idle standby no request per tick', async ({ group, expect }) => {
    const [, standby] = await group.addMany(2, {
      linked: true,
      jobs: [{ name: 'job', copies: 5 }],
    });
    await group.nextStarts(10);
    standby.link.requests = [];
    await group.nextStarts(10);
    expect(standby.link.requests.filter(({ text }) => !text.includes('/lease'))).toEqual([]);
  });
});

/** Stored schedules and intervals. */
import { MasterInterval, OnJob } from 'nestjs-zk-leader';
import { describe } from 'vitest';
import { OP } from '../support/link';
import { test, until } from '../support/test';

const YEARLY = '0 0 1 1 *';
const standalone = { standalone: true };
const handlers = [{ name: 'report' }];
const schedule = (replica, options) =>
  replica.run(
    ({ jobs }, { atMs, ...rest }) =>
      jobs.schedule('report:42', { handler: 'report', ...rest, at: atMs && new Date(atMs) }),
    options,
  );

/** An app in this process whose handler `work` calls `work`. */
function bootWith(boot, work, options = {}, zk: any = standalone) {
  class Handlers {
    @OnJob('work', options) work(run) {
      return work(run);
    }
  }
  return boot({ providers: [Handlers], zk, schedule: false });
}

describe.concurrent('in real processes,', () => {
  test('a backlog outlasts a deploy and a stall', async ({ group, expect }) => {
    const options = { concurrency: 2 };
    const config = { handlers: [{ name: 'report', options }], shutdownHooks: true, linked: true };
    const [old, next] = await group.addMany(2, config);
    const names = Array.from({ length: 60 }, (_, index) => `report:${index}`);
    for (const replica of [old, next])
      await replica.run(
        ({ behaviour }, all) => all.forEach((name) => (behaviour[name] = { workMs: 200 })),
        names,
      );
    await old.run(({ jobs }, all) => {
      const tick = new Date(Date.now() + 3000);
      const cron = `${tick.getUTCSeconds()} ${tick.getUTCMinutes()} ${tick.getUTCHours()} * * *`;
      return Promise.all(
        all.map((name) => jobs.schedule(name, { handler: 'report', cron, timeZone: 'UTC' })),
      );
    }, names);
    await until(() => old.all('end').length >= 20);
    old.signal('SIGTERM');
    await until(() => next.all('end').length >= 10);
    next.link.silence();
    await until(() => !next.isLeader);
    next.link.heal();
    await next.reconnected();
    const list = () => next.run(({ jobs }) => jobs.list());
    await until(async () => (await list()).every(({ history }) => history.length > 0));
    expect(
      (await list()).map(({ history }) => history.map(({ outcome }) => outcome).join()),
    ).toEqual(names.map(() => 'succeeded'));
  });

  test('a schedule is made on one replica, changed on a second and deleted on a third', async ({
    group,
    expect,
  }) => {
    const [first, second, third] = await group.addMany(3, { handlers, jobs: [{ name: 'clock' }] });
    await schedule(third, { cron: '* * * * * *', data: { version: 1 } });
    expect(await group.nextStarts(1, 'report:42')).toMatchObject([{ data: { version: 1 } }]);
    const large = 'x'.repeat(4000);
    await schedule(second, { everyMs: 2000, data: large });
    const changed = await until(() =>
      group.all('start', 'report:42').find(({ data }) => data === large),
    );
    expect(changed.tick % 2000).toBe(0);

    expect(await first.run(({ jobs }) => jobs.unschedule('report:42'))).toBe(true);
    const removedAtMs = Date.now();
    first.signal('SIGKILL');
    await group.nextStarts(3, 'clock');
    expect(group.all('start', 'report:42').filter(({ tick }) => tick > removedAtMs)).toEqual([]);
    expect(await second.run(({ jobs }) => jobs.list())).toMatchObject([{ name: 'clock' }]);
  });

  test('a one-off that fell due while every replica was down runs once, however late', async ({
    group,
    expect,
  }) => {
    const before = await group.add({ handlers, shutdownHooks: true });
    const atMs = Date.now() + 3_600_000;
    await schedule(before, { atMs });
    before.signal('SIGTERM');
    await before.exited;
    const [after] = await group.addMany(2, { handlers, skewMs: 86_400_000 });
    await until(() => after.last('end'));
    await schedule(after, { atMs });
    expect(
      await until(() => after.run(async ({ jobs }) => (await jobs.history('report:42'))[0])),
    ).toMatchObject({ outcome: 'succeeded' });
    expect(group.all('start')).toMatchObject([{ tick: atMs }]);
  });

  test('a call whose reply is lost stores one schedule, and one with no connection says so', async ({
    group,
    expect,
  }) => {
    const [replica] = await group.addMany(1, { handlers, linked: true });
    replica.link.loseReplyTo = ({ op, text }) => op === OP.multi && text.includes('report:42');
    await schedule(replica, { atMs: Date.now() });
    expect(replica.link.loseReplyTo).toBeUndefined();
    await until(() => replica.last('end'));
    replica.link.silence();
    await expect(schedule(replica, { cron: YEARLY })).rejects.toThrow(
      'not connected to ZooKeeper. The request may have been stored',
    );
    expect(group.all('start')).toHaveLength(1);
  });

  test('a schedule whose handler is gone is kept, and shows as unowned', async ({
    group,
    expect,
  }) => {
    const [before] = await group.addMany(1, {
      handlers: [{ name: 'report', options: { placement: 'spread' } }],
    });
    await schedule(before, { cron: YEARLY, data: 7 });
    const [after] = await group.addMany(1);
    const list = () => after.run(({ jobs }) => jobs.list());
    expect(await list()).toMatchObject([
      { handler: 'report', data: 7, owner: 'r0', placement: 'spread' },
    ]);
    before.signal('SIGKILL');
    await until(async () => !(await list())[0].owner);
    expect(await after.run(({ jobs }) => jobs.prune({ olderThanMs: 0 }))).toEqual([]);
  });
});

describe.concurrent('a stored schedule', () => {
  test('that is stored again is left as it is', async ({ boot, expect }) => {
    const { jobs } = await bootWith(boot, () => {});
    const { client } = jobs.replica.link;
    const path = `${jobs.replica.layout.schedules}/job`;
    const store = (letter) =>
      jobs.schedule('job', { handler: 'work', cron: YEARLY, data: letter.repeat(200) });
    await store('a');
    const before = await client.stat(path);
    await store('a');
    expect(await client.stat(path)).toEqual(before);
    await Promise.all([store('b'), store('c')]);
    const children = await client.children(path);
    expect(children).toHaveLength(1);
    expect((await client.get(`${path}/${children[0]}`)).data).toMatch('ccc');
  });

  test('starts afresh after unschedule, but not beside the old run', async ({ boot, expect }) => {
    const steps = [];
    let finish;
    const { jobs } = await bootWith(
      boot,
      async ({ data }) => {
        if (data === 'old')
          await new Promise((_, reject) => (finish = reject)).finally(() => steps.push(data));
        steps.push(data);
      },
      { retries: 3 },
    );
    await jobs.schedule('job', { handler: 'work', at: new Date(), data: 'old' });
    await until(() => finish);
    await jobs.pause('job');
    await jobs.unschedule('job');
    await expect(jobs.history('job')).rejects.toThrow('There is no job "job"');
    expect(await jobs.unschedule('job')).toBe(false);
    await jobs.schedule('job', { handler: 'work', at: new Date(), data: 'new' });
    await jobs.list();
    finish(new Error('too late'));
    await until(async () => (await jobs.history('job')).length > 0);
    expect(steps).toEqual(['old', 'new']);
    expect(await jobs.history('job')).toMatchObject([{ outcome: 'succeeded' }]);
  });

  test('can be set again by its own run, for a time within that run', async ({ boot, expect }) => {
    const counts = [];
    const { jobs } = await bootWith(boot, async ({ data }) => {
      const at = new Date(Date.now() + 5);
      if (counts.push(data) < 3)
        await jobs.schedule('job', { handler: 'work', at, data: data + 1 });
      await until(() => Date.now() > +at);
    });
    await jobs.schedule('job', { handler: 'work', at: new Date(), data: 1 });
    await until(() => counts.length === 3);
    expect(counts).toEqual([1, 2, 3]);
  });

  test('gives its data to each shard', async ({ boot, expect }) => {
    const parts = [];
    const { jobs } = await bootWith(boot, ({ data, shard }) => parts.push([shard.index, data]), {
      shards: 3,
      concurrency: 1,
    });
    await jobs.schedule('job', { handler: 'work', at: new Date(), data: 'x' });
    await until(async () => (await jobs.history('job')).length > 0);
    expect(parts).toEqual([0, 1, 2].map((index) => [index, 'x']));
  });

  const circular: any = {};
  circular.self = circular;
  const refusals = {
    'an unknown handler': [{ handler: 'wrok', cron: YEARLY }, 'no replica has the handler "wrok"'],
    'a bad expression': [{ cron: '61 * * * *' }, "the schedule '61 * * * *' is not valid"],
    'a bad zone': [{ cron: YEARLY, timeZone: 'Mars/Base' }, 'Mars/Base'],
    'no time': [{}, 'give one of "cron", "everyMs" and "at". It has none'],
    'two times': [{ everyMs: 5000, at: new Date() }, 'It has "everyMs" and "at"'],
    'a short interval': [{ everyMs: 5 }, 'did you mean 5000?'],
    'an invalid date': [{ at: new Date('soon') }, '"at" is Invalid Date, not a valid Date'],
    'data with a cycle': [{ cron: YEARLY, data: circular }, '"data" is not JSON'],
    'data that JSON would lose': [
      { cron: YEARLY, data: { ids: new Set([1]) } },
      '"ids" has no form in JSON',
    ],
    'large data': [{ cron: YEARLY, data: 'é'.repeat(2100) }, 'larger than the limit of 4096 bytes'],
  };
  test.for(Object.keys(refusals))(
    'with %s is refused, and stores nothing',
    async (name, { boot, expect }) => {
      const { jobs } = await bootWith(boot, () => {});
      await expect(jobs.schedule('job', { handler: 'work', ...refusals[name][0] })).rejects.toThrow(
        refusals[name][1],
      );
      expect(await jobs.list()).toEqual([]);
    },
  );

  test("is refused a declared job's name, which cannot be unscheduled", async ({
    boot,
    expect,
  }) => {
    class Jobs {
      @MasterInterval(60_000, { name: 'job' }) run() {}
      @OnJob('work') work() {}
    }
    const { jobs } = await boot({ providers: [Jobs], zk: standalone });
    await expect(jobs.schedule('job', { handler: 'work', cron: YEARLY })).rejects.toThrow(
      'a declared job has that name',
    );
    await expect(jobs.unschedule('job')).rejects.toThrow('is declared in code');
    expect(await jobs.list()).toMatchObject([{ schedule: 'every 60000 ms' }]);
  });
});

test("a shard gives its handler's slot back although its schedule has another handler by then", async ({
  boot,
  expect,
}) => {
  let letGo;
  class Handlers {
    @OnJob('first', { shards: 1, concurrency: 1 }) first({ job }) {
      return job === 'moved' && new Promise((resolve) => (letGo = resolve));
    }
    @OnJob('second', { shards: 1 }) second() {}
  }
  const { jobs } = await boot({ providers: [Handlers] });
  await jobs.schedule('moved', { handler: 'first', cron: YEARLY });
  const run = await jobs.trigger('moved');
  await until(() => letGo);
  await jobs.schedule('moved', { handler: 'second', cron: YEARLY });
  const { job } = jobs.replica.jobs.stored.catalog.entries.get('moved');
  await until(() => job.job.announcedAs.endsWith('second'));
  letGo();
  await run.ended();

  await jobs.schedule('next', { handler: 'first', cron: YEARLY });
  expect((await (await jobs.trigger('next')).ended()).outcome).toBe('succeeded');
});

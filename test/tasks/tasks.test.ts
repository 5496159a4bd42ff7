import { MasterCron, NotMasterError, OnlyOnMaster, SingletonTask } from 'nestjs-zk-leader';
import { describe } from 'vitest';
import { runningOf } from '../support/history';
import { test, until } from '../support/test';

const withTask = (partitions) => ({ tasks: [{ name: 'task', partitions }], shutdownHooks: true });
/** How many partitions each replica runs. */
const loads = (group) =>
  group.replicas
    .map(({ id }) => runningOf(group.events, 'task').filter(({ replica }) => replica === id).length)
    .join();

describe.concurrent('the partitions of a task', () => {
  test('are evened out with few moves, and leave a replica that dies or stops', async ({
    group,
    expect,
  }) => {
    const [first, second] = await group.addMany(3, withTask(7));
    await until(() => loads(group) === '3,2,2');
    expect(group.all('start')).toHaveLength(7 + 4);
    second.signal('SIGKILL');
    await until(() => /^(4,0,3|3,0,4)$/.test(loads(group)));
    first.signal('SIGTERM');
    await until(() => loads(group) === '0,0,7');
    await first.exited;
    expect(first.all('end').every(({ databaseIsOpen }) => databaseIsOpen)).toBe(true);
  });

  test('are even across six tasks of one each, on replicas that start in turn', async ({
    group,
    expect,
  }) => {
    const tasks = 'abcdef'.split('').map((name) => ({ name }));
    const totals = () =>
      group.replicas.map((each) => each.all('start').length - each.all('end').length).join();
    await group.addMany(1, { tasks });
    await until(() => totals() === '6');
    await Promise.all([group.add({ tasks }), group.add({ tasks })]);
    await until(() => totals() === '2,2,2');
    expect(group.all('start')).toHaveLength(6 + 4);
  });

  test('keep their count until the last replica with it has left', async ({ group, expect }) => {
    const [old] = await group.addMany(1, withTask(2));
    await until(() => loads(group) === '2');
    const [next] = await group.addMany(1, { ...withTask(3), jobs: [{ name: 'clock' }] });
    await until(() => next.last('end'));
    expect(loads(group)).toBe('2,0');
    old.signal('SIGTERM');
    await until(() => loads(group) === '0,3');
    expect(next.all('start', 'task')[0].at).toBeGreaterThan(old.last('end').at);
  });

  test('ride out a stall that ends a term, and are aborted before they pass on', async ({
    group,
    expect,
  }) => {
    const [first] = await group.addMany(1, {
      ...withTask(1),
      linked: true,
      options: { leaseMs: 1000, sessionTimeoutMs: 8000 },
    });
    await until(() => first.last('start'));
    first.link.silence();
    await until(() => !first.isLeader);
    first.link.heal();
    await until(() => first.isLeader);
    expect(first.all('abort')).toEqual([]);

    const [second] = await group.addMany(1, withTask(1));
    first.link.silence();
    const { at } = await until(() => second.last('start'));
    expect(first.last('abort').at).toBeLessThan(at);
  });

  test('stop for a pause from any replica, and start at its end', async ({ group, expect }) => {
    await group.addMany(1, withTask(2));
    const operator = await group.add({ options: { autoJoin: false } });
    await until(() => loads(group) === '2,0');
    await operator.run(({ jobs }) => jobs.pause('task'));
    await until(() => loads(group) === '0,0');
    await operator.run(({ jobs }) => jobs.resume('task'));
    await until(() => loads(group) === '2,0');
    expect(group.all('start')).toHaveLength(4);
  });
});

test('a task that throws or returns starts again, and its gated calls fail on a standby', async ({
  boot,
  expect,
}) => {
  const starts = [];
  class Consumer {
    @OnlyOnMaster() gated() {}

    @SingletonTask() async consume(run) {
      if (starts.push(run) === 1) this.gated();
    }
  }
  await boot();
  const { logs, logged, jobs } = await boot({ providers: [Consumer], schedule: false });
  await until(() => /in 2 s/.test(logs.join()));
  expect(logs.join()).toMatch(
    /"Consumer.consume" failed: .* again in 1 s.*it returned.* again in 2 s/s,
  );
  expect(logged).toContainEqual(expect.any(NotMasterError));
  expect(starts).toMatchObject([
    { partition: { index: 0, count: 1 }, signal: { aborted: true } },
    {},
  ]);
  const { link, layout } = jobs.replica;
  await until(async () =>
    (await link.client.get(`${layout.tasks}/Consumer.consume`)).data.includes('"count":2'),
  );
});

test('a task with too many partitions fails the boot', async ({ boot, expect }) => {
  class Consumer {
    @SingletonTask({ partitions: 257 }) consume() {}
  }
  await expect(boot({ providers: [Consumer], zk: { standalone: true } })).rejects.toThrow(
    '"partitions" is 257, above the maximum',
  );
});

test.for([
  { both: 'Two tasks', decorator: SingletonTask({ name: 'sync' }) },
  { both: 'A job and a task', decorator: MasterCron('0 0 1 1 *', { name: 'sync' }) },
])('$both with one name fail the boot', async ({ both, decorator }, { boot, expect }) => {
  class Consumer {
    @SingletonTask({ name: 'sync' }) consume() {}
    @decorator other() {}
  }
  await expect(boot({ providers: [Consumer], zk: { standalone: true } })).rejects.toThrow(
    `${both} are named "sync": Consumer.consume in AppModule and Consumer.other in AppModule.`,
  );
});

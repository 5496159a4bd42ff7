/** Nothing of a removed schedule's data stays in a znode or in a backup. */
import { describe, expect } from 'vitest';
import { cli } from '../operate/cli';
import { Backups } from '../simulation/model/backups';
import { range } from '../simulation/search';
import { test as onServer, until } from '../support/test';
import { NEVER_DUE, test } from '../support/virtual';

const PERSON = 'ada@example.com';

/** The paths of the znodes that have the text. */
function znodesWith(virtual, text, path = '/zk-leader'): string[] {
  const below = virtual.ensemble
    .read('children', path)
    .flatMap((child) => znodesWith(virtual, text, `${path}/${child}`));
  return virtual.ensemble.read('get', path).data.includes(text) ? [path, ...below] : below;
}

/** A run that puts its data wherever a run can. */
const leaky =
  (workMs) =>
  async ({ data, checkpoint }, app) => {
    await checkpoint(data);
    await app.sleep(workMs);
    await checkpoint(`later ${data}`);
    throw new Error(`no mailbox for ${data}`, { cause: new Error(`${data} is unknown`) });
  };

describe.for([
  { padding: 0, shards: undefined },
  { padding: 400, shards: undefined },
  { padding: 400, shards: 2 },
])('with $padding more characters of data and shards: $shards,', ({ padding, shards }) => {
  const data = PERSON + '.'.repeat(padding);

  test.for([
    { when: 'before its tick', afterMs: 0 },
    { when: 'during its run', afterMs: 2500 },
    { when: 'before its retry', afterMs: 3500 },
    { when: 'after its last attempt', afterMs: 9000 },
  ])('unschedule erases a schedule $when', async ({ afterMs }, { virtual }) => {
    const app = await virtual.add({
      handlers: { remind: { retries: 1, shards, run: leaky(1000) } },
    });
    const at = new Date(virtual.nowMs + 2000);
    await app.call('schedule', 'job', { handler: 'remind', at, data });
    await virtual.pass(afterMs);
    expect(znodesWith(virtual, PERSON)).not.toEqual([]);

    await app.call('unschedule', 'job');
    await virtual.pass(2000);
    const backups = new Backups(virtual);
    await virtual.finish(backups.save(app));
    expect(znodesWith(virtual, PERSON)).toEqual([]);
    expect(JSON.stringify(backups.items)).not.toMatch(PERSON);
  });

  test('it does so too if the last replica dies during the run', async ({ virtual }) => {
    const worker = await virtual.add({ handlers: { remind: { shards, run: leaky(1000) } } });
    const web = await virtual.add({ autoJoin: false });
    await web.call('schedule', 'job', { handler: 'remind', cron: NEVER_DUE, data });
    await web.call('trigger', 'job', { data });
    await virtual.pass(500);
    await web.call('schedule', 'job', { handler: 'remind', cron: NEVER_DUE, data: 'other' });
    worker.kill();
    await web.call('unschedule', 'job');
    expect(znodesWith(virtual, PERSON)).toEqual([]);
  });

  test('a run that starts as it is removed has its data', async ({ virtual }) => {
    const seen = new Set();
    const config = { handlers: { remind: { shards, run: (run) => void seen.add(run.data) } } };
    const [, , web] = [
      await virtual.add(config),
      await virtual.add(config),
      await virtual.add({ autoJoin: false }),
    ];
    for (const delayMs of range(40)) {
      await web.call('schedule', `job${delayMs}`, {
        handler: 'remind',
        at: new Date(virtual.nowMs + 1000),
        data,
      });
      await virtual.pass(960 + delayMs);
      await web.call('unschedule', `job${delayMs}`);
    }
    expect([[...seen], virtual.errors]).toEqual([[data], []]);
  });
});

test('the shards that a deploy has left over are erased too', async ({ virtual }) => {
  const boot = (shards) => virtual.add({ handlers: { remind: { shards, run: leaky(0) } } });
  const old = await boot(3);
  await old.call('schedule', 'job', { handler: 'remind', cron: NEVER_DUE, data: PERSON });
  await old.call('trigger', 'job');
  await virtual.pass(1000);
  await virtual.finish(old.close());
  const app = await boot(undefined);
  await virtual.pass(1000);
  await app.call('unschedule', 'job');
  expect(znodesWith(virtual, PERSON)).toEqual([]);
});

test('a schedule that has failed alike keeps its stack', async ({ virtual }) => {
  const app = await virtual.add({ handlers: { remind: { run: leaky(0) } } });
  for (const name of ['a', 'b'])
    await app.call('schedule', name, { handler: 'remind', at: new Date(virtual.nowMs), data: 1 });
  await virtual.pass(1000);
  await app.call('unschedule', 'a');
  expect((await app.call('history', 'b'))[0].stack).toMatch(/no mailbox for 1[^]*erasing\.test/);
});

onServer('a search of a real group, and of its export, finds nothing', async ({ group }) => {
  const setUp = ({ define, OnJob }) =>
    define('remind', [OnJob('remind')], async ({ data, checkpoint }) => {
      await checkpoint(data);
      throw new Error(`no mailbox for ${data}`);
    });
  const [replica] = await group.addMany(1, { setUp });
  const inspector = group.inspector();
  const search = async () => {
    const { code, out } = await cli(group, ['export']);
    expect(code).toBe(0);
    const znodes = await Promise.all(
      (await inspector.tree(group.root)).map((path) => inspector.get(path)),
    );
    return [JSON.stringify(znodes), out].map((all) => all.includes(PERSON));
  };
  await replica.run(
    ({ jobs }, data) => jobs.schedule('job', { handler: 'remind', at: new Date(), data }),
    PERSON.repeat(30),
  );
  await until(() => replica.run(async ({ jobs }) => (await jobs.get('job')).state === 'failing'));
  expect(await search()).toEqual([true, true]);

  await replica.run(({ jobs }) => jobs.unschedule('job'));
  expect(await search()).toEqual([false, false]);
});

test('a second unschedule erases the stored count, in case the first died before it had', async ({
  virtual,
}) => {
  const app = await virtual.add({ handlers: { remind: { run: leaky(60_000) } } });
  await app.call('schedule', 'job', { handler: 'remind', at: new Date(virtual.nowMs) });
  await virtual.pass(1000);
  await app.call('unschedule', 'job');
  const { client, layout } = app.replica.access;
  await virtual.finish(client.create(layout.census, `no mailbox for ${PERSON}`));

  await app.call('unschedule', 'job');
  expect(znodesWith(virtual, PERSON)).toEqual([]);
});

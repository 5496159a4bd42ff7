/** `export` and `import`, between two groups on real servers. */
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe } from 'vitest';
import { Group } from '../support/group';
import { REPLICA_ID, seedSchedules } from '../support/seed';
import { test, until } from '../support/test';
import { cli, cliJson } from './cli';

const folder = mkdtempSync(join(tmpdir(), 'backup-'));
afterAll(() => rmSync(folder, { recursive: true }));
let count = 0;
const saved = (content) => {
  const path = join(folder, `${count++} 账单.jsonl`);
  writeFileSync(path, content);
  return path;
};

const config = {
  probeMs: 0,
  shutdownHooks: true,
  handlers: [{ name: 'report' }, { name: 'parts', options: { shards: 2, retries: 1 } }],
};
const store = (replica, schedules) =>
  replica.run(
    ({ jobs }, all) =>
      Promise.all(
        Object.entries<any>(all).map(([name, options]) =>
          jobs.schedule(name, { handler: 'report', ...options }),
        ),
      ),
    schedules,
  );
const listOf = (replica) => replica.run(({ jobs }) => jobs.list());

describe.concurrent('a backup', () => {
  test("takes along a handler's pause, and the ticks that wait for its end", async ({
    group,
    ownGroup: other,
    expect,
  }) => {
    const plain = {
      probeMs: 0,
      handlers: [{ name: 'report' }],
    };
    const [first] = await group.addMany(1, plain);
    await first.run(({ jobs }) => jobs.pause({ handler: 'report' }));
    await store(first, { due: { at: new Date() } });
    await cli(other, ['import', saved((await cli(group, ['export'])).out)]);
    const [second] = await other.addMany(1, plain);
    expect((await listOf(second))[0]).toMatchObject({ state: 'paused', history: [] });
    await second.run(({ jobs }) => jobs.resume({ handler: 'report' }));
    await until(() => other.all('end', 'due').length);
  });

  test.for([
    ['run', 'succeeded'],
    ['miss', 'missed'],
  ])(
    'with ticks that are overdue is refused, until --overdue says %s',
    async ([choice, outcome], { group, expect, onTestFinished }) => {
      const other = new Group(group.connect);
      onTestFinished(() => other.dispose());
      const fromMs = Date.now() - 7_200_000;
      const seed = (prefix, count, handler, time) =>
        seedSchedules(group, {
          prefix,
          count,
          handler,
          fromMs,
          scheduleOf: () => ({ time, zone: 'UTC' }),
        });
      await seed('late', 2, 'report', fromMs + 1);
      await seed('recent', 1, 'report', Date.now() - 1000);
      await seed('paused', 1, 'report', fromMs + 1);
      await seed('held', 1, 'parts', fromMs + 1);
      const web = await group.add({ ...config, options: { autoJoin: false } });
      await web.run(({ jobs }) =>
        Promise.all([jobs.pause('paused-0'), jobs.pause({ handler: 'parts' })]),
      );
      const file = saved((await cli(group, ['export'])).out);

      expect(await cliJson(other, ['import', file, '--dry-run'])).toMatchObject({ overdue: 2 });
      expect(await cli(other, ['import', file])).toMatchObject({
        code: 1,
        err: expect.stringMatching(/2 schedules would owe ticks.*--overdue run.*--overdue miss/),
      });
      expect(await other.inspector().children(`${other.root}/schedules`)).toBeUndefined();
      expect((await cli(other, ['import', file, '--overdue', choice])).code).toBe(0);

      const [replica] = await other.addMany(1, config);
      const outcomes = async () =>
        (await listOf(replica))
          .map(({ history: [last] }) => (last.replica === REPLICA_ID ? 'waits' : last.outcome))
          .join();
      await until(async () => (await outcomes()) === `waits,${outcome},${outcome},waits,succeeded`);
      // This group knows by now what became of them.
      expect(await cliJson(other, ['import', file])).toMatchObject({ overdue: 0 });
      expect(other.all('start')).toHaveLength(choice === 'run' ? 3 : 1);
    },
  );

  test('gives another ensemble the same schedules, and runs nothing again', async ({
    group,
    server,
    expect,
    onTestFinished,
  }) => {
    const [first] = await group.addMany(1, config);
    const at = new Date();
    const schedules = {
      'done 账单': { at, data: { text: 'é\u2028'.repeat(500) } },
      removed: { at },
      paused: { cron: '0 9 L 2 *', timeZone: 'Asia/Tokyo', startAt: '2080-01-01T00:00Z', data: 1 },
      later: { at: '2090-01-01T00:00Z' },
      sharded: { handler: 'parts', at },
    };
    await store(first, schedules);
    await until(async () => (await listOf(first)).filter(({ lastRun }) => lastRun).length === 3);
    await first.run(({ jobs }) => Promise.all([jobs.pause('paused'), jobs.unschedule('removed')]));
    const before = await listOf(first);
    const { code, out, err } = await cli(group, ['export']);
    expect([code, err, /[^ -~\n]/.test(out)]).toEqual([0, '', false]);

    const other = new Group(server.connect);
    onTestFinished(() => other.dispose());
    // As Windows saves it.
    const path = saved(`\uFEFF${out.replaceAll('\n', '\r\n')}\r\n`);
    expect(await cliJson(other, ['import', path, '--dry-run'])).toMatchObject({
      schedules: 5,
      handlers: 2,
      added: 5,
      due: 0,
    });
    expect(await other.inspector().stat(other.root)).toBeUndefined();
    for (const added of [5, 0])
      expect(await cliJson(other, ['import', path])).toMatchObject({ added, refused: [] });

    const web = await other.add({ options: { autoJoin: false } });
    await store(web, schedules);
    const [second] = await other.addMany(1, config);
    await second.run(async ({ jobs }) => (await jobs.trigger('later')).ended());
    const strip = (jobs) =>
      jobs
        .filter(({ name }) => !/later|removed/.test(name))
        .map((job) => ({ ...job, owner: undefined }));
    expect(strip(await listOf(second))).toEqual(strip(before));
    expect(other.all('start').map(({ job }) => job)).toEqual(['later']);
    // The new ensemble's zxids are lower than those that the shards have seen.
    await second.run(async ({ jobs }) => (await jobs.trigger('sharded')).ended());
    expect(other.all('end', 'sharded')).toHaveLength(2);
  });

  test('restores a group that has gone on, and moves no progress back', async ({
    group,
    expect,
  }) => {
    const [replica] = await group.addMany(1, config);
    const yearly = { cron: '0 0 1 1 *', data: 'as saved' };
    await store(replica, {
      edited: yearly,
      removed: yearly,
      soon: { at: new Date(Date.now() + 5000) },
      often: { everyMs: 1000 },
    });
    const path = saved((await cli(group, ['export'])).out);
    await store(replica, { edited: { everyMs: 86_400_000 }, added: yearly });
    await replica.run(({ jobs }) => jobs.unschedule('removed'));
    await until(() => replica.all('end', 'soon').length === 1);
    expect((await cli(group, ['import', path])).code).toBe(0);
    await group.nextStarts(2, 'often');
    const jobs = await listOf(replica);
    expect(
      jobs
        .filter(({ data }) => data === 'as saved')
        .map(({ name, schedule }) => `${name} ${schedule}`),
    ).toEqual(['added 0 0 1 1 *', 'edited 0 0 1 1 *', 'removed 0 0 1 1 *']);
    expect(replica.all('start', 'soon')).toHaveLength(1);
  });

  test('is refused whole, with its line, if it was cut or edited', async ({ group, expect }) => {
    const [replica] = await group.addMany(1, config);
    await store(
      replica,
      Object.fromEntries(['a', 'b', 'c'].map((name) => [name, { cron: '0 0 1 1 *' }])),
    );
    const { out } = await cli(group, ['export']);
    const lines = out.split('\n');
    const other = new Group(group.connect);
    const cases = [
      [out.replace('"name":"b"', '"name":"x"'), 'line 5: it was cut or edited'],
      [
        lines.toSpliced(3, 1).join('\n'),
        'line 4: it was cut or edited, or a line before it is missing',
      ],
      [out.slice(0, -9), 'line 7: it was cut'],
      [lines.slice(0, 6).join('\n'), 'line 6: the file ends here'],
      [out + out, 'line 8: there is more'],
      [
        Buffer.from(`\uFEFF${out}`, 'utf16le'),
        'line 1: this is not how an export begins. It has to be UTF-8',
      ],
    ];
    for (const [content, problem] of cases)
      expect(await cli(other, ['import', saved(content)])).toMatchObject({
        code: 1,
        err: expect.stringContaining(problem as string),
      });
    expect((await cli(other, ['import', folder])).code).toBe(2);
    expect(await group.inspector().stat(other.root)).toBeUndefined();
  });
});

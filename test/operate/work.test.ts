/** Stored schedules, tasks, locks and long runs, as an operator sees and steers them. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { TerminusModule } from '@nestjs/terminus';
import { LockService } from 'nestjs-zk-leader';
import { ZkLeaderHealthIndicator, ZkLeaderHealthModule } from 'nestjs-zk-leader/health';
import { describe } from 'vitest';
import { Owners } from '#lib/status/owners';
import { problemOfTask, reportOnTasks } from '#lib/status/task-report';
import { taskKey } from '#lib/group/names';
import { until } from '../support/test';
import { CLI, cli, cliJson } from './cli';
import { RARELY } from './jobs';
import { test } from './test';
import { holdLock, workProvider } from './work';

describe.concurrent('an operator', () => {
  test('sees partitions and locks, and the checks fail for a task that fails', async ({
    group,
    web,
    expect,
  }) => {
    const imports = [TerminusModule.forRoot({ logger: false }), ZkLeaderHealthModule];
    const { app } = await web({ imports, providers: [workProvider()] });
    const health = () => app.get(ZkLeaderHealthIndicator).checkJobs('jobs');
    const release = await holdLock(app);
    await until(async () => (await health()).jobs.failing);
    expect((await health()).jobs).toMatchObject({
      status: 'down',
      message: 'Task "consumer" is failing.',
    });

    const { code, out } = await cli(group, ['status', '--check']);
    expect(code).toBe(1);
    expect(out).toMatch(
      /consumer +failing +0 +web .*\n +1 +web .* in a row, last on \w+: no broker/,
    );
    expect(out).toMatch(/migrations +web .* 1 +web\n/);

    await release();
    expect((await cli(group, ['pause', 'consumer'])).out).toBe('Task "consumer" is paused.\n');
    await until(async () => (await health()).jobs.status === 'up');
    expect(await cliJson(group, ['status', '--check'])).toMatchObject({
      tasks: [{ name: 'consumer', state: 'paused' }],
      locks: [],
    });
  });

  test('sees from a standby that a whileLeader task fails, until it returns', async ({
    group,
    web,
    expect,
  }) => {
    const imports = [TerminusModule.forRoot({ logger: false }), ZkLeaderHealthModule];
    const { leader } = await web({ zk: { id: 'a' } });
    const { app } = await web({ imports });
    const health = async () => (await app.get(ZkLeaderHealthIndicator).checkJobs('jobs')).jobs;
    let isBroken = true;
    leader.whileLeader(function relay() {
      if (isBroken) throw new Error('no broker');
    });
    expect(await until(async () => (await health()).failing)).toEqual(['whileLeader(relay)']);
    expect(await cli(group, ['status', '--check'])).toMatchObject({
      code: 1,
      out: expect.stringMatching(
        /whileLeader\(relay\) +failing +0 +a .* in a row, last on \w+: no broker/,
      ),
    });
    isBroken = false;
    await until(async () => (await health()).status === 'up');

    const stop = leader.whileLeader(() => Promise.reject(new Error('no')));
    await until(async () => (await health()).failing);
    stop();
    await until(async () => (await health()).status === 'up');
  });

  test('hears of the holder of a lock that is stuck', async ({ web, expect }) => {
    const { app } = await web({ imports: [TerminusModule, ZkLeaderHealthModule] });
    const caller = new AbortController();
    let letGo;
    const work = () => new Promise((resolve) => ((letGo = resolve), caller.abort()));
    const held = app.get(LockService).withLock('migrations', work, caller);
    const message = await until(
      async () => (await app.get(ZkLeaderHealthIndicator).checkJobs('jobs')).jobs.message,
    );
    letGo();
    await expect(held).rejects.toThrow('aborted');
    expect(message).toBe('The holder of lock "migrations" is stuck.');
  });

  test('sees each shard that has failed, and a schedule starts afresh without them', async ({
    group,
    web,
    expect,
  }) => {
    const { jobs } = await web({ providers: [workProvider()] });
    const schedule = () => jobs.schedule('split', { handler: 'parts', cron: RARELY });
    await schedule();
    expect((await (await jobs.trigger('split')).ended()).error).toBe(
      'shards 1, 3: odd; shard 4: the last',
    );
    const { out } = await cli(group, ['history', 'split']);
    expect(out.match(/shard \d on "web":\n.*/g)).toEqual(
      [
        '1 on "web":\n  Error: odd',
        '3 on "web":\n  Error: odd',
        '4 on "web":\n  Error: the last',
      ].map((text) => `shard ${text}`),
    );

    await jobs.unschedule('split');
    await schedule();
    await (await jobs.trigger('split')).ended();
    expect(await jobs.history('split', { shard: 1 })).toHaveLength(1);
  });

  test('finds no data left by a write of a schedule that broke off', async ({
    group,
    link,
    web,
    expect,
  }) => {
    const { jobs } = await web({ providers: [workProvider()], zk: { connect: link.connect } });
    for (const letter of 'ab') {
      link.loseReplyTo = ({ text }) => text.includes('/data-');
      await jobs.schedule('big', { handler: 'report', cron: RARELY, data: letter.repeat(500) });
      const path = `${group.root}/schedules/big`;
      const { dataNode } = await group.inspector().json(path);
      expect([link.loseReplyTo, await group.inspector().children(path)]).toEqual([
        undefined,
        [dataNode],
      ]);
    }
  });

  test('prunes a task that is gone from the code, but not one with a new count', async ({
    group,
    web,
    expect,
  }) => {
    const record = { v: 1, partitions: 7, paused: true, claims: {}, failures: {} };
    for (const name of ['gone', 'consumer'])
      await group.inspector().put(`${group.root}/tasks/${name}`, { ...record, name });
    const { jobs } = await web({ providers: [workProvider()] });
    await until(
      async () =>
        (await cliJson(group, ['prune', '--dry-run', '--older-than', '0'])).jobs.length === 1,
    );
    expect(await jobs.prune()).toEqual([]);
    expect(await jobs.prune({ olderThanMs: 0 })).toEqual(['gone']);
    expect((await cliJson(group, ['status'])).tasks).toMatchObject([{ name: 'consumer' }]);
  });

  test.runIf(process.platform === 'linux')(
    'is asked on a terminal',
    async ({ group, web, expect }) => {
      const { jobs } = await web({ providers: [workProvider()] });
      await jobs.schedule('report:1', { handler: 'report', cron: RARELY });
      const command = `'${process.execPath}' '${CLI}' unschedule report:1 -c ${group.connect} -n ${group.name}`;
      for (const [answer, code, left] of [
        ['\n', 1, 1],
        [' Y \n', 0, 0],
      ]) {
        const terminal = spawn('script', ['-qec', command, '/dev/null']);
        let shown = '';
        terminal.stdout.on('data', (text) => (shown += text));
        await until(() => shown.includes('[y/N]'));
        terminal.stdin.write(answer);
        expect([(await once(terminal, 'close'))[0], (await jobs.list()).length]).toEqual([
          code,
          left,
        ]);
      }
    },
  );

  test('runs a tick again with data, and gets its outcome', async ({ group, web, expect }) => {
    const { jobs } = await web();
    const runs: unknown[] = [];
    jobs.add('nightly', RARELY, ({ data, scheduledAt }) => {
      runs.push([data, scheduledAt.toISOString()]);
      if (!data) throw new Error('no data');
    });
    await until(() => group.inspector().json(`${group.root}/jobs/nightly`));
    const again = ['trigger', 'nightly', '--wait', '--scheduled-at', '2024-02-29 01:00:00'];

    expect(await cli(group, [...again, '--data', '"x"'], { TZ: 'Europe/Berlin' })).toMatchObject({
      code: 0,
      out: 'Job "nightly" succeeded.\n',
    });
    expect(await cli(group, again)).toMatchObject({
      code: 1,
      out: 'Job "nightly" failed: no data\n',
    });
    for (const flag of ['--data', '--scheduled-at'])
      expect((await cli(group, ['trigger', 'nightly', flag, '{oops'])).code).toBe(2);
    expect(runs).toEqual([
      ['x', '2024-02-29T00:00:00.000Z'],
      [undefined, '2024-02-29T01:00:00.000Z'],
    ]);
  });

  test('cancels a run and removes its schedule, but not without saying yes', async ({
    group,
    web,
    expect,
  }) => {
    const { jobs } = await web({ providers: [workProvider()] });
    await jobs.schedule('report:1', { handler: 'report', cron: RARELY });
    const run = await jobs.trigger('report:1');
    await until(async () => (await jobs.list())[0].running?.checkpoint);
    expect((await cli(group, ['status', '--all'])).out).toMatch(
      /handler report.*checkpoint {"page":7}/s,
    );

    for (const action of ['cancel', 'unschedule']) {
      const refusal = await cli(group, [action, 'report:1']);
      expect(refusal).toMatchObject({ code: 2, err: expect.stringContaining('pass --yes') });
      expect((await cli(group, [action, 'nothing', '--yes'])).code).toBe(4);
    }
    expect((await jobs.list())[0].running).toBeDefined();
    await cli(group, ['cancel', 'report:1', '--yes']);
    expect((await run.ended()).outcome).toBe('cancelled');
    await cli(group, ['unschedule', 'report:1', '-y']);
    expect(await jobs.list()).toEqual([]);
  });
});

const mark = { id: 'a', session: 'live', replica: 'r0', startedAt: 0 };
test.for([
  ['running', { 0: mark }, 60_000, true],
  ['running', {}, 100, true],
  ['idle', {}, 60_000, true],
  ['idle', { 0: { ...mark, session: 'gone' } }, 60_000, true],
  ['stuck', { 0: { ...mark, stuck: true } }, 0, true],
  ['unowned', {}, 60_000, false],
] as const)(
  'a task is %s with the claims %j after %i ms',
  ([state, claims, nowMs, isKnown], { expect }) => {
    const record = { name: 'task', partitions: 1, claims, failures: {} };
    const members = [
      { session: 'live', queued: true, record: { jobs: isKnown ? taskKey('task', 1) : '' } },
    ];
    const [report] = reportOnTasks(
      [{ record, stat: { mtimeMs: 0 } } as any],
      { members } as any,
      new Owners({ members } as any),
      nowMs,
    );
    expect(report.state).toBe(state);
  },
);

test('a failure that is tolerated does not hide that another partition is idle', ({ expect }) => {
  const partitions = [{ replica: 'r0', failures: 1 }, { failures: 0 }];
  const task: any = { state: 'failing', partitions, unchangedMs: 60_000 };
  expect(problemOfTask(task, { failures: 3, overdueMs: 60_000 })).toBe('idle');
});

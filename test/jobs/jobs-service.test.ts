import { SchedulerRegistry } from '@nestjs/schedule';
import { CronTime } from 'cron';
import { currentJobRun } from 'nestjs-zk-leader';
import { describe } from 'vitest';
import { test, until } from '../support/test';

const EVERY_SECOND = '* * * * * *';
const YEARLY = '0 0 1 1 *';
const standalone = { standalone: true };
const nothing = () => {};

describe.concurrent('JobsService', () => {
  test('lists a job with its owner, its next run and its last, from a standby', async ({
    boot,
    expect,
  }) => {
    const [a, b] = [await boot(), await boot()];
    a.jobs.add('job', ' "0 3 * * *"\r', nothing, { timeZone: 'Asia/Tokyo' });
    await a.jobs.trigger('job');
    const [status] = await until(async () => (await b.jobs.list())[0]?.lastRun && b.jobs.list());
    expect(status).toMatchObject({
      name: 'job',
      schedule: '0 3 * * *',
      timeZone: 'Asia/Tokyo',
      owner: 'app0',
      paused: false,
      lastRun: { outcome: 'succeeded', replica: 'app0', triggered: true },
    });
    expect(status.nextRunAt.toISOString()).toMatch('T18:00:00.000Z');
  });

  test('runs each trigger once, on the owner, one after another, even while paused', async ({
    boot,
    expect,
  }) => {
    const [a, b] = [await boot(), await boot()];
    const steps = [];
    for (const { jobs, leader } of [a, b]) {
      jobs.add('job', YEARLY, async () => {
        steps.push(`start ${leader.isLeader}`);
        await jobs.list();
        steps.push('end');
      });
      await until(async () => (await b.jobs.list())[0]?.owner === 'app0');
    }
    await b.jobs.pause('job');
    await Promise.all([b.jobs.trigger('job'), b.jobs.trigger('job'), a.jobs.trigger('job')]);
    await until(async () => (await b.jobs.history('job')).length === 3);
    expect(steps).toEqual(['start true', 'end', 'start true', 'end', 'start true', 'end']);
  });

  test('keeps the last failure in a bounded history, shortened', async ({ boot, expect }) => {
    const { jobs } = await boot({ zk: standalone });
    let runs = 0;
    jobs.add('job', YEARLY, () => {
      if (++runs === 1) throw new Error('x'.repeat(1_000_000));
    });
    for (let run = 1; run <= 40; run++) {
      await jobs.trigger('job');
      await until(async () => runs === run && !(await jobs.list())[0].running);
    }
    const history = await jobs.history('job');
    expect(history).toHaveLength(21);
    expect(history.at(-1)).toMatchObject({
      outcome: 'failed',
      error: `${'x'.repeat(150)}…${'x'.repeat(149)}`,
    });
  });

  test.for(
    [undefined, null, 'text', { code: 1 }, Object.create(null), Symbol('odd')].map((value) => [
      value,
    ]),
  )('records a handler that throws %o', async ([thrown], { boot, expect }) => {
    const { jobs } = await boot({ zk: standalone });
    jobs.add('job', YEARLY, () => Promise.reject(thrown));
    await jobs.trigger('job');
    const entry = await until(async () => (await jobs.history('job'))[0]);
    expect(entry).toMatchObject({ outcome: 'failed', error: expect.stringMatching(/./) });
  });

  test('gives the run to the code that a handler calls, and emits its events', async ({
    boot,
    expect,
  }) => {
    const { jobs } = await boot({ zk: standalone });
    const [events, seen] = [[], []];
    jobs.events$.subscribe((event) => events.push(event));
    jobs.add('job', YEARLY, async (run) => {
      await jobs.list();
      seen.push(currentJobRun() === run);
    });
    await jobs.trigger('job');
    await until(() => events.length === 2);
    expect([seen, currentJobRun()]).toEqual([[true], undefined]);
    expect(events).toMatchObject([
      { type: 'started', job: 'job', attempt: 1 },
      { type: 'ended', outcome: 'succeeded' },
    ]);
  });

  test('takes any Unicode text as a name, each a job of its own', async ({ boot, expect }) => {
    const names = [
      '..',
      '.',
      'a/b',
      'a_b',
      'A_b',
      '账单',
      '😀'.repeat(200),
      'line\nbreak\u001b[31m',
      '\0',
      '\ud800',
      '\ud801',
      '__proto__',
      'constructor',
    ];
    const { jobs } = await boot();
    const ran = [];
    for (const name of names) jobs.add(name, YEARLY, ({ job }) => ran.push(job));
    await Promise.all(names.map((name) => jobs.trigger(name)));
    await until(() => ran.length === names.length);
    expect(new Set(ran)).toEqual(new Set(names));
    expect((await jobs.list()).map(({ name }) => name)).toEqual(names.toSorted());
  });

  test('refuses what is past a limit, and names no other job for an unknown one', async ({
    boot,
    expect,
  }) => {
    const { jobs } = await boot({ zk: { ...standalone, autoJoin: false } });
    const add =
      (name, options = {}) =>
      () =>
        jobs.add(name, YEARLY, nothing, { disabled: true, ...options });
    expect(add('x'.repeat(201))).toThrow('longer than the limit of 200 characters');
    expect(add('job', { shards: 257 })).toThrow('"shards" is 257, above the maximum of 256');
    expect(add('')).toThrow('empty');
    add('job')();
    expect(add('job')).toThrow('exists already');
    await expect(jobs.pause('jbo')).rejects.toThrow(/^There is no job "jbo"\.$/);
    await expect(jobs.history('job', { shard: 0 })).rejects.toThrow('no shards');
    for (let count = 1; count < 10_000; count++) add(`job-${count}`)();
    expect(add('last')).toThrow('the limit is 10000 jobs');
  });

  test('follows setTime() and deleteCronJob() in SchedulerRegistry', async ({ boot, expect }) => {
    const { app, jobs } = await boot({ zk: standalone });
    const registry = app.get(SchedulerRegistry);
    let runs = 0;
    jobs.add('job', YEARLY, () => runs++);
    registry.getCronJob('job').setTime(new CronTime(EVERY_SECOND));
    await until(() => runs > 0);
    registry.deleteCronJob('job');
    await until(async () => (await jobs.list())[0].owner === undefined);
    expect((await jobs.list())[0].schedule).toBe(EVERY_SECOND);
  });

  test('prunes only old jobs that no replica knows, with their shards', async ({
    boot,
    expect,
  }) => {
    const { jobs } = await boot();
    for (const name of ['kept', 'gone']) jobs.add(name, YEARLY, nothing, { shards: 2 });
    await jobs.trigger('gone');
    await until(async () => (await jobs.history('gone')).length > 0);
    jobs.remove('gone');
    expect(await jobs.prune()).toEqual([]);
    expect(await until(async () => (await jobs.prune({ olderThanMs: 0 })).join())).toBe('gone');
    expect((await jobs.list()).map(({ name }) => name)).toEqual(['kept']);
  });
});

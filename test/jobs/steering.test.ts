/** Triggers with data, waiting for a run, cancelling, and checkpoints. */
import { once } from 'node:events';
import { describe } from 'vitest';
import { test, until } from '../support/test';

const YEARLY = '0 0 1 1 *';
const standalone = { standalone: true };

describe.concurrent('a trigger', () => {
  test('gives its data and its time to each attempt, and its end to another replica', async ({
    boot,
    expect,
  }) => {
    const [master, standby] = [await boot(), await boot()];
    const seen = [];
    const handler = ({ data, scheduledAt, attempt }) => {
      seen.push([data, scheduledAt]);
      if (attempt === 1) throw new Error('not yet');
    };
    for (const { jobs } of [master, standby]) jobs.add('job', YEARLY, handler, { retries: 1 });
    const [data, scheduledAt] = [{ tenant: 7 }, new Date('2026-01-01')];
    const run = await standby.jobs.trigger('job', { data, scheduledAt });
    const entry = await run.ended();
    expect(entry).toMatchObject({ outcome: 'succeeded', attempt: 2, scheduledAt, replica: 'app0' });
    expect(seen).toEqual([1, 2].map(() => [data, scheduledAt]));
    expect(await run.ended()).toEqual(entry);
  });

  test('is refused for bad input, and its wait ends with a signal or the app', async ({
    boot,
    expect,
  }) => {
    const { app, jobs } = await boot({ zk: { ...standalone, autoJoin: false } });
    jobs.add('job', YEARLY, () => {});
    await expect(jobs.trigger('job', { data: 1n })).rejects.toThrow('"data" is not JSON');
    await expect(jobs.trigger('job', { scheduledAt: 'now' })).rejects.toThrow('not a valid Date');
    await expect(jobs.trigger('job', { scheduledAt: new Date(8e14) })).rejects.toThrow(
      'in the future',
    );
    const run = await jobs.trigger('job');
    expect((await jobs.list())[0].waitingTriggers).toHaveLength(1);
    await expect(run.ended({ signal: AbortSignal.timeout(10) })).rejects.toThrow('timeout');
    await Promise.all([expect(run.ended()).rejects.toThrow('has shut down'), app.close()]);
  });
});

describe.concurrent('cancel', () => {
  test.for([undefined, 3])(
    'aborts the run elsewhere, and drops retries and triggers, with shards: %s',
    async (shards, { boot, expect }) => {
      const [master, standby] = [await boot(), await boot()];
      let starts = 0;
      const handler = ({ signal }) => (
        starts++,
        once(signal, 'abort').then(() => signal.throwIfAborted())
      );
      for (const { jobs } of [master, standby])
        jobs.add('job', YEARLY, handler, { retries: 5, shards });
      const runs = [
        await standby.jobs.trigger('job'),
        await standby.jobs.trigger('job', { data: 1 }),
      ];
      await until(() => starts === (shards ?? 1));
      await standby.jobs.cancel('job');
      for (const run of runs) expect(await run.ended()).toMatchObject({ outcome: 'cancelled' });
      expect(starts).toBe(shards ?? 1);
    },
  );

  test.for([undefined, 2])(
    'by force frees the job from a handler that does not return, with shards: %s',
    async (shards, { boot, expect }) => {
      const { jobs } = await boot({ zk: { ...standalone, drainTimeoutMs: 0 } });
      const hung = [];
      jobs.add(
        'job',
        YEARLY,
        (run) => run.data && new Promise((resolve) => hung.push({ run, resolve })),
        { shards },
      );
      const first = await jobs.trigger('job', { data: 'hang' });
      await until(() => hung.length === (shards ?? 1));
      await jobs.cancel('job', { force: true });
      expect(await first.ended()).toMatchObject({ outcome: 'cancelled' });
      expect(await (await jobs.trigger('job')).ended()).toMatchObject({ outcome: 'succeeded' });
      expect(hung[0].run.signal.aborted).toBe(true);
      await expect(hung[0].run.checkpoint(1)).rejects.toThrow('lost its claim');
      for (const { resolve } of hung) resolve();
      await until(() => jobs.replica.claims.size === 0);
      expect(await jobs.history('job')).toHaveLength(2);
    },
  );
});

/** Forty steps, each of which lasts until the test allows it or the run is aborted. */
function longRun({ define, MasterCron, report, sleep }) {
  define('long', [MasterCron('0 0 1 1 *', { name: 'long', retries: 1 })], async function (
    this: any,
    run,
  ) {
    for (let step = (run.lastCheckpoint ?? 0) + 1; step <= 40; step++) {
      while (step > (this.limit ?? 0) && !run.signal.aborted) await sleep(10);
      report('step', { step, data: run.data });
      await run.checkpoint(step);
      run.signal.throwIfAborted();
    }
  });
}

describe.concurrent('a run with checkpoints', () => {
  test('finishes through three deploys with retries: 1', async ({ group, expect }) => {
    const config = { setUp: longRun, shutdownHooks: true, options: { drainTimeoutMs: 50 } };
    const replicas = await group.addMany(4, config);
    const last = replicas[3];
    const ended = last.run(async ({ jobs }) =>
      (await jobs.trigger('long', { data: 'march' })).ended(),
    );
    for (const [index, replica] of replicas.entries()) {
      await replica.run(({ gated }, limit) => (gated.limit = limit), 10 * (index + 1));
      if (replica === last) break;
      await until(
        async () =>
          (await last.run(({ jobs }) => jobs.list()))[0].running?.checkpoint === 10 * (index + 1),
      );
      replica.signal('SIGTERM');
    }
    expect(await ended).toMatchObject({ outcome: 'succeeded', attempt: 4 });
    const steps = Array.from({ length: 40 }, (_, index) => [index + 1, 'march']);
    expect(group.all('step').map(({ step, data }) => [step, data])).toEqual(steps);
  });

  test('that is cut off has its checkpoint refused, and resumes elsewhere from the last', async ({
    group,
    expect,
  }) => {
    const [master, standby] = await group.addMany(2, {
      setUp: longRun,
      linked: true,
      options: { sessionTimeoutMs: 4000 },
    });
    await master.run(({ gated, jobs }) => ((gated.limit = 5), jobs.trigger('long')));
    await standby.run(({ gated }) => (gated.limit = 40));
    await until(
      async () => (await standby.run(({ jobs }) => jobs.list()))[0].running?.checkpoint === 5,
    );
    master.link.silence();
    await until(() => standby.last('step'));
    expect(standby.all('step')[0].step).toBe(6);
    expect(master.logs.join()).toMatch(
      'the checkpoint was not stored, since the run has lost its claim',
    );
  });
});

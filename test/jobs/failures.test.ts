/** Runs that throw, hang or kill their process, and what operators are told of them. */
import { describe } from 'vitest';
import { cli } from '../operate/cli';
import { test, until } from '../support/test';

const YEARLY = '0 0 1 1 *';
const standalone = { standalone: true };

describe.concurrent('a run', () => {
  test.for([undefined, 2])(
    'that ignores its timeout is stuck until it returns, with shards: %s',
    async (shards, { group, expect }) => {
      const options = { timeoutMs: 1000, shards };
      const job = { name: 'job', cron: YEARLY, holds: true, heedsSignal: false, options };
      const [master] = await group.addMany(1, { jobs: [job] });
      const running = () => master.run(async ({ jobs }) => (await jobs.list())[0].running);
      await master.run(({ jobs, report }) => {
        jobs.events$.subscribe(({ type, error }) => type === 'stuck' && report(type, { error }));
        return jobs.trigger('job');
      });
      await until(async () => (await running())?.stuck);
      expect(master.last('stuck').error).toBe('timed out after 1000 ms');
      expect(master.logs.join()).toMatch(/Job "job".*: stuck \(timed out after 1000 ms\)/);
      const { code, out } = await cli(group, ['status', '--check']);
      expect([code, out]).toEqual([1, expect.stringContaining('stuck')]);

      await master.run(({ behaviour }) => (behaviour.job.holds = false));
      await until(async () => !(await running()));
      expect((await cli(group, ['status'])).out).not.toMatch('stuck');
    },
  );

  test('of a shard is not retried once its job is paused', async ({ group, expect }) => {
    const job = { name: 'job', holds: true, failAttempts: 9, options: { shards: 2, retries: 5 } };
    const [master] = await group.addMany(1, { jobs: [job] });
    await until(() => master.all('start').length === 2);
    await master.run(async ({ jobs, behaviour }) => {
      await jobs.pause('job');
      behaviour.job.holds = false;
    });
    const failed = async ({ jobs }) =>
      (await jobs.history('job')).some(({ outcome }) => outcome === 'failed');
    await until(() => master.run(failed));
    expect(master.all('start').map(({ attempt }) => attempt)).toEqual([1, 1]);
  });
});

describe('a failure', () => {
  async function failWith(boot, thrown) {
    const { jobs, logged } = await boot({ zk: standalone });
    const events = [];
    jobs.events$.subscribe((event) => events.push(event));
    jobs.add('job', YEARLY, () => Promise.reject(thrown));
    await jobs.trigger('job');
    const entry = await until(async () => (await jobs.history('job'))[0]);
    return { entry, event: events.at(-1), logged };
  }

  test('reaches the event and the logger as it was thrown, and keeps its stack', async ({
    boot,
    expect,
  }) => {
    const error = new TypeError('fetch failed', { cause: new Error('connect ECONNREFUSED') });
    const { entry, event, logged } = await failWith(boot, error);
    expect(entry.error).toBe('fetch failed: connect ECONNREFUSED');
    expect(entry.stack).toMatch(
      /^TypeError: fetch failed\n.*failures.test.*Caused by: Error: conn/s,
    );
    expect(event.thrown).toBe(error);
    expect(logged).toContain(error);
  });

  const circular = new Error('round');
  circular.cause = circular;
  const texts = {
    'an AggregateError': [
      new AggregateError([new Error('one'), new Error('two')]),
      /^AggregateError; one; two$/,
    ],
    'a long error': [new Error(`SELECT ${'é'.repeat(50_000)} deadlock`), /^SELECT é+…é+ deadlock$/],
    'its own cause': [circular, /^round$/],
    'a plain object': [{ code: 42 }, /code: 42/],
    undefined: [undefined, /^undefined$/],
  };
  test.for(Object.keys(texts))('with %s is told whole', async (name, { boot, expect }) => {
    const { entry } = await failWith(boot, texts[name][0]);
    expect(entry).toMatchObject({
      outcome: 'failed',
      error: expect.stringMatching(texts[name][1]),
    });
    expect(Buffer.byteLength(entry.stack)).toBeLessThanOrEqual(8192);
  });

  test('cannot steer the terminal through the log', async ({ boot, expect }) => {
    const { logged } = await failWith(boot, new Error('\u001b[2Jgone'));
    expect(logged.join()).toContain('\\u001b[2Jgone');
    expect(logged.join()).not.toContain('\u001b');
  });
});

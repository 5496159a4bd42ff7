/** The async context of a run, and `aroundRun`. */
import { AsyncLocalStorage } from 'node:async_hooks';
import { currentJobRun } from 'nestjs-zk-leader';
import { describe } from 'vitest';
import { test, until } from '../support/test';

const YEARLY = '0 0 1 1 *';

async function runOnce(jobs, handler) {
  jobs.add('job', YEARLY, handler);
  await jobs.trigger('job');
  return until(async () => (await jobs.history('job'))[0]);
}

describe.concurrent('a run and a whileLeader task', () => {
  test.for([true, false])(
    'see nothing of the request that made them, with standalone: %s',
    async (standalone, { boot, expect }) => {
      const tenant = new AsyncLocalStorage();
      const { jobs, leader } = await boot({ zk: { standalone } });
      const seen = [];
      const look = () => void seen.push(tenant.getStore());
      await tenant.run('acme', () => {
        leader.whileLeader(look);
        jobs.add('ticking', '* * * * * *', look);
        return runOnce(jobs, look);
      });
      await until(() => seen.length >= 4);
      expect(new Set(seen)).toEqual(new Set([undefined]));
    },
  );

  test.for([true, false])(
    'are wrapped by aroundRun, with standalone: %s',
    async (standalone, { boot, expect }) => {
      const context = new AsyncLocalStorage();
      const aroundRun = (run, next) => context.run(run.job ?? 'task', next);
      const { jobs, leader } = await boot({ zk: { standalone, aroundRun } });
      const seen = [];
      const look = () => void seen.push([context.getStore(), currentJobRun()?.job]);
      leader.whileLeader(look);
      await runOnce(jobs, look);
      expect(seen).toEqual([
        ['task', undefined],
        ['job', 'job'],
      ]);
    },
  );
});

describe.concurrent('a run is no success when aroundRun', () => {
  const wrappers = {
    'never calls next': [() => {}, 0, 'without calling next()'],
    'calls next twice': [(_run, next) => next().catch(next), 1, 'may call next() once'],
    'swallows the error': [(_run, next) => next().catch(() => {}), 1, 'the handler failed'],
    'does not wait': [(_run, next) => void next(), 1, 'the handler failed'],
  };
  test.for(Object.keys(wrappers))('%s', async (name, { boot, expect }) => {
    const [aroundRun, expectedCalls, error] = wrappers[name];
    const { jobs } = await boot({ zk: { standalone: true, aroundRun } });
    let calls = 0;
    const entry = await runOnce(jobs, async () => {
      calls++;
      await jobs.list();
      throw new Error('the handler failed');
    });
    expect(entry).toMatchObject({ outcome: 'failed', error: expect.stringContaining(error) });
    expect(calls).toBe(expectedCalls);
  });
});

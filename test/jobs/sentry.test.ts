import { join } from 'node:path';
import { ROOT } from '../support/paths';
import { test, until } from '../support/test';

const execArgv = ['--import', join(ROOT, 'build/test/fixtures/sentry.mjs')];

/** Each job's name spells its decorators, outermost first. */
function setUp({ define, Cron, MasterCron, OnlyOnMaster }) {
  const { SentryCron, SentryTraced } = (globalThis as any).Sentry;
  for (const name of ['M', 'OC', 'CO', 'MT', 'TM', 'MS', 'SM', 'OCS', 'OTC', 'SOC']) {
    const decorators = name.split('').map((letter) =>
      ({
        M: () => MasterCron('0 0 1 1 *', { name }),
        C: () => Cron('0 0 1 1 *', { name }),
        O: OnlyOnMaster,
        S: () => SentryCron(name),
        T: SentryTraced,
      })[letter](),
    );
    define(name, decorators, async (run) => {
      throw new Error(`${run.job} failed`);
    });
  }
}

test('Sentry gets the error and the check-ins of each run, from its runner alone', async ({
  group,
  expect,
}) => {
  const [master, standby] = await group.addMany(2, { execArgv, setUp, jobs: [{ name: 'clock' }] });
  const names = (await standby.run(({ jobs }) => jobs.list()))
    .map(({ name }) => name)
    .filter((name) => name !== 'clock');
  expect(names).toHaveLength(10);
  for (const name of names) {
    await standby.run(({ jobs }, job) => jobs.trigger(job), name);
    const checkIns = () => master.all('sentry check_in', name).map(({ status }) => status);
    const errors = () =>
      master.all('sentry event').filter(({ error }) => error === `${name} failed`);
    await until(() => checkIns().length > 1 && errors().length > 0, { what: name });
    expect([name, checkIns(), errors().length]).toEqual([name, ['in_progress', 'error'], 1]);
  }
  await group.nextStarts(2, 'clock');
  expect([...standby.all('sentry check_in'), ...standby.all('sentry event')]).toEqual([]);
});

/** What many jobs cost, and bursts of kinds that nothing was tuned to. */
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../scripts/wait';
import { cli } from '../test/operate/cli';
import { cpuMs } from '../test/support/process-usage';
import { bytesOfRun, REPLICA_ID, seedHistories } from '../test/support/seed';
import { type Burst, jobOf, timeBurst } from './burst';
import { figure, median, printTable } from './report';
import { type Suite, withGroup } from './suite';

const YEARLY = '0 0 1 1 *';
const ERROR = `connect ETIMEDOUT ${'x'.repeat(282)}`;
const QUIET = { probeMs: 0, quiet: ['error', 'warn'] };

function bytesPerRun(connect: string, error?: string): Promise<number> {
  const job = jobOf({ copies: 20, periodS: 1, job: { error, options: { missed: 'all' } } });
  const config = { ...QUIET, jobs: [job], linked: true, options: { id: REPLICA_ID } };
  return withGroup(connect, config, async (group) => {
    await seedHistories(group, job, () => error);
    const replica = await group.add();
    await until(() => replica.all('tick').length >= 2);
    replica.link.requests = [];
    await until(() => replica.all('tick').length >= 5);
    return bytesOfRun(replica.link.requests);
  });
}

/** The CPU of app and keeper for one `add()`, and the time of `status`, beside idle jobs. */
function besideIdleJobs(connect: string, trials: number): Promise<[number, number]> {
  const job = { name: 'job', cron: YEARLY, added: true };
  return withGroup(connect, QUIET, async (group) => {
    await seedHistories(group, { ...job, copies: 10_000 });
    const replica = await group.add({ jobs: [{ ...job, copies: 9000 }] });
    await sleep(6000);
    const pids = [replica.child.pid, replica.keeperPid()];
    const cpu = (): number => pids.reduce((sum, pid) => sum + cpuMs(pid), 0);
    const [addMs, statusMs]: [number[], number[]] = [[], []];
    for (let trial = 0; trial < 2 * trials; trial++) {
      const before = cpu();
      replica.post(
        ({ jobs }, index) => jobs.add(`job-${index}`, '0 0 1 1 *', () => {}),
        9000 + trial,
      );
      await sleep(200);
      addMs.push(cpu() - before);
    }
    while (statusMs.length < 3) {
      const startMs = performance.now();
      const { out, err } = await cli(group, ['status']);
      if (!out.includes('job-9999')) throw new Error(err);
      statusMs.push(performance.now() - startMs);
    }
    return [median(addMs), median(statusMs)];
  });
}

/** The master is killed half a second before the tick. */
function afterTakeoverMs(connect: string): Promise<number> {
  const job = jobOf({ copies: 1000, periodS: 2 });
  return withGroup(connect, { ...QUIET, jobs: [job], timesOutcomes: true }, async (group) => {
    await seedHistories(group, job);
    const [master, standby] = await group.addMany(2);
    await until(() => master!.all('tick').length >= 2);
    await sleep(1500 - (Date.now() % 2000));
    master!.signal('SIGKILL');
    return (await until(() => standby!.last('stored'))).lateMs;
  });
}

/** Adds and removes 50,000 jobs, and lists, beside a job that ticks each second. */
function churn(connect: string): Promise<string> {
  return withGroup(connect, { ...QUIET, jobs: [{ name: 'steady' }] }, async (group) => {
    const [replica] = await group.addMany(1);
    const inspector = group.inspector();
    for (let round = 0; round < 10; round++) {
      await replica!.run(({ jobs }, id) => {
        for (let index = 0; index < 5000; index++)
          jobs.add(`job-${id}-${index}`, '0 0 1 1 *', () => {});
      }, round);
      await until(() => inspector.json(`${group.root}/jobs/job-${round}-4999`));
      await replica!.run(({ jobs }, id) => {
        for (let index = 0; index < 5000; index++) jobs.remove(`job-${id}-${index}`);
      }, round);
    }
    const count = async (): Promise<number> =>
      (await inspector.stat(`${group.root}/jobs`))!.childCount;
    await until(async () => (await count()) <= 15_000);
    await Promise.all([
      replica!.run(({ jobs }) => jobs.list().then(() => {})),
      cli(group, ['status']),
    ]);
    const ticks = replica!.all('start').map(({ tick }) => tick);
    return `${figure(await count())}; ${(ticks.at(-1) - ticks[0]) / 1000 + 1 - ticks.length} of ${ticks.length}`;
  });
}

export const run: Suite = async ({ server: { connect }, trials }) => {
  const [addMs, statusMs] = await besideIdleJobs(connect, trials);
  printTable(
    'Cost of many jobs',
    ['measure', 'result'],
    [
      ['bytes sent for a run, with a full history', figure(await bytesPerRun(connect))],
      ['the same for a job that keeps failing alike', figure(await bytesPerRun(connect, ERROR))],
      ['CPU of app and keeper for one `add()` beside 9,000 jobs (ms)', figure(addMs)],
      ['`status` for 10,000 jobs (ms)', figure(statusMs)],
      [
        'after 50,000 jobs came and went: records; ticks that a steady job missed',
        await churn(connect),
      ],
    ],
  );

  const kinds: Record<string, Partial<Burst>> = {
    'a different expression and zone for each job': { job: { varied: true } },
    'jobs that fail': { job: { error: ERROR } },
    'spread jobs, on one replica': { job: { options: { placement: 'spread' } } },
    'a link with a round trip of 20 ms': { config: { linked: { delayMs: 20 } } },
  };
  const rows: string[][] = [];
  for (const [name, kind] of Object.entries(kinds)) {
    const burst = { copies: 1000, periodS: 2, ticks: Math.ceil(trials / 2), ...kind };
    const { lateMs } = await timeBurst(connect, { ...burst, config: { ...QUIET, ...kind.config } });
    rows.push([name, figure(median(lateMs))]);
  }
  rows.push(['the first tick after a takeover', figure(await afterTakeoverMs(connect))]);
  printTable('Other bursts of 1,000 jobs', ['kind', 'until the last outcome is stored (ms)'], rows);
};

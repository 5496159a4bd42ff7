/** Standbys, shards and spread jobs. */
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../scripts/wait';
import { figure, median, medianAndWorst, printTable } from './report';
import { type Suite, withGroup } from './suite';

function shardedMs(connect: string, replicas: number, trials: number): Promise<number> {
  const job = {
    name: 'job',
    cron: '0 0 1 1 *',
    spins: 6e8,
    options: replicas > 1 ? { shards: replicas } : {},
  };
  return withGroup(connect, { jobs: [job], probeMs: 0 }, async (group) => {
    const [master] = await group.addMany(replicas);
    const times: number[] = [];
    for (let trial = 1; trial <= trials; trial++) {
      await sleep(300);
      await master!.run(({ jobs, report }) => (report('asked'), void jobs.trigger('job')));
      await until(() => group.all('end').length === trial * replicas);
      times.push(group.all('end').at(-1).at - master!.last('asked').at);
    }
    return median(times);
  });
}

function standbyRequests(connect: string, copies: number): Promise<number> {
  const jobs = copies > 0 ? [{ name: 'job', copies, timed: true }] : [];
  return withGroup(connect, { jobs, linked: true, probeMs: 0 }, async (group) => {
    const [, standby] = await group.addMany(2);
    await sleep(1000);
    standby!.link.requests = [];
    await sleep(5000);
    return standby!.link.requests.filter(({ text }) => !text.includes('/lease')).length;
  });
}

/** From the loss of a host, between runs, until all its work has started elsewhere. */
function movedMs(connect: string, job: object, parts: number): Promise<number> {
  return withGroup(connect, { jobs: [{ name: 'job', ...job }], probeMs: 0 }, async (group) => {
    const [master, lost] = await group.addMany(2);
    await until(() => lost!.all('end').length > parts);
    await sleep(1000 - (Date.now() % 1000) + 200 + Math.random() * 700);
    lost!.signalHost('SIGKILL');
    const lostAtMs = Date.now();
    const startsSince = (): any[] => master!.all('start').filter(({ tick }) => tick > lostAtMs);
    const firsts = (): any[] => [
      ...new Map(
        startsSince()
          .toReversed()
          .map((run) => [`${run.job} ${run.shard}`, run]),
      ).values(),
    ];
    await until(() => firsts().length === parts);
    return Math.max(...firsts().map(({ wallMs }) => wallMs)) - Math.ceil(lostAtMs / 1000) * 1000;
  });
}

export const run: Suite = async ({ server: { connect }, trials }) => {
  const [whole, halves] = [
    await shardedMs(connect, 1, trials),
    await shardedMs(connect, 2, trials),
  ];
  const requests = await standbyRequests(connect, 100);
  const moved = async (job: object, parts: number): Promise<string> =>
    medianAndWorst(
      await Promise.all(
        Array.from({ length: trials }, (_, trial) =>
          sleep(trial * 2500).then(() => movedMs(connect, job, parts)),
        ),
      ),
    );
  printTable(
    'Standbys, shards and spread jobs',
    ['measure', 'result'],
    [
      ['requests of an idle standby in 500 ticks, besides reading the lease', requests],
      [
        'a CPU-bound job: whole, and in 2 shards on 2 replicas (ms)',
        `${figure(whole)} and ${figure(halves)}: ${(whole / halves).toFixed(2)} times`,
      ],
      [
        "lateness of a lost standby's spread jobs (median / worst, ms)",
        await moved({ copies: 16, options: { placement: 'spread' } }, 16),
      ],
      [
        "lateness of a lost standby's shards (median / worst, ms)",
        await moved({ options: { shards: 4 } }, 4),
      ],
    ],
  );
};

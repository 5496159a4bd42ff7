/** Stored schedules. The suite `burst` has BullMQ's times for the same ticks. */
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../scripts/wait';
import { peakMb } from '../test/support/process-usage';
import { figure, median, printTable } from './report';
import { type Suite, withGroup } from './suite';

const COPIES = 10_000;
const HANDLERS = [
  { name: 'many', timed: COPIES, options: { concurrency: 200 } },
  { name: 'one', timed: 1 },
];

/** Runs in the app. */
async function storeAll({ jobs }, { count, cron }): Promise<number> {
  const startMs = performance.now();
  const store = (_, id): unknown =>
    jobs.schedule(`report:${id}`, { handler: 'many', cron, data: { tenantId: `tenant-${id}` } });
  await Promise.all(Array.from({ length: count }, store));
  return performance.now() - startMs;
}

export const run: Suite = async ({ server: { connect }, trials }) => {
  const config = { handlers: HANDLERS, probeMs: 0 };
  const soonMs = await withGroup(connect, config, async (group) => {
    const [master, standby] = await group.addMany(2);
    for (let trial = 1; trial <= 5 * trials; trial++) {
      standby!.post(
        ({ jobs }, id) => jobs.schedule(`now:${id}`, { handler: 'one', at: new Date() }),
        trial,
      );
      await until(() => master!.all('tick').length === trial);
      await sleep(50);
    }
    return median(master!.all('tick').map(({ lateMs }) => lateMs));
  });
  const storingMs = await withGroup(connect, config, async (group) =>
    (await group.addMany(1))[0]!.run(storeAll, { count: COPIES, cron: '0 0 1 1 *' }),
  );
  const [lateMs, memoryMb] = await withGroup(connect, config, async (group) => {
    const [master, standby] = await group.addMany(2);
    await standby!.run(storeAll, { count: COPIES, cron: '*/5 * * * * *' });
    standby!.signal('SIGKILL');
    await until(() => master!.all('tick').length >= 2 + trials / 2, {
      timeoutMs: 10_000 * trials + 60_000,
    });
    return [
      median(
        master!
          .all('tick')
          .slice(2)
          .map((tick) => tick.lateMs),
      ),
      peakMb(master!.child.pid),
    ];
  });
  printTable(
    'Stored schedules',
    ['measure', 'result'],
    [
      ['10,000 due at once, with `concurrency: 200`: until the last starts (ms)', figure(lateMs!)],
      ["the app's peak memory meanwhile (MB)", figure(memoryMb!)],
      ['storing 10,000 (ms)', figure(storingMs)],
      ['an `at` of now, from the call on a standby until its handler starts (ms)', figure(soonMs)],
    ],
  );
};

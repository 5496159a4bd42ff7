/** Jobs that are all due at once, beside BullMQ's job schedulers. */
import { timeBullMq, timeBurst, type Timing } from './burst';
import { installPeers } from './peers/install';
import { figure, median, printTable } from './report';
import type { Suite } from './suite';

const CONCURRENCIES = [50, 200];

export const run: Suite = async ({ server: { connect }, trials }) => {
  await installPeers();
  // A server that is in use has compiled its code.
  await timeBurst(connect, {
    copies: 5000,
    periodS: 1,
    ticks: 6,
    job: { options: { missed: 'all' } },
  });
  const rows: string[][] = [];
  for (const burst of [
    { copies: 1, periodS: 1, ticks: 2 * trials },
    { copies: 1000, periodS: 1, ticks: trials },
    { copies: 10_000, periodS: 5, ticks: Math.ceil(trials / 2) },
  ]) {
    const timings: Timing[] = [];
    timings.push(await timeBurst(connect, burst));
    for (const concurrency of CONCURRENCIES) timings.push(await timeBullMq(burst, concurrency));
    const times = timings.map(({ lateMs }) => median(lateMs));
    rows.push([
      figure(burst.copies),
      ...times.map(figure),
      (Math.min(...times.slice(1)) / times[0]!).toFixed(1),
      figure(timings[0]!.peakMb),
    ]);
  }
  printTable(
    'From the tick until the last outcome is stored (median, ms)',
    [
      'jobs due at once',
      'ours',
      ...CONCURRENCIES.map((count) => `BullMQ, concurrency ${count}`),
      "BullMQ's best over ours",
      "our app's peak memory (MB)",
    ],
    rows,
  );
};

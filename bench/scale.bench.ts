/** Whether a failover or the load on ZooKeeper grows with the group. */
import { setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '#lib/support/clock';
import { figure, median, medianAndWorst, printTable } from './report';
import { type Suite, withGroup } from './suite';

const IDLE_MS = 8000;

export const run: Suite = ({ server, trials }) =>
  withGroup(
    server.connect,
    { probeMs: 0, jobs: [{ name: 'job', cron: '0 0 1 1 *' }] },
    async (group) => {
      const zxid = async (): Promise<number> =>
        Number(/Zxid: (\w+)/.exec(await server.ask('srvr'))![1]);
      const growTo = async (size: number): Promise<void> => {
        await group.addMany(size - group.replicas.filter(({ hasExited }) => !hasExited).length);
        await sleep(500);
      };
      const fail = async (
        size: number,
        how: 'signal' | 'signalHost',
      ): Promise<{ ms: number; writes: number }> => {
        await growTo(size);
        await sleep(Math.random() * 500);
        const master = await group.master();
        const before = await zxid();
        const atMs = systemClock.monoMs();
        master[how]('SIGKILL');
        const successor = await group.master(master);
        // Until just before the successor's first renewal.
        await sleep(350);
        return { ms: successor.last('role').at - atMs, writes: (await zxid()) - before };
      };

      const rows: string[][] = [];
      let smallest: { size: number; rate: number } | undefined;
      for (const size of [3, 30, 100]) {
        await growTo(size);
        const before = await server.metric('zk_packets_received');
        await sleep(IDLE_MS);
        const rate = ((await server.metric('zk_packets_received')) - before) / (IDLE_MS / 1000);
        const [killed, lost]: Awaited<ReturnType<typeof fail>>[][] = [[], []];
        for (let trial = 0; trial < trials; trial++) killed!.push(await fail(size, 'signal'));
        for (let trial = 0; trial < trials; trial++) lost!.push(await fail(size, 'signalHost'));
        rows.push([
          String(size),
          medianAndWorst(killed!.map(({ ms }) => ms)),
          medianAndWorst(lost!.map(({ ms }) => ms)),
          figure(median(killed!.map(({ writes }) => writes))),
          figure(rate),
          smallest ? ((rate - smallest.rate) / (size - smallest.size)).toFixed(2) : '',
        ]);
        smallest ??= { size, rate };
      }
      printTable(
        'Size of the group (median / worst)',
        [
          'replicas',
          'app killed (ms)',
          'host lost (ms)',
          'writes per failover',
          'idle requests a second',
          'for each further standby',
        ],
        rows,
      );
    },
  );

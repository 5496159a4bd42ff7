/** The socket client beside the native one, and over TLS. Trials take turns, so drift hits all alike. */
import { setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '#lib/support/clock';
import { Authority } from '../scripts/certificates';
import { startTlsZooKeeper } from '../scripts/secure-zookeeper';
import { until } from '../scripts/wait';
import { CLIENTS } from '../test/support/native';
import { pssMb } from '../test/support/process-usage';
import { timeBurst } from './burst';
import { figure, median, printTable } from './report';
import { type Suite, withGroup } from './suite';

const MEASURES = {
  failoverMs: 'failover after `kill -9` (ms)',
  bootMs: 'boot into an existing group (ms)',
  burstMs: '1,000 jobs, until the last outcome is stored (ms)',
  keeperMb: "keeper's proportional set size (MB)",
};
type Samples = Record<keyof typeof MEASURES, number[]>;

function sample(connect: string, options: object, samples: Samples, trials: number): Promise<void> {
  return withGroup(connect, { options, probeMs: 0 }, async (group) => {
    await group.addMany(1);
    for (let trial = 0; trial < trials; trial++) {
      const master = await group.master();
      const [standby] = await group.addMany(1);
      await sleep(300 + Math.random() * 500);
      samples.bootMs.push(standby!.last('ready').uptimeMs);
      samples.keeperMb.push(pssMb(master.keeperPid()));
      const atMs = systemClock.monoMs();
      master.signal('SIGKILL');
      await until(() => standby!.isLeader && master.hasExited);
      samples.failoverMs.push(standby!.last('role').at - atMs);
    }
  });
}

export const run: Suite = async ({ server, trials }) => {
  const authority = new Authority();
  const secure = await startTlsZooKeeper(authority);
  const tls = { caFile: authority.caFile, ...authority.issue('client') };
  const contenders = [
    ...CLIENTS.map((client) => ({ label: client, connect: server.connect, options: { client } })),
    { label: 'socket, mutual TLS', connect: `127.0.0.1:${secure.securePort}`, options: { tls } },
  ].map((each) => ({
    ...each,
    samples: { failoverMs: [], bootMs: [], burstMs: [], keeperMb: [] } as Samples,
  }));

  for (const order of [contenders, contenders.toReversed()]) {
    for (const { connect, options, samples } of order) {
      const burst = { copies: 1000, periodS: 1, ticks: trials, options };
      samples.burstMs.push(...(await timeBurst(connect, burst)).lateMs);
      await sample(connect, options, samples, trials);
    }
  }
  secure.dispose();
  authority.dispose();
  printTable(
    'The two clients (median)',
    ['measure', ...contenders.map(({ label }) => label)],
    Object.entries(MEASURES).map(([key, name]) => [
      name,
      ...contenders.map(({ samples }) => figure(median(samples[key as keyof Samples]))),
    ]),
  );
};

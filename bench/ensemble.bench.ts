/** What the short lease costs when ZooKeeper or the machine is in trouble, and the master is not. */
import { spawn } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '#lib/support/clock';
import { until } from '../scripts/wait';
import { startEnsemble, type ZooKeeperServer } from '../scripts/zookeeper';
import type { Group } from '../test/support/group';
import { medianAndWorst, printTable } from './report';
import { type Suite, withGroup } from './suite';

/** Longer than a lease, so that a lapse has shown. */
const SETTLE_MS = 3000;

/** The time without a master during the fault, and whether another one followed. */
async function observe(
  group: Group,
  fault: () => Promise<unknown>,
): Promise<{ gapMs: number; changed: boolean }> {
  const before = await group.master();
  await sleep(Math.random() * 500);
  const fromMs = systemClock.monoMs();
  await fault();
  const after = await group.master();
  const roles = group.all('role').filter(({ at }) => at > fromMs);
  const gapMs = roles.reduce((sum, { isLeader, at }) => sum + (isLeader ? at : -at), 0);
  return { gapMs, changed: after !== before || roles.some(({ replica }) => replica !== before.id) };
}

export const run: Suite = async ({ trials }) => {
  const servers = await startEnsemble();
  await withGroup(servers.map(({ connect }) => connect).join(), { probeMs: 0 }, async (group) => {
    await group.addMany(3);
    const modes = (): Promise<(string | undefined)[]> =>
      Promise.all(servers.map((server) => server.mode()));
    /** Of the followers, the one that the master is on, if it is on one. */
    const pick = async (mode: string): Promise<ZooKeeperServer> => {
      const all = await until(async () => (await modes()).every(Boolean) && modes());
      const connected = (await group.master()).logs.findLast((line) =>
        line.startsWith('Connected'),
      );
      const fitting = servers.filter((_, index) => all[index] === mode);
      return fitting.find(({ connect }) => connected.includes(connect)) ?? fitting[0]!;
    };
    const kill = (mode: string) => async (): Promise<void> => {
      const server = await pick(mode);
      await server.kill();
      await sleep(SETTLE_MS);
      await group.master();
      await server.start();
    };
    const ownMs: number[] = [];
    const freeze = (mode: string) => async (): Promise<void> => {
      const server = await pick(mode);
      const others = servers.filter((other) => other !== server);
      server.signal('SIGSTOP');
      const frozenAtMs = performance.now();
      await sleep(SETTLE_MS);
      await until(async () =>
        (await Promise.all(others.map((other) => other.mode()))).includes('leader'),
      );
      if (mode === 'leader') ownMs.push(performance.now() - frozenAtMs);
      await group.master();
      await server.kill();
      await server.start();
    };
    const saturate = async (): Promise<void> => {
      const hogs = Array.from({ length: 8 * availableParallelism() }, () =>
        spawn(process.execPath, [
          '-e',
          `for (const end = Date.now() + 30000; Date.now() < end; );`,
        ]),
      );
      await sleep(10_000);
      for (const hog of hogs) hog.kill('SIGKILL');
    };

    const rows: (string | number)[][] = [];
    const few = Math.ceil(trials / 2);
    for (const [name, fault, count] of [
      ['a follower is killed', kill('follower'), trials],
      ["ZooKeeper's leader is killed", kill('leader'), trials],
      ['a follower freezes', freeze('follower'), trials],
      ["ZooKeeper's leader freezes", freeze('leader'), few],
      ['8 busy processes for each core, for 10 s', saturate, few],
    ] as const) {
      const results = [];
      for (let trial = 0; trial < count; trial++) results.push(await observe(group, fault));
      rows.push([
        name,
        count,
        results.filter(({ changed }) => changed).length,
        medianAndWorst(results.map(({ gapMs }) => gapMs)),
      ]);
    }
    printTable(
      'Trouble in an ensemble of three',
      ['fault', 'trials', 'changes of master', 'time without one (median / worst, ms)'],
      rows,
    );
    console.log(
      `\nAfter its leader froze, the ensemble itself had none for ${medianAndWorst(ownMs)} ms.`,
    );
  });
  for (const server of servers) server.dispose();
};

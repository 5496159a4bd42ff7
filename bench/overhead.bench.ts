/** What the library costs an app that has nothing for it to do. */
import { setTimeout as sleep } from 'node:timers/promises';
import { ReplicaProcess } from '../test/support/replica-process';
import { cpuMs, pssMb } from '../test/support/process-usage';
import { figure, median, printTable } from './report';
import { type Suite, withGroup } from './suite';

const IDLE_MS = 20_000;

/** Runs in the app. Gives nanoseconds for each call. */
function timeCalls({ leader, gated }): { isLeader: number; call: number } {
  const time = (action: () => unknown): number => {
    const count = 2e6;
    const start = performance.now();
    for (let call = 0; call < count; call++) action();
    return ((performance.now() - start) * 1e6) / count;
  };
  return { isLeader: time(() => leader.isLeader), call: time(() => gated.call()) };
}

async function bootMs(start: () => Promise<ReplicaProcess>): Promise<number> {
  const replica = await start();
  replica.signal('SIGKILL');
  await replica.exited;
  await sleep(200);
  return replica.last('ready').uptimeMs;
}

export const run: Suite = ({ server, trials }) =>
  withGroup(server.connect, { probeMs: 0 }, async (group) => {
    const [master, standby] = (await group.addMany(2)) as [ReplicaProcess, ReplicaProcess];
    const keepers = [master.keeperPid(), standby.keeperPid()];
    const before = keepers.map(cpuMs);
    await sleep(IDLE_MS);
    const cpu = keepers.map((pid, index) => ((cpuMs(pid) - before[index]!) / IDLE_MS) * 100);
    const memory = keepers.map(pssMb);
    const [onMaster, onStandby] = [await master.run(timeCalls), await standby.run(timeCalls)];

    const [bare, joined]: [number[], number[]] = [[], []];
    for (let trial = 0; trial < trials; trial++) {
      bare.push(await bootMs(() => new ReplicaProcess('bare', {}).ready()));
      joined.push(await bootMs(() => group.add()));
    }
    const addedMs = median(joined) - median(bare);
    const row = (name: string, values: number[], digits = 0): string[] => [
      name,
      values.map((value) => value.toFixed(digits)).join(', '),
    ];
    printTable(
      'Cost to the app',
      ['measure', 'result'],
      [
        row('reading `isLeader`: master, standby (ns)', [onMaster.isLeader, onStandby.isLeader]),
        row('a skipped call (ns)', [onStandby.call]),
        ['a call that is let through (ns)', figure(onMaster.call)],
        row(`added to a boot of ${figure(median(bare))} ms, into an existing group (ms)`, [
          addedMs,
        ]),
        row("keeper's proportional set size: master, standby (MB)", memory, 1),
        row("keeper's idle CPU: master, standby (% of a core)", cpu, 2),
      ],
    );
  });

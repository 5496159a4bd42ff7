/** Tasks, locks and retries when their holder dies, beside Curator and BullMQ. */
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '#lib/support/clock';
import { until } from '../scripts/wait';
import { runningOf, runsOf } from '../test/support/history';
import { compileCurator, installPeers, startRedis } from './peers/install';
import { PrintingProcess } from './peers/printing-process';
import { figure, median, printTable } from './report';
import { type Suite, withGroup } from './suite';

/** From `kill -9` of the holder until the other has what it held. */
async function peerMovesMs(first: string[], second = first): Promise<number> {
  const holder = new PrintingProcess(first);
  await holder.said('holds');
  const other = new PrintingProcess(second);
  await other.said('ready');
  await sleep(500 + Math.random() * 2000);
  const atMs = performance.now();
  holder.kill();
  return (await other.said('holds').finally(other.kill)) - atMs;
}

function movesMs(
  connect: string,
  config: object,
  how: 'signal' | 'signalHost',
  begin?: Function,
): Promise<number> {
  return withGroup(connect, { ...config, probeMs: 0 }, async (group) => {
    const [holder] = await group.addMany(1);
    if (begin) holder!.post(begin);
    await until(() => holder!.last('start'));
    const [other] = await group.addMany(1);
    if (begin) other!.post(begin);
    await sleep(500 + Math.random() * (how === 'signal' ? 500 : 2000));
    const atMs = systemClock.monoMs();
    holder![how]('SIGKILL');
    return (await until(() => other!.last('start'))).at - atMs;
  });
}

/** Each old replica is stopped once a new one is up, as Kubernetes does it. */
function rollingDeploy(connect: string): Promise<string> {
  const config = { tasks: [{ name: 'task', partitions: 256 }], shutdownHooks: true, probeMs: 0 };
  return withGroup(connect, config, async (group) => {
    const isEven = (replicas: { id: string }[]): boolean => {
      const running = runningOf(group.events, 'task');
      return (
        running.length === 256 &&
        replicas.every(({ id }) =>
          [51, 52].includes(running.filter(({ replica }) => replica === id).length),
        )
      );
    };
    const old = await group.addMany(5);
    await until(() => sleep(300).then(() => isEven(old)));
    const fromMs = systemClock.monoMs();
    for (const replica of old) {
      await group.addMany(1);
      replica.signal('SIGTERM');
      await replica.exited;
    }
    await until(() => sleep(300).then(() => isEven(group.replicas.slice(5))));
    const runs = runsOf(group.events);
    const gapsMs = runs
      .filter(({ at }) => at > fromMs)
      .map(
        ({ at, shard }) =>
          at - runs.findLast((run) => run.shard === shard && run.at < at).stoppedAt,
      );
    return `${figure(Math.max(...gapsMs))}; ${gapsMs.length}`;
  });
}

export const run: Suite = async ({ server: { connect }, trials }) => {
  await installPeers();
  const classPath = compileCurator('CuratorHolder');
  const curator = (mode: string): string[] => [
    'java',
    '-cp',
    classPath,
    'CuratorHolder',
    mode,
    connect,
    `/curator/${randomUUID()}`,
  ];
  const count = Math.ceil(trials / 2);
  /** Waits for an expiry, so the trials overlap. */
  const together = async (trial: () => Promise<number>): Promise<number> =>
    median(
      await Promise.all(
        Array.from({ length: count }, (_, index) => sleep(index * 1500).then(trial)),
      ),
    );
  const inTurn = async (trial: () => Promise<number>): Promise<number> => {
    const times: number[] = [];
    while (times.length < count) times.push(await trial());
    return median(times);
  };

  const redis = await startRedis();
  const bullMq = (): Promise<number> => {
    const worker = [
      process.execPath,
      join(__dirname, 'peers/bullmq-stall.app.js'),
      String(redis.port),
      randomUUID(),
    ];
    return peerMovesMs([...worker, 'adds'], worker);
  };
  const retried = { jobs: [{ name: 'job', workMs: 600_000, options: { retries: 1 } }] };
  const [stalledMs, [retryMs, selectorMs, mutexMs]] = await Promise.all([
    together(bullMq),
    (async () => [
      await together(() => movesMs(connect, retried, 'signalHost')),
      await together(() => peerMovesMs(curator('selector'))),
      await together(() => peerMovesMs(curator('mutex'))),
    ])(),
  ]);
  redis.stop();
  const partitionMs = await inTurn(() => movesMs(connect, { tasks: [{ name: 'task' }] }, 'signal'));
  const takeLock = ({ locks, hold }): unknown =>
    locks.withLock('lock', (lock) => hold('lock', lock));
  const lockMs = await inTurn(() => movesMs(connect, {}, 'signal', takeLock));

  printTable(
    'Tasks, locks and retries',
    ['measure', 'this library', 'peer', 'which'],
    [
      [
        'a partition, after `kill -9` of its app (ms)',
        figure(partitionMs),
        figure(selectorMs!),
        "Curator's `LeaderSelector`",
      ],
      [
        'a lock, after `kill -9` of its app (ms)',
        figure(lockMs),
        figure(mutexMs!),
        "Curator's `InterProcessMutex`",
      ],
      [
        'a retry, after its container is killed (ms)',
        figure(retryMs!),
        figure(stalledMs),
        'BullMQ',
      ],
      [
        '256 partitions through a deploy of five replicas: longest gap (ms); moves',
        await rollingDeploy(connect),
        '',
        '',
      ],
    ],
  );
};

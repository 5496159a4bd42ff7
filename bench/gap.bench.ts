/** What becomes of the ticks while a host is lost, beside BullMQ's job schedulers. */
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue } from 'bullmq';
import { until } from '../scripts/wait';
import { tickOf } from './peers/bullmq-tick';
import { installPeers, startRedis } from './peers/install';
import { PrintingProcess } from './peers/printing-process';
import { printTable } from './report';
import { type Suite, withGroup } from './suite';

const GAP_TICKS = 5;

/** Workers with a job that ticks every second. */
interface Workers {
  start(): Promise<unknown>;
  killFirst(): void;
  ranTicks(): number[];
  /** Those that its records show as not run. */
  recordedTicks(): Promise<number[]>;
}

/** The first worker's host is lost between two ticks. A second is there already, or comes after the gap. */
async function play(workers: Workers, hasSpare: boolean): Promise<string> {
  await workers.start();
  await until(() => workers.ranTicks().length > 0);
  if (hasSpare) await workers.start();
  await sleep(2500 - (Date.now() % 1000));
  workers.killFirst();
  const firstMs = Math.ceil(Date.now() / 1000) * 1000;
  const gap = Array.from({ length: GAP_TICKS }, (_, index) => firstMs + index * 1000);
  await sleep(GAP_TICKS * 1000 - 400);
  if (!hasSpare) await workers.start();
  await until(() => workers.ranTicks().some((tick) => tick > gap.at(-1)! + 2000));
  const [ran, recorded] = [workers.ranTicks(), await workers.recordedTicks()];
  const among = (ticks: number[]): number => gap.filter((tick) => ticks.includes(tick)).length;
  return `${among(ran)}; ${among(recorded)}; ${GAP_TICKS - among([...ran, ...recorded])}`;
}

function ours(connect: string, hasSpare: boolean, options = {}): Promise<string> {
  return withGroup(connect, { jobs: [{ name: 'job', options }], probeMs: 0 }, (group) => {
    const recordedTicks = async (): Promise<number[]> => {
      const rows: number[][] = await group.replicas[1]!.run(async ({ jobs }) =>
        (await jobs.history('job'))
          .filter(({ outcome }) => outcome === 'missed')
          .map(({ scheduledAt, lastScheduledAt = scheduledAt }) => [
            +scheduledAt,
            +lastScheduledAt,
          ]),
      );
      return rows.flatMap(([from, to]) =>
        Array.from({ length: (to! - from!) / 1000 + 1 }, (_, index) => from! + index * 1000),
      );
    };
    const workers: Workers = {
      start: () => group.addMany(1),
      killFirst: () => group.replicas[0]!.signalHost('SIGKILL'),
      ranTicks: () => group.all('start').map(({ tick }) => tick),
      recordedTicks,
    };
    return play(workers, hasSpare);
  });
}

async function bullMq(port: number, hasSpare: boolean): Promise<string> {
  const name = randomUUID();
  const command = [process.execPath, join(__dirname, 'peers/bullmq-ticks.app.js'), `${port}`, name];
  const queue = new Queue(name, { connection: { host: '127.0.0.1', port } });
  const started: PrintingProcess[] = [];
  const workers: Workers = {
    start: async () => started.push(new PrintingProcess(command)),
    killFirst: () => started[0]!.kill(),
    ranTicks: () => started.flatMap(({ words }) => words.map(Number)),
    recordedTicks: async () =>
      (await queue.getJobs(['failed', 'active', 'waiting', 'delayed'])).map(tickOf),
  };
  try {
    return await play(workers, hasSpare);
  } finally {
    for (const worker of started) worker.kill();
    await queue.close();
  }
}

export const run: Suite = async ({ server: { connect } }) => {
  await installPeers();
  const redis = await startRedis();
  const rows: string[][] = [];
  for (const hasSpare of [true, false]) {
    const label = hasSpare ? 'a second worker is up' : 'the next worker starts after them';
    rows.push([
      label,
      await ours(connect, hasSpare),
      await ours(connect, hasSpare, { missed: 'all' }),
      await bullMq(redis.port, hasSpare),
    ]);
  }
  redis.stop();
  printTable(
    `The ${GAP_TICKS} ticks after a host is lost: run; recorded as not run; neither`,
    ['case', 'this library', "with `missed: 'all'`", 'BullMQ'],
    rows,
  );
};

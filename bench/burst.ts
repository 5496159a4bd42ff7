/** How long after a tick the last of many jobs has its outcome stored, here and under BullMQ. */
import { fork } from 'node:child_process';
import { join } from 'node:path';
import { until } from '../scripts/wait';
import { peakMb } from '../test/support/process-usage';
import { REPLICA_ID, seedHistories } from '../test/support/seed';
import { startRedis } from './peers/install';
import { withGroup } from './suite';

const WARM_UP_TICKS = 2;

export interface Burst {
  readonly copies: number;
  readonly periodS: number;
  readonly ticks: number;
  /** Ticks that are not timed. */
  readonly warmUps?: number;
  /** Further fields of the job, and of the replica, in `test/fixtures/replica.ts`. */
  readonly job?: object;
  readonly config?: object;
  /** Of the module. */
  readonly options?: object;
}

export interface Timing {
  readonly lateMs: number[];
  /** The most that the process had resident. */
  readonly peakMb: number;
}

export function jobOf({ copies, periodS, job }: Omit<Burst, 'ticks'>): any {
  return { name: 'job', cron: `*/${periodS} * * * * *`, copies, timed: true, added: true, ...job };
}

async function timingOf(
  pid: number,
  reports: () => any[],
  { ticks, periodS, warmUps = WARM_UP_TICKS }: Burst,
): Promise<Timing> {
  const timeoutMs = (ticks + 10) * periodS * 1000 + 30_000;
  await until(() => reports().length >= ticks + warmUps, { timeoutMs });
  return {
    lateMs: reports()
      .slice(warmUps)
      .map(({ lateMs }) => lateMs),
    peakMb: peakMb(pid),
  };
}

/** With full histories. */
export function timeBurst(connect: string, burst: Burst): Promise<Timing> {
  const job = jobOf(burst);
  const options = { id: REPLICA_ID, ...burst.options };
  return withGroup(
    connect,
    { jobs: [job], options, probeMs: 0, timesOutcomes: true, ...burst.config },
    async (group) => {
      await seedHistories(group, job, () => job.error);
      const replica = await group.add();
      return timingOf(replica.child.pid, () => replica.all('stored'), burst);
    },
  );
}

export async function timeBullMq(
  burst: Burst,
  concurrency: number,
): Promise<Timing & { storingMs: number }> {
  const redis = await startRedis();
  const config = JSON.stringify({ ...burst, port: redis.port, concurrency });
  const child = fork(join(__dirname, 'peers/bullmq.app.js'), [config]);
  const reports: any[] = [];
  child.on('message', (report) => reports.push(report));
  try {
    return {
      ...(await timingOf(child.pid!, () => reports.slice(1), burst)),
      storingMs: reports[0].storingMs,
    };
  } finally {
    child.kill('SIGKILL');
    redis.stop();
  }
}

/** Bursts of stored schedules with full histories. */
import { until } from '../scripts/wait';
import { variantOf } from '../test/fixtures/variants';
import type { Group } from '../test/support/group';
import { peakMb } from '../test/support/process-usage';
import { REPLICA_ID, seedSchedules } from '../test/support/seed';
import { withGroup } from './suite';

const QUIET = { probeMs: 0, quiet: ['error', 'warn'] };
export const YEARLY = '0 0 1 1 *';

export interface StoredBurst {
  readonly count: number;
  readonly periodS: number;
  readonly ticks: number;
  /** Ticks that are not timed. */
  readonly warmUps?: number;
  readonly isVaried?: boolean;
  readonly dataBytes?: number;
  /** What each run throws, and has thrown before. */
  readonly error?: string;
  /** Further fields of the handler, and of the replica, in `test/fixtures/replica.ts`. */
  readonly handler?: object;
  readonly config?: object;
}

export interface StoredTiming {
  readonly lateMs: number[];
  readonly peakMb: number;
  /** The longest, during the ticks that are timed. */
  readonly loopDelayMs: number;
}

export function configFor({ count, error, handler, config }: Partial<StoredBurst>): object {
  const own = { name: 'report', timed: count, error, options: { concurrency: 200 }, ...handler };
  return { ...QUIET, handlers: [own], options: { id: REPLICA_ID }, ...config };
}

/** The first tick comes after the replica has had time to boot, and to read them. */
function seedFor(group: Group, burst: StoredBurst): Promise<void> {
  const { count, periodS, isVaried, dataBytes, error } = burst;
  const cron = `*/${periodS} * * * * *`;
  return seedSchedules(group, {
    handler: 'report',
    count,
    fromMs: Date.now() + 2000 + count / (isVaried || dataBytes ? 3 : 12),
    scheduleOf: (index) => (isVaried ? variantOf(cron, index) : { time: cron, zone: 'UTC' }),
    dataBytes,
    error,
  });
}

/** Deletes the group afterwards, so that the server's heap does not fill with them. */
export function withLargeGroup<T>(
  connect: string,
  config: object,
  measure: (group: Group) => Promise<T>,
): Promise<T> {
  return withGroup(connect, config, async (group) => {
    const result = await measure(group);
    for (const replica of group.replicas) replica.signalHost('SIGKILL');
    await group.inspector().deleteSchedules(group.root);
    return result;
  });
}

export function timeStored(
  connect: string,
  burst: StoredBurst,
  afterwards?: (group: Group) => Promise<void>,
): Promise<StoredTiming> {
  const { ticks, periodS, warmUps = 2 } = burst;
  return withLargeGroup(connect, configFor(burst), async (group) => {
    await seedFor(group, burst);
    const replica = await group.add();
    const timeoutMs = (ticks + warmUps + 3) * periodS * 1000 + 60_000;
    await until(() => replica.all('tick').length >= warmUps, { timeoutMs });
    await replica.run((scope) =>
      (scope.delay = scope.load('node:perf_hooks').monitorEventLoopDelay()).enable(),
    );
    await until(() => replica.all('tick').length >= warmUps + ticks, { timeoutMs });
    const timing = {
      lateMs: replica
        .all('tick')
        .slice(warmUps)
        .map(({ lateMs }) => lateMs),
      peakMb: peakMb(replica.child.pid),
      loopDelayMs: await replica.run(({ delay }) => delay.max / 1e6),
    };
    await afterwards?.(group);
    return timing;
  });
}

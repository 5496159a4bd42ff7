import { until } from '../scripts/wait';
import { withGroup } from './suite';

export const WARM_UP_TICKS = 2;

export interface Burst {
  readonly copies: number;
  readonly periodS: number;
  readonly ticks: number;
  /** With `@Cron` in place of `@MasterCron`. */
  readonly plain?: boolean;
  /** Of the module. */
  readonly options?: object;
}

/** For each tick, how long after it the last of the jobs started. */
export function lastStartMs(
  connect: string,
  { copies, periodS, ticks, plain, options }: Burst,
): Promise<number[]> {
  const job = { name: 'job', cron: `*/${periodS} * * * * *`, copies, plain, timed: true };
  return withGroup(connect, { jobs: [job], options, probeMs: 0 }, async (group) => {
    const replica = await group.add();
    const timeoutMs = (ticks + 10) * periodS * 1000;
    await until(() => replica.all('tick').length >= ticks + WARM_UP_TICKS, { timeoutMs });
    return replica
      .all('tick')
      .slice(WARM_UP_TICKS)
      .map(({ lateMs }) => lateMs);
  });
}

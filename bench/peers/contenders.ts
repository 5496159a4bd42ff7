import { join } from 'node:path';
import type { FaultName } from './faults';

export interface Contender {
  readonly label: string;
  readonly settings: string;
  readonly command: string[];
  /** Of its server, on loopback. */
  readonly port: number;
  /** After this long its renewals, or its pings and the server's ticks, repeat. */
  readonly cycleMs: number;
  /** The faults in which it releases, so that nothing has to expire. This only plans the run. */
  readonly releasesOn: FaultName[];
  /** How many groups share the trials in which it waits for an expiry. */
  readonly groups: number;
}

export type ContenderName =
  'ours' | 'tunedOurs' | 'curator' | 'tunedCurator' | 'redlock' | 'tunedRedlock' | 'earlyRedlock';

export function contendersOn(
  ports: { zookeeper: number; redis: number },
  classPath: string,
): Record<ContenderName, Contender> {
  const node = (app: string): string[] => [process.execPath, join(__dirname, `${app}.app.js`)];

  const curator = (...flags: string[]): Pick<Contender, 'command' | 'port' | 'releasesOn'> => ({
    command: ['java', ...flags, '-cp', classPath, 'CuratorContender'],
    port: ports.zookeeper,
    releasesOn: ['close', 'term', 'exception'],
  });

  /**
   * The most downloaded of the Redis lock packages for Nest. It still has releases, and unlike
   * `@nestjs-redis/lock` and `nestjs-redlock-universal` it installs beside Nest 12.
   */
  const redlock = (label: string, durationMs: number, marginMs: number): Contender => ({
    label,
    settings: `@anchan828/nest-redlock on one Redis without persistence; a ${durationMs} ms lock, extended ${marginMs} ms before its end; a standby tries every 200 ± 100 ms`,
    command: [...node('redlock'), String(durationMs), String(marginMs)],
    port: ports.redis,
    cycleMs: durationMs - marginMs,
    releasesOn: ['close', 'term'],
    groups: 4,
  });

  const ours = (label: string, leaseMs: number): Contender => ({
    label,
    settings: `a ${leaseMs} ms lease, renewed every ${leaseMs / 4} ms`,
    command: [...node('zk-leader'), String(leaseMs)],
    port: ports.zookeeper,
    cycleMs: leaseMs / 4,
    releasesOn: ['close', 'term', 'bareTerm', 'kill', 'exception'],
    groups: 3,
  });

  return {
    ours: ours('nestjs-zk-leader, default', 2000),
    // It survives about the stall that the Redis lock does.
    tunedOurs: ours('nestjs-zk-leader, 700 ms', 700),
    curator: {
      ...curator(),
      label: 'Curator, default',
      settings: 'LeaderLatch; it asks for a 60 s session, and a stock server grants 40 s',
      cycleMs: 40_000 / 3,
      groups: 17,
    },
    tunedCurator: {
      ...curator('-Dcurator-default-session-timeout=4000'),
      label: 'Curator, 4 s session',
      settings: 'LeaderLatch with the shortest session that a stock server grants',
      cycleMs: 4000,
      groups: 4,
    },
    redlock: redlock('Redlock, default', 5000, 500),
    tunedRedlock: redlock('Redlock, 2 s lock', 2000, 500),
    earlyRedlock: redlock('Redlock, 2 s, renewed early', 2000, 1500),
  };
}

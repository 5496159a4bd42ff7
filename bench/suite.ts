import type { ZooKeeperServer } from '../scripts/zookeeper';

export interface Bench {
  /** The one stock server of this run. */
  readonly server: ZooKeeperServer;
  readonly trials: number;
}

/** What each `*.bench.ts` exports as `run`. */
export type Suite = (bench: Bench) => Promise<void>;

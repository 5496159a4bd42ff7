import type { ZooKeeperServer } from '../scripts/zookeeper';
import { Group } from '../test/support/group';

export interface Bench {
  /** The one stock server of this run. */
  readonly server: ZooKeeperServer;
  readonly trials: number;
}

/** What each `*.bench.ts` exports as `run`. */
export type Suite = (bench: Bench) => Promise<void>;

/** `config` is that of test/fixtures/replica.ts. The replicas are killed afterwards. */
export async function withGroup<T>(
  connect: string,
  config: object,
  measure: (group: Group) => Promise<T>,
): Promise<T> {
  const group = new Group(connect, config);
  try {
    return await measure(group);
  } finally {
    await group.dispose();
  }
}

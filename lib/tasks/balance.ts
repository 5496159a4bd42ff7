/** Works out which member should take each free partition of one task. No I/O. */
import { range } from '../support/lists';
import type { TaskRecord } from './task';

/** The session that holds each partition, by index. */
export type Holders = readonly (string | undefined)[];

export function holdersOf({ partitions, claims }: TaskRecord): Holders {
  return range(partitions).map((index) => claims[index]?.session);
}

export function loadsOf(holders: Holders, members: readonly string[]): Map<string, number> {
  return new Map(
    members.map((member) => [member, holders.filter((each) => each === member).length]),
  );
}

/**
 * Gives each free partition to the member with the fewest partitions, among the members that are
 * below their quota.
 */
export function takersOf(
  holders: Holders,
  quotas: ReadonlyMap<string, number>,
): Map<number, string> {
  const loads = loadsOf(holders, [...quotas.keys()]);
  const takers = new Map<number, string>();
  for (const [index, holder] of holders.entries()) {
    if (holder !== undefined) continue;
    const [taker, load] = [...loads]
      .filter(([member, held]) => held < quotas.get(member)!)
      .reduce((least, each) => (each[1] < least[1] ? each : least));
    loads.set(taker, load + 1);
    takers.set(index, taker);
  }
  return takers;
}

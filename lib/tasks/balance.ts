/** Who should have which partition of one task, from who has what. No I/O. */
import type { TaskRecord } from './task';

/** The session that holds each partition, by index. */
export type Holders = readonly (string | undefined)[];

export function holdersOf({ partitions, claims }: TaskRecord): Holders {
  return Array.from({ length: partitions }, (_, index) => claims[index]?.session);
}

export function loadsOf(holders: Holders, members: readonly string[]): Map<string, number> {
  return new Map(
    members.map((member) => [member, holders.filter((each) => each === member).length]),
  );
}

/** Gives each free partition to a member that has the fewest, of those below their quota if any is set. */
export function takersOf(
  holders: Holders,
  members: readonly string[],
  quotas?: ReadonlyMap<string, number>,
): Map<number, string> {
  const loads = loadsOf(holders, members);
  const takers = new Map<number, string>();
  for (const [index, holder] of holders.entries()) {
    if (holder !== undefined || members.length === 0) continue;
    const [taker, load] = [...loads]
      .filter(([member, held]) => held < (quotas?.get(member) ?? Infinity))
      .reduce((least, each) => (each[1] < least[1] ? each : least));
    loads.set(taker, load + 1);
    takers.set(index, taker);
  }
  return takers;
}

/**
 * How many the member may keep where there are no quotas. The odd ones stay with those that have
 * the most, so that few move.
 */
export function shareOf(member: string, holders: Holders, members: readonly string[]): number {
  const place = [...loadsOf(holders, members)]
    .toSorted((a, b) => b[1] - a[1])
    .findIndex(([each]) => each === member);
  return (
    Math.floor(holders.length / members.length) + Number(place < holders.length % members.length)
  );
}

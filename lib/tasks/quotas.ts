/**
 * How many partitions of each task each member should have. No I/O.
 *
 * A task is even in itself, so all that is open is who gets its odd partitions. They go where the
 * members' totals are as even as their tasks allow; among such ways, where the fewest move; and
 * among those, by a hash.
 *
 * Invariant: giving up a surplus or filling a quota changes no quota, since it makes no other
 * way cheaper by more than this one. So nothing is given up and then taken back.
 * Assumption: all members come to see the same tasks.
 */
import { shortHash } from '../zookeeper/node-name';
import { type Holders, loadsOf } from './balance';

export interface TaskSpread {
  readonly name: string;
  readonly holders: Holders;
  /** Those that have the task. */
  readonly members: readonly string[];
  /** It is placed by another rule, and only counts towards its holders' totals. */
  readonly isFixed: boolean;
}

/** By member. */
export type Quotas = ReadonlyMap<string, number>;

/** Above any sum of hashes, which have 24 bits. */
const MOVE_COST = 2 ** 38;

interface OddPartitions {
  /** What it costs to give one to each member of the task. */
  readonly costs: ReadonlyMap<string, number>;
  readonly takers: Set<string>;
}

/** The cheapest way to have a member end up with one more: it takes from `task`, in place of `from`. */
interface Way {
  readonly cost: number;
  readonly task: OddPartitions;
  readonly from?: string;
}

/** By the name of each task that is not fixed, and has members. */
export function quotasOf(tasks: readonly TaskSpread[]): Map<string, Quotas> {
  const totals = new Map<string, number>();
  const add = (member: string, count: number): void =>
    void totals.set(member, (totals.get(member) ?? 0) + count);
  const open = tasks
    .toSorted((a, b) => (a.name < b.name ? -1 : 1))
    .flatMap(({ name, holders, members, isFixed }) => {
      const loads = loadsOf(holders, members);
      const base = Math.floor(holders.length / members.length);
      for (const [member, load] of loads) add(member, isFixed ? load : base);
      if (isFixed || members.length === 0) return [];
      const costs = new Map(
        [...loads].map(([member, load]) => [
          member,
          hashOf(name, member) + (load > base ? 0 : MOVE_COST),
        ]),
      );
      return { name, base, odd: holders.length % members.length, costs, takers: new Set<string>() };
    });

  const taken = new Map([...totals.keys()].map((member) => [member, new Set<OddPartitions>()]));
  for (const task of open) {
    for (let count = 0; count < task.odd; count++) add(placeOne(task, taken, totals), 1);
  }
  return new Map(
    open.map(({ name, base, costs, takers }) => [
      name,
      new Map([...costs.keys()].map((member) => [member, base + Number(takers.has(member))])),
    ]),
  );
}

/**
 * Gives the member whose total grows. Others may swap along the way, which keeps all that has been
 * placed so far the best: this is a flow of least cost, built by successive shortest paths.
 */
function placeOne(
  task: OddPartitions,
  taken: ReadonlyMap<string, Set<OddPartitions>>,
  totals: ReadonlyMap<string, number>,
): string {
  const ways = waysFrom(task, taken);
  const [end] = [...ways].reduce((best, each) =>
    (totals.get(each[0])! - totals.get(best[0])! || each[1].cost - best[1].cost) < 0 ? each : best,
  );
  for (let member: string | undefined = end; member !== undefined;) {
    const way: Way = ways.get(member)!;
    way.task.takers.add(member);
    taken.get(member)!.add(way.task);
    member = way.from;
    if (member === undefined) break;
    way.task.takers.delete(member);
    taken.get(member)!.delete(way.task);
  }
  return end;
}

function waysFrom(
  first: OddPartitions,
  taken: ReadonlyMap<string, Set<OddPartitions>>,
): Map<string, Way> {
  const ways = new Map<string, Way>();
  const improved = new Set<string>();
  const offer = (task: OddPartitions, costSoFar: number, from?: string): void => {
    for (const [member, own] of task.costs) {
      const cost = costSoFar + own;
      if (task.takers.has(member) || cost >= (ways.get(member)?.cost ?? Infinity)) continue;
      ways.set(member, { cost, task, from });
      improved.add(member);
    }
  };
  offer(first, 0);
  // A set's iterator also visits what is added meanwhile.
  for (const member of improved) {
    improved.delete(member);
    const { cost } = ways.get(member)!;
    for (const task of taken.get(member)!) offer(task, cost - task.costs.get(member)!, member);
  }
  return ways;
}

function hashOf(name: string, member: string): number {
  return Buffer.from(shortHash(`${name}\n${member}`, 4), 'base64url').readUIntBE(0, 3);
}

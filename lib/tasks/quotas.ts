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

/** A task or a member, in the search for the cheapest way to place one more odd partition. */
interface Stop {
  readonly seats: Seat[];
  /** Of the cheapest way here that is known, which ends in `via`. */
  cost: number;
  via?: Seat;
  /** The partitions of a member. */
  total: number;
}

/** The place of one member in one task, for one odd partition. */
interface Seat {
  readonly task: Stop;
  readonly member: Stop;
  readonly cost: number;
  isTaken: boolean;
}

/** By the name of each task that is not fixed, and has members. */
export function quotasOf(tasks: readonly TaskSpread[]): Map<string, Quotas> {
  const sessions = new Set(tasks.flatMap(({ members }) => members).toSorted());
  const stops = new Map([...sessions].map((session) => [session, newStop()]));
  const open = tasks
    .toSorted((a, b) => (a.name < b.name ? -1 : 1))
    .flatMap(({ name, holders, members, isFixed }) => {
      const task = newStop();
      const base = Math.floor(holders.length / members.length);
      for (const [session, load] of loadsOf(holders, members)) {
        const member = stops.get(session)!;
        member.total += isFixed ? load : base;
        if (isFixed) continue;
        const cost = hashOf(name, session) + (load > base ? 0 : MOVE_COST);
        const seat: Seat = { task, member, cost, isTaken: false };
        task.seats.push(seat);
        member.seats.push(seat);
      }
      const odd = holders.length % members.length;
      return task.seats.length > 0 ? { name, members, base, odd, task } : [];
    });

  const memberStops = [...stops.values()];
  for (const { task, odd } of open) {
    for (let count = 0; count < odd; count++) placeOne(task, memberStops);
  }
  return new Map(
    open.map(({ name, members, base, task }) => [
      name,
      new Map(members.map((each, index) => [each, base + Number(task.seats[index]!.isTaken)])),
    ]),
  );
}

function newStop(): Stop {
  return { seats: [], cost: Infinity, via: undefined, total: 0 };
}

/**
 * One member's total grows. Others may swap seats along the way, which keeps all that has been
 * placed so far the best: this is a flow of least cost, built by successive shortest paths.
 */
function placeOne(task: Stop, members: readonly Stop[]): void {
  const reached = searchFrom(task);
  let stop = members
    .filter(({ via }) => via)
    .reduce((best, each) => ((each.total - best.total || each.cost - best.cost) < 0 ? each : best));
  stop.total++;
  for (let seat = stop.via; seat; seat = stop.via) {
    seat.isTaken = !seat.isTaken;
    stop = seat.isTaken ? seat.task : seat.member;
  }
  for (const each of reached) {
    each.cost = Infinity;
    each.via = undefined;
  }
}

/** A way leads from a task over a free seat to a member, and from there over a taken one to a task. */
function searchFrom(first: Stop): Stop[] {
  first.cost = 0;
  const reached = [first];
  const improved = new Set(reached);
  // A set's iterator also visits what is added meanwhile.
  for (const stop of improved) {
    improved.delete(stop);
    for (const seat of stop.seats) {
      const next = seat.isTaken ? seat.task : seat.member;
      const cost = stop.cost + (seat.isTaken ? -seat.cost : seat.cost);
      if (next === stop || cost >= next.cost) continue;
      if (next.cost === Infinity) reached.push(next);
      next.cost = cost;
      next.via = seat;
      improved.add(next);
    }
  }
  return reached;
}

function hashOf(name: string, member: string): number {
  return Buffer.from(shortHash(`${name}\n${member}`, 4), 'base64url').readUIntBE(0, 3);
}

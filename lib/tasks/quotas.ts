/**
 * How many partitions of each task each member should have. No I/O.
 *
 * Each task's partitions are divided evenly among its members, so the only choice is which members
 * get the remainder, the odd partitions. These are placed so that the members' totals are as even
 * as their tasks allow. Among such placements, the one that moves the fewest partitions wins, and a
 * hash breaks any tie.
 *
 * Invariant: no quota changes when a member gives up a surplus or fills its quota, since that makes
 * no other placement cheaper by more than it does the chosen placement. So no partition is given up
 * and then taken back.
 * Assumption: all members come to see the same tasks.
 */
import { shortHash } from '../zookeeper/node-name';
import { type Holders, loadsOf } from './balance';

export interface TaskSpread {
  readonly name: string;
  readonly holders: Holders;
  /** The sessions of the members that have the task. There is at least one. */
  readonly members: readonly string[];
}

/** How many partitions of one task each member should have, by the member's session. */
export type Quotas = ReadonlyMap<string, number>;

/** The cost of moving a partition. It is above any sum of hashes, which have 24 bits each. */
const MOVE_COST = 2 ** 38;

/** A task or a member, in the search for the cheapest way to place one more odd partition. */
interface Vertex {
  readonly seats: Seat[];
  /** The cost of the cheapest known path to this vertex. `via` is the last seat on that path. */
  cost: number;
  via?: Seat;
  /** For a member: how many partitions it has been given so far, over all tasks. */
  total: number;
}

/**
 * A member's chance to get one odd partition of a task. If the seat is taken, the member gets it.
 */
interface Seat {
  readonly task: Vertex;
  readonly member: Vertex;
  readonly cost: number;
  isTaken: boolean;
}

/** Gives the quotas of each task, by the task's name. */
export function quotasOf(tasks: readonly TaskSpread[]): Map<string, Quotas> {
  const sessions = new Set(tasks.flatMap(({ members }) => members).toSorted());
  const vertices = new Map([...sessions].map((session) => [session, newVertex()]));
  const open = tasks
    .toSorted((a, b) => (a.name < b.name ? -1 : 1))
    .map(({ name, holders, members }) => {
      const task = newVertex();
      const base = Math.floor(holders.length / members.length);
      for (const [session, load] of loadsOf(holders, members)) {
        const member = vertices.get(session)!;
        member.total += base;
        const cost = hashOf(name, session) + (load > base ? 0 : MOVE_COST);
        const seat: Seat = { task, member, cost, isTaken: false };
        task.seats.push(seat);
        member.seats.push(seat);
      }
      const odd = holders.length % members.length;
      return { name, members, base, odd, task };
    });

  const memberVertices = [...vertices.values()];
  for (const { task, odd } of open) {
    for (let count = 0; count < odd; count++) placeOne(task, memberVertices);
  }
  return new Map(
    open.map(({ name, members, base, task }) => [
      name,
      new Map(members.map((each, index) => [each, base + Number(task.seats[index]!.isTaken)])),
    ]),
  );
}

function newVertex(): Vertex {
  return { seats: [], cost: Infinity, via: undefined, total: 0 };
}

/**
 * Places one odd partition of the task, so that one member's total grows by one. Other members may
 * swap seats along the path, so that the placement as a whole stays the best possible. This is a
 * minimum-cost flow, built by successive shortest paths.
 */
function placeOne(task: Vertex, members: readonly Vertex[]): void {
  const reached = searchFrom(task);
  let vertex = members
    .filter(({ via }) => via)
    .reduce((best, each) => ((each.total - best.total || each.cost - best.cost) < 0 ? each : best));
  vertex.total++;
  for (let seat = vertex.via; seat; seat = vertex.via) {
    seat.isTaken = !seat.isTaken;
    vertex = seat.isTaken ? seat.task : seat.member;
  }
  for (const each of reached) {
    each.cost = Infinity;
    each.via = undefined;
  }
}

/**
 * Finds the cheapest paths from `first`, and gives the vertices that they reach. A path leads from
 * a task over a free seat to a member, and from a member over a taken seat to a task.
 */
function searchFrom(first: Vertex): Vertex[] {
  first.cost = 0;
  const reached = [first];
  const improved = new Set(reached);
  // A set's iterator also visits what is added meanwhile.
  for (const vertex of improved) {
    improved.delete(vertex);
    for (const seat of vertex.seats) {
      const next = seat.isTaken ? seat.task : seat.member;
      const cost = vertex.cost + (seat.isTaken ? -seat.cost : seat.cost);
      if (next === vertex || cost >= next.cost) continue;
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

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
  /** Those that have the task. There is at least one. */
  readonly members: readonly string[];
}

/** By member. */
export type Quotas = ReadonlyMap<string, number>;

/** Above any sum of hashes, which have 24 bits. */
const MOVE_COST = 2 ** 38;

/** A task or a member, in the search for the cheapest way to place one more odd partition. */
interface Vertex {
  readonly seats: Seat[];
  /** Of the cheapest way here that is known, which ends in `via`. */
  cost: number;
  via?: Seat;
  /** The partitions of a member. */
  total: number;
}

/** The place of one member in one task, for one odd partition. */
interface Seat {
  readonly task: Vertex;
  readonly member: Vertex;
  readonly cost: number;
  isTaken: boolean;
}

/** By the name of each task. */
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
 * One member's total grows. Others may swap seats along the way, which keeps all that has been
 * placed so far the best: this is a flow of least cost, built by successive shortest paths.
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

/** A way leads from a task over a free seat to a member, and from there over a taken one to a task. */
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

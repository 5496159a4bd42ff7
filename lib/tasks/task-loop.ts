/**
 * Takes partitions of one task up to this replica's quota, and gives up any beyond the quota.
 *
 * Invariant: a partition runs only after a versioned write has put this replica's claim on it. The
 * claim is removed only once the task's method has returned, or the claim's session is seen to be
 * gone. The count of partitions changes only while there is no claim.
 */
import { isDeepStrictEqual } from 'node:util';
import { SHUTTING_DOWN } from '../claims/claims';
import type { MemberContext } from '../claims/member-context';
import { Stragglers } from '../claims/stragglers';
import { taskKey } from '../group/names';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { pathIn } from '../zookeeper/node-name';
import { encode } from '../zookeeper/record';
import { type Reading, RecordNode } from '../zookeeper/record-node';
import { holdersOf, takersOf } from './balance';
import { Partition } from './partition';
import { newTaskRecord, type Task, TaskRecord } from './task';
import type { TaskBoard } from './task-board';

/**
 * A surplus is given up only once the tasks and their members have stayed the same for this long. A
 * deploy changes the group many times, and partitions should not move at each change.
 */
const SETTLE_MS = 10_000;

/**
 * How often a task that gives way to a stored schedule checks whether its name is free again. It
 * has to poll, since nothing is announced when a one-off finishes.
 */
const NAME_CHECK_MS = 5000;

/** Stored in place of an error's text while the group is short of room. */
const NOT_KEPT = 'see the log';

/** A stored schedule of the task's name, to which the task gives way. */
export interface TaskNamesake {
  isAbsent: boolean;
  look(): Promise<{ hasName: boolean }>;
}

export class TaskLoop {
  readonly loop: SerialLoop;
  readonly partitions = new Map<number, Partition>();
  private readonly node: RecordNode<TaskRecord>;
  private readonly stragglers: Stragglers;

  constructor(
    private readonly context: MemberContext,
    private readonly board: TaskBoard,
    readonly task: Task,
    private readonly namesake: TaskNamesake,
  ) {
    const { clock, link, layout, onError } = context;
    this.loop = new SerialLoop(clock, () => this.step(), onError);
    this.stragglers = new Stragglers(context);
    this.node = new RecordNode(link.client, pathIn(layout.tasks, task.name), TaskRecord);
  }

  /** Call when a record or a stored schedule with the task's name has been edited. */
  reload(): void {
    this.namesake.isAbsent = false;
    this.loop.wake();
  }

  abortAll(reason: string): void {
    for (const { claim } of this.partitions.values()) claim.abort(reason);
  }

  private async step(): Promise<NextStep> {
    const { context, task } = this;
    if (!context.isWorking()) {
      this.abortAll(SHUTTING_DOWN);
      if (this.partitions.size === 0) return undefined;
    }
    const givesWay = !this.namesake.isAbsent && (await this.namesake.look()).hasName;
    if (givesWay) this.abortAll('a stored schedule has its name');
    const reading = await this.node.read(this.loop.wake);
    this.node.complainOf(reading, context.log);
    const stored = reading.record ?? newTaskRecord(task);
    const record = await this.withStandingClaims(stored);
    const ended = [...this.partitions].filter(
      ([index, { isOver }]) => isOver && !record.claims[index],
    );
    const takesPart = reading.kind !== 'newer' && !givesWay;
    if (takesPart) this.adoptCount(record);
    this.board.report(task.name, takesPart ? record : undefined);
    const { next, taken } = takesPart
      ? this.decide(record)
      : { next: givesWay ? NAME_CHECK_MS : undefined, taken: [] };

    const isDue = reading.kind !== 'newer' && !isDeepStrictEqual(record, reading.record);
    if (isDue && !(await this.commit(reading, record, taken))) return 0;
    for (const [index, { claim }] of ended) {
      this.partitions.delete(index);
      context.claims.end(claim);
    }
    return isDue || ended.length > 0 ? 0 : next;
  }

  /**
   * Gives a copy of the record without the claims that have ended, and with the current marks and
   * failures of this replica's partitions.
   */
  private async withStandingClaims(stored: TaskRecord): Promise<TaskRecord> {
    const { claims, budget } = this.context;
    const marks = Object.entries(stored.claims);
    const oneEach = new Map(
      marks.filter(([, mark]) => !claims.has(mark)).map(([, mark]) => [mark.session, mark]),
    );
    const standing = new Set<string>();
    for (const [session, mark] of oneEach) {
      if (await claims.stands(mark, this.loop.wake)) standing.add(session);
    }

    const record = {
      ...stored,
      claims: Object.fromEntries(marks.filter(([, { session }]) => standing.has(session))),
      failures: { ...stored.failures },
    };
    for (const [index, { claim, mark, restarts, isOver }] of this.partitions) {
      if (stored.claims[index]?.id !== claim.id) {
        claim.abort('its claim is gone');
        continue;
      }
      if (!isOver) record.claims[index] = mark;
      const { failure } = restarts;
      if (failure) {
        record.failures[index] = budget.isTight ? { ...failure, error: NOT_KEPT } : failure;
      } else delete record.failures[index];
    }
    return record;
  }

  private mayTakePartitions({ paused }: TaskRecord): boolean {
    const { context, task } = this;
    const members = context.view.ranked(taskKey(task.name, task.partitions)) ?? [];
    return members.includes(context.link.view.session ?? '') && !paused && context.isWorking();
  }

  /**
   * Changes the record to this replica's count of partitions. The replicas that declare the
   * record's count carry on with it, so the change waits until all of them have left and no claim
   * remains.
   */
  private adoptCount(record: TaskRecord): void {
    const { context, task } = this;
    if (record.partitions === task.partitions || !this.mayTakePartitions(record)) return;
    const isLeft = context.view.ranked(taskKey(task.name, record.partitions))?.length === 0;
    if (isLeft && Object.keys(record.claims).length === 0) {
      Object.assign(record, newTaskRecord(task));
    }
  }

  /** Adds this replica's new claims to the record, and aborts the partitions that have to go. */
  private decide(record: TaskRecord): { next: NextStep; taken: [number, Partition][] } {
    const { context, board, task } = this;
    const { link, claims } = context;
    const { session } = link.view;
    if (record.paused) this.abortAll('it was paused');
    const mayTake = this.mayTakePartitions(record) && record.partitions === task.partitions;
    const quotas = mayTake ? board.quotasOf(task.name) : undefined;
    if (!session || !quotas) return { next: undefined, taken: [] };

    const takers = takersOf(holdersOf(record), quotas);
    const taken = [...takers].flatMap(([index, taker]): [number, Partition][] => {
      if (taker !== session || this.partitions.has(index)) return [];
      const claim = claims.begin(session);
      const partition = new Partition(context, task, index, claim, record.failures[index]);
      record.claims[index] = partition.mark;
      return [[index, partition]];
    });
    const probeInMs = this.stragglers.awaiting(takers.values());
    return { next: Math.min(probeInMs, this.rebalance(quotas.get(session)!)), taken };
  }

  /**
   * Aborts the partitions beyond the quota, once the group has settled. Gives the milliseconds
   * until the next check.
   */
  private rebalance(quota: number): number {
    const staying = [...this.partitions.values()].filter(({ claim }) => !claim.reason);
    const surplus = staying.slice(quota);
    if (surplus.length === 0) return Infinity;
    const leftMs = this.board.changedAtMs + SETTLE_MS - this.context.clock.monoMs();
    if (leftMs > 0) return leftMs;
    for (const { claim } of surplus) claim.abort('it moves to another replica');
    return Infinity;
  }

  /**
   * Writes the record, and starts the partitions in `taken`. If the write is not confirmed, their
   * claims are given up. Should the write have landed after all, the next step removes their marks.
   */
  private async commit(
    base: Reading<TaskRecord>,
    record: TaskRecord,
    taken: [number, Partition][],
  ): Promise<boolean> {
    const { claims, budget, closed } = this.context;
    const added = Buffer.byteLength(encode(record)) - base.stat.dataBytes;
    let stored: Reading<TaskRecord> | undefined;
    try {
      const isRefusable = taken.length > 0 && budget.isTight;
      await (isRefusable ? budget.spend(added, 'work') : budget.note(added));
      stored = await this.node.write(base, record, closed);
      if (!stored) budget.note(-added);
    } finally {
      if (!stored) for (const [, { claim }] of taken) claims.end(claim);
    }
    if (!stored) return false;
    for (const [index, partition] of taken) {
      this.partitions.set(index, partition);
      if (!this.context.isWorking()) partition.claim.abort(SHUTTING_DOWN);
      void partition.run(stored.stat.mzxid, this.loop.wake);
    }
    return true;
  }
}

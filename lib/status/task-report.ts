/** The verdict on each singleton task, and the `whileLeader` tasks that fail. No I/O. */
import type { Group, GroupMember } from '../group/group';
import { taskKey } from '../group/names';
import { range } from '../support/lists';
import { byName } from '../support/text';
import type { TaskRecord } from '../tasks/task';
import type { RecordZnode } from '../zookeeper/read-records';
import type { Owners } from './owners';
import { DEFAULT_TOLERANCE } from './verdict';

/**
 * A task has the first of these states that applies. It is `unowned` if no member has the task, and
 * `idle` if one of its partitions is run by nobody.
 */
export type TaskState = 'stuck' | 'paused' | 'unowned' | 'failing' | 'idle' | 'running';

export interface PartitionReport {
  readonly index: number;
  /** The id of the member that has claimed the partition. */
  readonly replica?: string;
  /** When the partition was last started by the member that has claimed it. */
  readonly startedAt?: Date;
  readonly stuck: boolean;
  /**
   * How many times in a row the partition has failed. The count ends once the partition has stayed
   * up.
   */
  readonly failures: number;
  readonly error?: string;
  /** The id of the member on which the partition last failed. */
  readonly failedOn?: string;
  /** Whether the stack of that error is stored. */
  readonly hasStack?: boolean;
}

export interface TaskReport {
  readonly name: string;
  /** A `whileLeader` task is listed only while it fails, and cannot be paused. */
  readonly kind: 'singleton' | 'whileLeader';
  readonly state: TaskState;
  readonly partitions: PartitionReport[];
  readonly isRunnable: boolean;
  /** How long ago the task's record last changed. Giving up a partition is one such change. */
  readonly unchangedMs: number;
}

/**
 * A partition that moves between members has no claim for a moment. So a task is `idle` only once
 * its record has not changed for this long.
 */
const MOVE_MS = 5000;

/** Gives the reports sorted by name. */
export function reportOnTasks(
  tasks: RecordZnode<TaskRecord>[],
  group: Group,
  owners: Owners,
  nowMs: number,
): TaskReport[] {
  const reportOn = ({ record, stat }: RecordZnode<TaskRecord>): TaskReport => {
    const { name, claims, failures } = record;
    const partitions = range(record.partitions).map((index): PartitionReport => {
      const claim = claims[index] && owners.hasMemberFor(claims[index]) ? claims[index] : undefined;
      return {
        index,
        replica: claim?.replica,
        startedAt: claim && new Date(claim.startedAt),
        stuck: claim?.stuck === true,
        failures: failures[index]?.count ?? 0,
        error: failures[index]?.error,
        failedOn: failures[index]?.replica,
        hasStack: failures[index]?.stack === undefined ? undefined : true,
      };
    });
    const isRunnable = owners.canRun(taskKey(name, partitions.length));
    const unchangedMs = nowMs - stat.mtimeMs;
    const stateOf = (): TaskState => {
      if (partitions.some(({ stuck }) => stuck)) return 'stuck';
      if (record.paused) return 'paused';
      if (!isRunnable && partitions.every(isFree)) return 'unowned';
      if (partitions.some((partition) => partition.failures > 0)) return 'failing';
      return partitions.some(isFree) && unchangedMs > MOVE_MS ? 'idle' : 'running';
    };
    return { name, kind: 'singleton', state: stateOf(), partitions, isRunnable, unchangedMs };
  };
  return [...tasks.map(reportOn), ...group.members.flatMap(failingOn)].toSorted(byName);
}

/**
 * A task is always due, so it is in trouble once it has been without a replica for too long. That
 * time counts from the last write of the task's record. A shutdown writes the record, but a crash
 * does not, so a crash counts at once.
 */
export function problemOfTask(
  { state, partitions, unchangedMs }: TaskReport,
  tolerance = DEFAULT_TOLERANCE,
): 'stuck' | 'unowned' | 'failing' | 'idle' | undefined {
  if (state === 'stuck') return state;
  if (state === 'paused') return undefined;
  if (state === 'unowned') return unchangedMs > tolerance.overdueMs ? state : undefined;
  if (partitions.some(({ failures }) => failures >= tolerance.failures)) return 'failing';
  return partitions.some(isFree) && unchangedMs > MOVE_MS ? 'idle' : undefined;
}

function isFree({ replica }: PartitionReport): boolean {
  return replica === undefined;
}

function failingOn({ record: { id, failing = [] } }: GroupMember): TaskReport[] {
  const place = { index: 0, replica: id, failedOn: id, stuck: false };
  return failing.map(({ name, startedAt, count, error }) => ({
    name: `whileLeader(${name})`,
    kind: 'whileLeader',
    state: 'failing',
    isRunnable: true,
    unchangedMs: 0,
    partitions: [{ ...place, startedAt: new Date(startedAt), failures: count, error }],
  }));
}

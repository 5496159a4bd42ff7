/** The verdict on each singleton task, and the `whileLeader` tasks that fail. No I/O. */
import { announcedKeys, type Group, type GroupMember } from '../group/group';
import { taskKey } from '../group/names';
import { byName } from '../support/text';
import type { TaskRecord } from '../tasks/task';
import type { RecordZnode } from '../zookeeper/read-records';

/** The first that applies. `unowned`: no member has the task. `idle`: nobody runs a partition. */
export type TaskState = 'stuck' | 'paused' | 'unowned' | 'failing' | 'idle' | 'running';

export interface PartitionReport {
  readonly index: number;
  /** The id of the member that has it. */
  readonly replica?: string;
  /** Of its present start, or its last one. */
  readonly startedAt?: Date;
  readonly stuck: boolean;
  /** In a row, until it has stayed up. */
  readonly failures: number;
  readonly error?: string;
  /** Whether the stack of that error is stored. */
  readonly hasStack?: boolean;
}

export interface TaskReport {
  readonly name: string;
  /** A `whileLeader` task is listed only while it fails, and cannot be paused. */
  readonly kind: 'singleton' | 'whileLeader';
  readonly state: TaskState;
  readonly partitions: PartitionReport[];
}

/** A partition that moves has no claim for a moment. */
const MOVE_MS = 5000;

/** By name. */
export function reportOnTasks(
  tasks: RecordZnode<TaskRecord>[],
  group: Group,
  nowMs: number,
): TaskReport[] {
  const sessions = new Set(group.members.map(({ session }) => session));
  let keys: Set<string> | undefined;
  const isAnnounced = (key: string): boolean => (keys ??= announcedKeys(group)).has(key);
  const reportOn = ({ record, stat }: RecordZnode<TaskRecord>): TaskReport => {
    const { name, claims, failures } = record;
    const partitions = Array.from({ length: record.partitions }, (_, index): PartitionReport => {
      const claim = sessions.has(claims[index]?.session ?? '') ? claims[index] : undefined;
      return {
        index,
        replica: claim?.replica,
        startedAt: claim && new Date(claim.startedAt),
        stuck: claim?.stuck === true,
        failures: failures[index]?.count ?? 0,
        error: failures[index]?.error,
        hasStack: failures[index]?.stack === undefined ? undefined : true,
      };
    });
    const free = partitions.filter(({ replica }) => replica === undefined).length;
    const stateOf = (): TaskState => {
      if (partitions.some(({ stuck }) => stuck)) return 'stuck';
      if (record.paused) return 'paused';
      if (free === partitions.length && !isAnnounced(taskKey(name, free))) return 'unowned';
      if (partitions.some((partition) => partition.failures > 0)) return 'failing';
      return free > 0 && nowMs - stat.mtimeMs > MOVE_MS ? 'idle' : 'running';
    };
    return { name, kind: 'singleton', state: stateOf(), partitions };
  };
  return [...tasks.map(reportOn), ...group.members.flatMap(failingOn)].toSorted(byName);
}

function failingOn({ record: { id, failing = [] } }: GroupMember): TaskReport[] {
  return failing.map(({ name, startedAt, count, error }) => ({
    name: `whileLeader(${name})`,
    kind: 'whileLeader',
    state: 'failing',
    partitions: [
      {
        index: 0,
        replica: id,
        startedAt: new Date(startedAt),
        stuck: false,
        failures: count,
        error,
      },
    ],
  }));
}

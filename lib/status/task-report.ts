/** The verdict on each singleton task. No I/O. */
import type { Group } from '../group/group';
import { parseKeys } from '../group/placement';
import { taskKey, type TaskRecord } from '../tasks/task';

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
}

export interface TaskReport {
  readonly name: string;
  readonly state: TaskState;
  readonly partitions: PartitionReport[];
}

export interface StoredTask {
  readonly record: TaskRecord;
  /** On the server's clock. */
  readonly writtenAtMs: number;
}

/** A partition that moves has no claim for a moment. */
const MOVE_MS = 5000;

export function hasTrouble({ state }: Pick<TaskReport, 'state'>): boolean {
  return ['stuck', 'failing', 'idle'].includes(state);
}

/** By name. */
export function reportOnTasks(
  tasks: StoredTask[],
  { members }: Group,
  nowMs: number,
): TaskReport[] {
  if (tasks.length === 0) return [];
  const sessions = new Set(members.map(({ session }) => session));
  const keys = new Set(members.flatMap(({ record }) => parseKeys(record.jobs)));
  const reportOn = ({ record, writtenAtMs }: StoredTask): TaskReport => {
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
      };
    });
    const free = partitions.filter(({ replica }) => replica === undefined).length;
    const stateOf = (): TaskState => {
      if (partitions.some(({ stuck }) => stuck)) return 'stuck';
      if (record.paused) return 'paused';
      if (free === partitions.length && !keys.has(taskKey(name, free))) return 'unowned';
      if (partitions.some((partition) => partition.failures > 0)) return 'failing';
      return free > 0 && nowMs - writtenAtMs > MOVE_MS ? 'idle' : 'running';
    };
    return { name, state: stateOf(), partitions };
  };
  return tasks.map(reportOn).toSorted((a, b) => (a.name < b.name ? -1 : 1));
}

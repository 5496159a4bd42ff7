import * as v from 'valibot';
import { MAX_PARTITIONS } from '../group/names';
import { Failure } from '../support/failure';
import { integer, NAME, parseOptions } from '../support/validation';
import type { TaskRun } from './task.types';

/** A singleton task as this replica knows it. */
export interface Task {
  readonly name: string;
  readonly partitions: number;
  readonly handler: (run: TaskRun) => unknown;
}

const FIELDS = {
  name: NAME,
  partitions: integer(1, MAX_PARTITIONS),
};

/** `label` names the task in errors, and is the task's default name. */
export function defineTask(label: string, options: object, handler: Task['handler']): Task {
  const { name = label, partitions = 1 } = parseOptions(label, FIELDS, options);
  return { name, partitions, handler };
}

const PartitionMark = v.looseObject({
  id: v.string(),
  session: v.string(),
  replica: v.string(),
  /** When the partition was last started or restarted. */
  startedAt: v.number(),
  stuck: v.optional(v.boolean()),
});
export type PartitionMark = v.InferOutput<typeof PartitionMark>;

/**
 * All partitions of a task share one znode, so that one version check orders the changes to their
 * claims, their count and the pause.
 */
export const TaskRecord = v.looseObject({
  name: v.string(),
  partitions: v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(MAX_PARTITIONS)),
  paused: v.optional(v.boolean()),
  /**
   * `claims` and `failures` are keyed by the partition's index. A partition's failures in a row are
   * kept until it has stayed up for a while.
   */
  claims: v.record(v.string(), PartitionMark),
  failures: v.record(v.string(), Failure),
});
export type TaskRecord = v.InferOutput<typeof TaskRecord>;

export function newTaskRecord({ name, partitions }: Task): TaskRecord {
  return { name, partitions, claims: {}, failures: {} };
}

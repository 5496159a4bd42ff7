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

/** `label` names it in errors, and is its default name. */
export function defineTask(label: string, options: object, handler: Task['handler']): Task {
  const { name = label, partitions = 1 } = parseOptions(label, FIELDS, options);
  return { name, partitions, handler };
}

const PartitionMark = v.looseObject({
  id: v.string(),
  session: v.string(),
  replica: v.string(),
  /** When its present start began, or its last one. */
  startedAt: v.number(),
  stuck: v.optional(v.boolean()),
});
export type PartitionMark = v.InferOutput<typeof PartitionMark>;

/** One znode for all partitions, so that one version check orders their claims, count and pause. */
export const TaskRecord = v.looseObject({
  name: v.string(),
  partitions: v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(MAX_PARTITIONS)),
  paused: v.optional(v.boolean()),
  /** By index, as are the failures in a row of those that have not stayed up since. */
  claims: v.record(v.string(), PartitionMark),
  failures: v.record(v.string(), Failure),
});
export type TaskRecord = v.InferOutput<typeof TaskRecord>;

export function newTaskRecord({ name, partitions }: Task): TaskRecord {
  return { name, partitions, claims: {}, failures: {} };
}

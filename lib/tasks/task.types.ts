/**
 * What a singleton task is told about its start.
 *
 * @example
 * async consume({ partition, signal }: TaskRun) {
 *   for await (const message of this.queue.read(partition.index, { signal })) await this.handle(message);
 * }
 */
export interface TaskRun {
  readonly task: string;
  readonly partition: { readonly index: number; readonly count: number };
  /** Aborted when the partition has to move, on a pause, and after the task has thrown. */
  readonly signal: AbortSignal;
  /** Larger than the token of any earlier holder of this partition. */
  readonly fencingToken: number;
}

export interface SingletonTaskOptions {
  /** The task's identity across replicas and deploys. Default: `Class.method`. */
  name?: string;
  /** The number of partitions, 256 at most. Each runs on exactly one replica. Default: 1. */
  partitions?: number;
}

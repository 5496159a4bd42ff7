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
  /** Larger than that of any earlier holder of this partition. */
  readonly fencingToken: number;
}

export interface SingletonTaskOptions {
  /** The task's identity across replicas and deploys. Default: `Class.method`. */
  name?: string;
  /** Each runs on exactly one replica; 256 at most. Default: 1. */
  partitions?: number;
}

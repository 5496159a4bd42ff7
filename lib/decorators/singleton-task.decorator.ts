import { gateMethod } from '../nest/gated-method';
import type { SingletonTaskOptions } from '../tasks/task.types';

/**
 * Keeps the method running on exactly one replica, or on one replica for each partition. If the
 * method throws or returns, it starts again after a wait that doubles from 1 s up to 60 s.
 *
 * @example
 * \@SingletonTask({ partitions: 8 })
 * async consume({ partition, signal }: TaskRun) {
 *   while (!signal.aborted) await this.inbox.handleNext(partition.index, { signal });
 * }
 */
export function SingletonTask(options: SingletonTaskOptions = {}): MethodDecorator {
  return gateMethod('SingletonTask', options, undefined, { kind: 'task' });
}

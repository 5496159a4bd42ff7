import { listed, quoted } from '../support/text';
import { hasCode, ZkError } from '../zookeeper/protocol';

export class UnknownJobError extends Error {
  override readonly name = 'UnknownJobError';

  /** `known` is only for operators and tests, since the other jobs may be other tenants'. */
  constructor(
    readonly job: string,
    known?: string[],
  ) {
    super(`There is no job ${quoted(job)}.${known ? ` Known jobs: ${listed(known)}.` : ''}`);
  }
}

/** Says so in the error of an edit that lost its connection. It keeps its code. */
export function mayHaveHappened(subject: string, error: unknown): unknown {
  if (!hasCode(error, 'disconnected')) return error;
  const message = `${subject}: not connected to ZooKeeper. The request may have been stored, and is safe to repeat.`;
  return Object.assign(new ZkError(error.code, error.path), { message });
}

import { SHUTTING_DOWN } from '../claims/claims';
import { UnavailableError } from '../support/call-errors';
import type { ZkClient } from '../zookeeper/client';
import { ZkError } from '../zookeeper/protocol';

export interface Call {
  /** The words with which the call's error messages begin. */
  readonly subject: string;
  readonly isEdit?: boolean;
}

/**
 * Runs the work of a service's method. ZooKeeper's own errors name paths, so the caller gets an
 * `UnavailableError` in their place.
 */
export async function serveCall<T>(
  client: ZkClient,
  closed: AbortSignal,
  { subject, isEdit = false }: Call,
  work: () => Promise<T>,
): Promise<T> {
  if (closed.aborted) throw new UnavailableError(`${subject}: ${SHUTTING_DOWN}.`);
  const pastConnections = client.connectionCount - Number(client.connected);
  try {
    return await work();
  } catch (cause) {
    if (!(cause instanceof ZkError)) throw cause;
    if (cause.code !== 'disconnected') {
      throw new UnavailableError(`${subject}: ZooKeeper says: ${cause.explanation}.`, { cause });
    }
    const mayHaveHappened = isEdit && client.connectionCount > pastConnections;
    const effect = mayHaveHappened ? ' The request may have been stored.' : '';
    throw new UnavailableError(`${subject}: not connected to ZooKeeper.${effect}`, {
      cause,
      mayHaveHappened,
    });
  }
}

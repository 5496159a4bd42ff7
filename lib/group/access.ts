import type { Clock } from '../support/clock';
import { Batcher } from '../zookeeper/batcher';
import type { ZkClient } from '../zookeeper/client';
import { clientOn } from '../zookeeper/group-session';
import type { Send } from '../zookeeper/protocol';
import type { Session } from '../zookeeper/session';
import { Window } from '../zookeeper/window';
import type { Budget } from './budget';
import { announcerFor } from './commands';
import type { Layout } from './layout';

const CONNECTION_WAIT_MS = 5000;

/** A way to a group's records: on a replica's own connection, or on that of the command line. */
export interface GroupAccess {
  readonly client: ZkClient;
  /** The client for reading the whole group. On a replica, its requests give way to the jobs. */
  readonly bulkClient: ZkClient;
  readonly budget: Budget;
  readonly layout: Layout;
  readonly clock: Clock;
  /** How long a call waits for a connection. The default is `CONNECTION_WAIT_MS`. */
  readonly patienceMs?: number;
}

/** A client whose requests go in batches, and whose transactions tell the group of their edits. */
export function recordsClient(
  session: Session,
  send: Send,
  { clock, layout, leaseMs }: { clock: Clock; layout: Layout; leaseMs: number },
): { client: ZkClient; batcher: Batcher } {
  const client = clientOn(session, (request) => batcher.send(request));
  const batcher = new Batcher(
    send,
    clock,
    new Window(clock, leaseMs),
    announcerFor(client, layout),
  );
  return { client, batcher };
}

/** Runs `work`, which must be safe to repeat, waiting a few seconds for a connection. */
export async function retryBriefly<T>(
  { client, clock, patienceMs = CONNECTION_WAIT_MS }: GroupAccess,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const cancel = clock.after(patienceMs, () => controller.abort());
  const release = clock.hold();
  try {
    return await client.persist(() => work(controller.signal), controller.signal);
  } finally {
    cancel();
    release();
  }
}

import type { Clock } from '../support/clock';
import type { ZkClient } from '../zookeeper/client';
import type { EditAnnouncer } from './commands';
import type { Layout } from './layout';

const CONNECTION_WAIT_MS = 5000;

/** A way to a group: through a replica's keeper, or on a session of one's own. */
export interface GroupAccess {
  readonly client: ZkClient;
  /** For reading everything. On a replica it gives way to the jobs. */
  readonly bulkClient: ZkClient;
  readonly edits: EditAnnouncer;
  readonly layout: Layout;
  readonly clock: Clock;
}

/** Runs `work`, which must be safe to repeat, waiting a few seconds for a connection. */
export async function patiently<T>(
  { client, clock }: GroupAccess,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const cancel = clock.after(CONNECTION_WAIT_MS, () => controller.abort());
  const release = clock.hold();
  try {
    return await client.persist(() => work(controller.signal), controller.signal);
  } finally {
    cancel();
    release();
  }
}

import type { ZkClient } from '../zookeeper/client';
import { ANY_VERSION, ignoring } from '../zookeeper/protocol';
import type { Layout } from './layout';

/** Makes a write that nobody watches, and gives the server's clock. It doubles as a heartbeat. */
export async function serverTimeMs(client: ZkClient, layout: Layout): Promise<number> {
  for (;;) {
    const stat = await client.set(layout.members, '', ANY_VERSION).catch(ignoring('no-node'));
    if (stat) return stat.mtimeMs;
    await client.ensure(layout.members);
  }
}

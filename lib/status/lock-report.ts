import type { GroupReader } from '../group/group';
import type { Layout } from '../group/layout';
import { listLine, LockRecord } from '../group/lock-entries';
import type { ZkClient } from '../zookeeper/client';
import { decode } from '../zookeeper/record';

/** An app may lock by the thousand, and each lock costs two reads. */
const MAX_LOCKS = 100;

export interface LockReport {
  readonly name: string;
  /** The id of the member that is first in line. */
  readonly holder: string;
  /** When that caller asked for it, on the server's clock. */
  readonly askedAt: Date;
  readonly waiting: number;
}

/** Some of the locks that are held, by name. `client` sets no watches, since locks come and go. */
export async function readLocks(
  reader: GroupReader,
  client: ZkClient,
  layout: Layout,
): Promise<LockReport[]> {
  const read = async (child: string): Promise<LockReport[]> => {
    const path = `${layout.locks}/${child}`;
    const line = await listLine(client, path);
    const [first] = line;
    const znode = first === undefined ? undefined : await client.get(`${path}/${first}`);
    const { record } = decode(LockRecord, znode?.data);
    if (!znode || !record) return [];
    const askedAt = new Date(znode.stat.mtimeMs);
    return [{ name: record.name, holder: record.replica, askedAt, waiting: line.length - 1 }];
  };
  const children = (await reader.children(layout.locks)) ?? [];
  return (await Promise.all(children.toSorted().slice(0, MAX_LOCKS).map(read))).flat();
}

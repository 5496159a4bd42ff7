import { posix } from 'node:path';
import { ZkClient } from '../zookeeper/client';
import { hasCode, type Request } from '../zookeeper/protocol';
import { watchChildren, Watched, watchNode } from '../zookeeper/watched';
import type { GroupAccess } from './group-status';

export const NOT_CONNECTED = 'not connected to ZooKeeper';

/**
 * A client that only reads, and asks the server for a node again only after it has changed. Code
 * that reads a group once can so follow it, at the price of what changes.
 */
export class WatchedReads {
  readonly client = new ZkClient((request) =>
    this.send(request).catch((error: unknown) => {
      // A caller that saw the code would wait for a connection. An observer says so at once.
      throw hasCode(error, 'disconnected') ? new Error(NOT_CONNECTED) : error;
    }),
  );
  private readonly reads = new Map<string, Watched<unknown>>();

  constructor(
    private readonly source: GroupAccess,
    private readonly onChange: (path: string) => void,
  ) {}

  private async send({ op, path }: Request): Promise<unknown> {
    const { client, layout } = this.source;
    // Always passed on: its answer shows that the link is alive, and comes after any due event.
    if (op === 'sync') return client.sync(path);
    if (op !== 'get' && op !== 'children') throw new Error(`An observer cannot ${op} ${path}.`);

    // A member or a job that is gone stays gone, and a watch for its return would never be freed.
    const mayReturn = posix.dirname(path) === layout.root;
    const load = (): Promise<unknown> => {
      if (op === 'children') return watchChildren(client, path);
      return mayReturn ? watchNode(client, path) : client.get(path, true);
    };
    const key = `${op} ${path}`;
    const read =
      this.reads.get(key) ??
      new Watched(client, path, load, () => {
        this.drop(key);
        this.onChange(path);
      });
    this.reads.set(key, read);
    const result = await read.read();
    if (result === undefined && !mayReturn) this.drop(key);
    return result;
  }

  private drop(key: string): void {
    this.reads.get(key)?.dispose();
    this.reads.delete(key);
  }
}

import { EventEmitter } from 'node:events';
import type { ZkClient } from './client';
import type { Znode } from './protocol';
import { watchChildren, Watched, watchNode } from './watched';

/** Znodes that are read with a watch, and asked for again only after they have changed. */
export class WatchCache extends EventEmitter<{ change: [path: string] }> {
  private readonly reads = new Map<string, Watched<unknown>>();

  constructor(readonly client: ZkClient) {
    super();
    this.setMaxListeners(0);
  }

  /**
   * A missing node is not watched: most such nodes stay gone, so the watch would never be freed.
   */
  async get(path: string): Promise<Znode | undefined> {
    const znode = await this.read(`get ${path}`, path, () => this.client.get(path, true));
    if (!znode) this.drop(`get ${path}`);
    return znode;
  }

  /** Like `get`, but if the node is missing, watches for its creation. */
  expect(path: string): Promise<Znode | undefined> {
    return this.read(`expect ${path}`, path, () => watchNode(this.client, path));
  }

  /** If the node is missing, gives an empty list and watches for the node's creation. */
  children(path: string): Promise<string[]> {
    return this.read(`children ${path}`, path, () => watchChildren(this.client, path));
  }

  private read<T>(key: string, path: string, load: () => Promise<T>): Promise<T> {
    const read =
      this.reads.get(key) ??
      new Watched(this.client, path, load, () => {
        this.drop(key);
        this.emit('change', path);
      });
    this.reads.set(key, read);
    return read.read() as Promise<T>;
  }

  private drop(key: string): void {
    this.reads.get(key)?.dispose();
    this.reads.delete(key);
  }
}

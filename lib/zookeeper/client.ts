import type { Cancel } from '../support/clock';
import { type CreateMode, hasCode, ignoring, type Send, type Stat, type Znode } from './protocol';

/**
 * The one way to ZooKeeper, whether in this process, through the keeper or in memory. Calls fail
 * at once while disconnected. Whoever owns the transport reports to `setConnected` and `notify`.
 */
export class ZkClient {
  private readonly watchers = new Map<string, Set<() => void>>();
  private readonly waiters = new Set<() => void>();
  private isConnected = false;

  constructor(private readonly send: Send) {}

  get connected(): boolean {
    return this.isConnected;
  }

  /** A missing node sets no watch. */
  get(path: string, watch = false): Promise<Znode | undefined> {
    return (this.send({ op: 'get', path, watch }) as Promise<Znode>).catch(ignoring('no-node'));
  }

  /** A watch on a missing node fires when it is created. */
  stat(path: string, watch = false): Promise<Stat | undefined> {
    return (this.send({ op: 'stat', path, watch }) as Promise<Stat>).catch(ignoring('no-node'));
  }

  children(path: string, watch = false): Promise<string[] | undefined> {
    const reply = this.send({ op: 'children', path, watch }) as Promise<string[]>;
    return reply.catch(ignoring('no-node'));
  }

  set(path: string, data: string, version: number): Promise<Stat> {
    return this.send({ op: 'set', path, data, version }) as Promise<Stat>;
  }

  async delete(path: string, version: number): Promise<void> {
    await this.send({ op: 'delete', path, version });
  }

  /** Makes later reads at least as new as any write confirmed so far. */
  async sync(path: string): Promise<void> {
    await this.send({ op: 'sync', path });
  }

  /** Creates an empty node, and its parents, unless it exists. */
  async ensure(path: string, mode: CreateMode = 'persistent'): Promise<void> {
    try {
      await this.send({ op: 'create', path, mode });
    } catch (error) {
      if (hasCode(error, 'exists')) return;
      if (!hasCode(error, 'no-node')) throw error;
      await this.ensure(path.slice(0, path.lastIndexOf('/')));
      await this.ensure(path, mode);
    }
  }

  /** Calls back when a watch on the path fires, and on each new connection, which has none. */
  onChange(path: string, listener: () => void): Cancel {
    const listeners = this.watchers.get(path) ?? new Set();
    this.watchers.set(path, listeners.add(listener));
    return () => {
      if (listeners.delete(listener) && listeners.size === 0) this.watchers.delete(path);
    };
  }

  /** Repeats `work`, which must be safe to repeat, across lost connections until the abort. */
  async persist<T>(work: () => Promise<T>, signal: AbortSignal): Promise<T> {
    for (;;) {
      try {
        return await work();
      } catch (error) {
        if (!hasCode(error, 'disconnected')) throw error;
        await this.untilConnected(signal);
        if (signal.aborted) throw error;
      }
    }
  }

  notify(path: string): void {
    for (const listener of this.watchers.get(path) ?? []) listener();
  }

  setConnected(connected: boolean): void {
    this.isConnected = connected;
    if (!connected) return;
    for (const path of this.watchers.keys()) this.notify(path);
    for (const waiter of this.waiters) waiter();
  }

  private async untilConnected(signal: AbortSignal): Promise<void> {
    if (this.isConnected || signal.aborted) return;
    await new Promise<void>((resolve) => {
      const done = (): void => {
        this.waiters.delete(done);
        signal.removeEventListener('abort', done);
        resolve();
      };
      this.waiters.add(done);
      signal.addEventListener('abort', done);
    });
  }
}

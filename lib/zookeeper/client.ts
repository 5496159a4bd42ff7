import { EventEmitter } from 'node:events';
import type { Cancel } from '../support/clock';
import { until } from '../support/wait';
import {
  ANY_VERSION,
  type Created,
  type CreateMode,
  hasCode,
  ignoring,
  type Send,
  type Stat,
  type Transaction,
  type Write,
  type Znode,
} from './protocol';

/**
 * `isDeleted` is always false on a client that goes through the keeper, since the keeper forwards
 * only the path of a change.
 */
type Watcher = (isDeleted: boolean) => void;

class SharedConnection extends EventEmitter<{ change: [] }> {
  readonly watchers = new Map<string, Set<Watcher>>();
  /** Callers with the same signal share one wait, as thousands of listeners are slow to remove. */
  readonly waits = new Map<AbortSignal, Promise<unknown>>();
  isConnected = false;
  connectionCount = 0;
}

/**
 * The one way to ZooKeeper, whether in this process, through the keeper or in memory. Calls fail
 * at once while disconnected. Whoever owns the transport reports to `setConnected` and `notify`.
 */
export class ZkClient {
  constructor(
    readonly send: Send,
    private readonly connection = new SharedConnection().setMaxListeners(0),
  ) {}

  get connected(): boolean {
    return this.connection.isConnected;
  }

  /** How many connections this client has had, the present connection included. */
  get connectionCount(): number {
    return this.connection.connectionCount;
  }

  /** A client on the same connection, each of whose requests first waits for `turn`. */
  paced(turn: () => Promise<void>): ZkClient {
    return new ZkClient((request) => turn().then(() => this.send(request)), this.connection);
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

  /** Deletes the node whatever its version, unless it is gone already. */
  remove(path: string): Promise<unknown> {
    return this.delete(path, ANY_VERSION).catch(ignoring('no-node'));
  }

  /** Gives the result of each write. Only for a client in front of a `Batcher`. */
  commit(transaction: Transaction): Promise<unknown[]> {
    const path = transaction.writes[0]?.path ?? '/';
    return this.send({ op: 'multi', path, ...transaction }) as Promise<unknown[]>;
  }

  /** Makes later reads at least as new as any write confirmed so far. */
  async sync(path: string): Promise<void> {
    await this.send({ op: 'sync', path });
  }

  /** Gives the path, which for a sequential node ends in its number. */
  create(path: string, data: string, mode: CreateMode = 'persistent'): Promise<string> {
    return this.send({ op: 'create', path, mode, data }) as Promise<string>;
  }

  /**
   * Creates the node in a request that is never batched, so that the node gets a zxid of its own.
   * The native client does not support this call.
   */
  createWithStat(write: Write & { op: 'create' }): Promise<Created> {
    return this.send({ ...write, withStat: true }) as Promise<Created>;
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

  /**
   * Calls back when a watch on the path fires. It also calls back on each new connection, since
   * watches end with the connection that set them.
   */
  onChange(path: string, listener: Watcher): Cancel {
    const listeners = this.connection.watchers.get(path) ?? new Set();
    this.connection.watchers.set(path, listeners.add(listener));
    return () => {
      if (listeners.delete(listener) && listeners.size === 0) this.connection.watchers.delete(path);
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

  notify(path: string, isDeleted = false): void {
    for (const listener of this.connection.watchers.get(path) ?? []) listener(isDeleted);
  }

  setConnected(connected: boolean): void {
    this.connection.isConnected = connected;
    if (!connected) return;
    this.connection.connectionCount++;
    for (const path of this.connection.watchers.keys()) this.notify(path);
    this.connection.emit('change');
  }

  private untilConnected(signal: AbortSignal): Promise<unknown> {
    const { connection } = this;
    const wait =
      connection.waits.get(signal) ??
      until([connection], () => connection.isConnected, { signal }).finally(() =>
        connection.waits.delete(signal),
      );
    connection.waits.set(signal, wait);
    return wait;
  }
}

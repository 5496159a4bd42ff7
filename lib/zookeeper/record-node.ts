import type { GenericSchema } from 'valibot';
import type { Cancel } from '../support/clock';
import type { ZkClient } from './client';
import { hasCode, ignoring, type Stat, type Znode } from './protocol';
import { type Content, decode, encode } from './record';

export type Reading<T> = Znode & Content<T>;

/**
 * A record that is changed only by versioned writes. The last reading is kept, since acting on a
 * stale one costs no more than a refused write.
 */
export class RecordNode<T extends object> {
  private last: Reading<T> | undefined;
  private stale = true;
  private unwatch: Cancel | undefined;

  constructor(
    private readonly client: ZkClient,
    readonly path: string,
    private readonly schema: GenericSchema<unknown, T>,
  ) {}

  /** Creates the node if it is missing. With `onChange`, the reading is fresh and watched. */
  async read(onChange?: () => void): Promise<Reading<T>> {
    if (onChange && !this.unwatch) {
      this.stale = true;
      this.unwatch = this.client.onChange(this.path, () => {
        this.forget();
        onChange();
      });
    }
    if (this.last && !this.stale) return this.last;
    this.stale = false;
    this.last = undefined;
    for (;;) {
      const znode = await this.client.get(this.path, onChange !== undefined);
      if (znode) return (this.last = { ...znode, ...decode(this.schema, znode.data) });
      await this.client.ensure(this.path);
    }
  }

  /**
   * Replaces `base` with `record`, and gives the new reading. Undefined means that the node holds
   * something else, which `read` gives: the write was refused, or has been replaced already. Even
   * when its reply was lost, it cannot happen later.
   */
  async write(base: Znode, record: T, signal: AbortSignal): Promise<Reading<T> | undefined> {
    const stored = await this.store(base, record, signal);
    if (!stored || stored.stat.czxid === base.stat.czxid) return stored;
    // Versions start again in a recreated node, so this has hit one that it was not meant for.
    this.forget();
    const erase = (): Promise<unknown> => this.setUnlessChanged('', stored);
    await this.client.persist(erase, signal);
    return undefined;
  }

  /** Applies `change` to the current content until it is stored or gives undefined. */
  async update(change: (reading: Reading<T>) => T | undefined, signal: AbortSignal): Promise<void> {
    for (;;) {
      const reading = await this.client.persist(() => this.read(), signal);
      const record = change(reading);
      if (!record || (await this.write(reading, record, signal))) return;
    }
  }

  forget(): void {
    this.stale = true;
    this.unwatch?.();
    this.unwatch = undefined;
  }

  private async store(
    base: Znode,
    record: T,
    signal: AbortSignal,
  ): Promise<Reading<T> | undefined> {
    const { client, path } = this;
    const data = encode(record);
    try {
      const stat = await client.set(path, data, base.stat.version);
      return (this.last = { data, stat, kind: 'record', record });
    } catch (error) {
      this.forget();
      if (!hasCode(error, 'bad-version', 'no-node', 'disconnected')) throw error;
      const current = await client.persist(async () => {
        // The write may still be on its way. Using up its version shuts it out.
        if (error.code === 'disconnected') await this.shutOut(base);
        await client.sync(path);
        return this.read();
      }, signal);
      return current.data === data ? current : undefined;
    }
  }

  private async shutOut(base: Znode): Promise<void> {
    const stat = await this.setUnlessChanged(base.data, base);
    if (stat && stat.czxid !== base.stat.czxid) await this.setUnlessChanged('', { stat });
  }

  private setUnlessChanged(data: string, { stat }: { stat: Stat }): Promise<Stat | undefined> {
    return this.client.set(this.path, data, stat.version).catch(ignoring('bad-version', 'no-node'));
  }
}

import type { Cancel } from '../support/clock';
import type { Log } from '../support/log';
import type { ZkClient } from './client';
import {
  ANY_VERSION,
  hasCode,
  ignoring,
  type Stat,
  type Transaction,
  type Znode,
} from './protocol';
import { complaintAbout, type Content, decode, encode, type Format } from './record';

/**
 * `text` is kept only if the znode holds no valid record, since thousands of readings are held in
 * memory.
 */
export type Reading<T> = Content<T> & { readonly stat: Stat; readonly text?: string };

/** What is to happen together with the write of a record, or not at all. */
export type ExtraWrites = Partial<Transaction>;

/**
 * A class instead of an object literal, to spare the garbage collector. `Waiter`, in link/pacer.ts,
 * explains why.
 */
class ZnodeReading<T> {
  constructor(
    readonly kind: Content<T>['kind'],
    readonly record: T | undefined,
    readonly stat: Stat,
    readonly text?: string,
  ) {}
}

export function readingOf<T>(format: Format<T>, { data, stat }: Znode): Reading<T> {
  const { kind, record } = decode(format, data);
  return new ZnodeReading(kind, record, stat, record ? undefined : data) as Reading<T>;
}

/**
 * A record that is changed only by versioned writes. The last reading is kept, since acting on a
 * stale reading costs no more than a refused write.
 */
export class RecordNode<T extends object> {
  private last: Reading<T> | undefined;
  private stale = true;
  private cancelWatch: Cancel | undefined;
  private complaint: string | undefined;

  constructor(
    protected readonly client: ZkClient,
    readonly path: string,
    readonly format: Format<T>,
  ) {}

  /** Takes a reading that was made elsewhere. */
  assume(reading: Reading<T> | undefined): void {
    this.stale = false;
    this.last = reading;
  }

  /** The last reading, unless it is known to be out of date. */
  get known(): Reading<T> | undefined {
    return this.stale ? undefined : this.last;
  }

  /** Creates the node if it is missing. With `onChange`, the reading is fresh and watched. */
  async read(onChange?: () => void): Promise<Reading<T>> {
    for (;;) {
      const reading = await this.find(onChange);
      if (reading) return reading;
      await this.client.ensure(this.path);
    }
  }

  /** Undefined if the node is missing, which sets no watch. */
  async find(onChange?: () => void): Promise<Reading<T> | undefined> {
    if (onChange && !this.cancelWatch) {
      this.stale = true;
      this.cancelWatch = this.client.onChange(this.path, () => {
        this.forget();
        onChange();
      });
    }
    if (this.known) return this.known;
    this.stale = false;
    this.last = undefined;
    const znode = await this.client.get(this.path, this.cancelWatch !== undefined);
    return znode && (this.last = readingOf(this.format, znode));
  }

  /**
   * Replaces `base` with `record`, and gives the new reading. Undefined means that the write was
   * refused or has already been overwritten, and `read` then gives what the node holds. In that
   * case the write cannot land later, even if its reply was lost.
   */
  write(
    base: Reading<T>,
    record: T,
    signal: AbortSignal,
    extra?: ExtraWrites,
  ): Promise<Reading<T> | undefined> {
    return this.writeText(base, record, this.textOf(record), signal, extra);
  }

  /**
   * Applies `change` to the current reading and writes the result, and starts again if another
   * write came first. Gives true once the result is stored, and false if `change` gives undefined.
   */
  async update(
    change: (reading: Reading<T>) => T | undefined,
    signal: AbortSignal,
    extra?: ExtraWrites,
  ): Promise<boolean> {
    for (;;) {
      const reading = await this.client.persist(() => this.read(), signal);
      const record = change(reading);
      if (!record) return false;
      if (await this.write(reading, record, signal, extra)) return true;
    }
  }

  /** Warns of content that cannot be used. The warning is not repeated while the problem lasts. */
  complainOf(reading: Reading<T> | undefined, log: Log): void {
    const complaint = reading && complaintAbout(this.path, reading);
    if (complaint && complaint !== this.complaint) log.warn(complaint);
    this.complaint = complaint;
  }

  forget(): void {
    this.stale = true;
    this.last = undefined;
    this.unwatch();
  }

  unwatch(): void {
    this.cancelWatch?.();
    this.cancelWatch = undefined;
  }

  protected textOf(record: T): string {
    return 'write' in this.format ? this.format.write(record) : encode(record);
  }

  protected async writeText(
    base: Reading<T>,
    record: T,
    text: string,
    signal: AbortSignal,
    extra?: ExtraWrites,
  ): Promise<Reading<T> | undefined> {
    try {
      const stat = await this.replace(base.stat, text, signal, extra);
      return stat && (this.last = new ZnodeReading('record', record, stat) as Reading<T>);
    } catch (error) {
      this.forget();
      const freedBytes = base.stat.dataBytes - Buffer.byteLength(text);
      if (hasCode(error, 'quota') && freedBytes > 0) {
        // Over its quota of bytes, a server refuses every change of length, even to a shorter text.
        // So the text is padded to the length that the node has.
        return this.writeText(base, record, text + ' '.repeat(freedBytes), signal, extra);
      }
      if (!hasCode(error, 'bad-version', 'no-node', 'disconnected')) throw error;
      return this.findWritten(base, text, error.code === 'disconnected', signal);
    }
  }

  /** Call after a write has failed. Gives the reading if the node holds `text` all the same. */
  private async findWritten(
    base: Reading<T>,
    text: string,
    mayBeOnItsWay: boolean,
    signal: AbortSignal,
  ): Promise<Reading<T> | undefined> {
    const { client, path } = this;
    const current = await client.persist(async () => {
      if (mayBeOnItsWay) {
        // Writing the old text back uses up the version, so the lost write cannot land later.
        const old = base.record ? this.textOf(base.record) : (base.text ?? '');
        await this.replace(base.stat, old, signal).catch(ignoring('bad-version', 'no-node'));
      }
      await client.sync(path);
      return this.find();
    }, signal);
    if (!current?.record || this.textOf(current.record) !== text.trimEnd()) return undefined;
    return current.stat.czxid === base.stat.czxid ? current : this.erase(current.stat, signal);
  }

  /** Undefined if the write has hit the wrong node or version, and has been erased again. */
  private async replace(
    base: Stat,
    data: string,
    signal: AbortSignal,
    extra?: ExtraWrites,
  ): Promise<Stat | undefined> {
    const { client, path } = this;
    const { version } = base;
    const { guard, edited, writes = [] } = extra ?? {};
    const result = await (extra
      ? client.commit({ writes: [{ op: 'set', path, data, version }, ...writes], guard, edited })
      : client.set(path, data, version));
    const stat = Array.isArray(result) ? (result[0] as Stat) : result;
    return follows(stat, base) ? stat : this.erase(stat, signal);
  }

  private async erase({ version }: Stat, signal: AbortSignal): Promise<undefined> {
    this.forget();
    const erase = (): Promise<unknown> => this.client.set(this.path, '', version);
    await this.client.persist(erase, signal).catch(ignoring('bad-version', 'no-node'));
    return undefined;
  }
}

/**
 * Whether a write has replaced the very version `base`. A write can hit something else, since
 * versions start again in a recreated node, and one version in 2^32 equals `ANY_VERSION`. Such a
 * write has to be erased.
 */
function follows(stat: Stat, base: Stat): boolean {
  return stat.czxid === base.czxid && (base.version !== ANY_VERSION || stat.version === 0);
}

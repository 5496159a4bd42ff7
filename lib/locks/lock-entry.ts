/**
 * A caller's place in the line for one lock: an ephemeral znode, numbered by the server.
 *
 * Invariant: the caller holds the lock only after a listing has shown its entry with none ahead of
 * it. Entries are only ever added behind, so that stays true for as long as its session lives.
 */
import { EventEmitter } from 'node:events';
import * as v from 'valibot';
import { until } from '../support/wait';
import type { ZkClient } from '../zookeeper/client';
import { ignoring } from '../zookeeper/protocol';
import { decode, encode } from '../zookeeper/record';

export const LockRecord = v.looseObject({ name: v.string(), replica: v.string() });
export type LockRecord = v.InferOutput<typeof LockRecord>;

/** At this the server's counter stops or wraps, and no longer gives the order. */
const LAST_SEQUENCE = 2 ** 31 - 1;

/** An entry is named `<session>-<id>_<sequence>`. */
export function sequenceOf(entry: string): number {
  return Number(entry.slice(entry.indexOf('_') + 1)) >>> 0;
}

export class LockEntry {
  /** Those ahead, first to last, as of the last listing. */
  ahead: string[] = [];
  /** Whether the last listing showed another entry. */
  hasCompany = false;
  private token: number | undefined;

  private constructor(
    private readonly client: ZkClient,
    private readonly parent: string,
    readonly name: string,
  ) {}

  static async create(
    client: ZkClient,
    parent: string,
    prefix: string,
    record: LockRecord,
  ): Promise<LockEntry> {
    for (;;) {
      const path = await client
        .create(`${parent}/${prefix}_`, encode(record), 'ephemeral-sequential')
        .catch(ignoring('no-node'));
      if (path) return new LockEntry(client, parent, path.slice(parent.length + 1));
      // Whoever leaves last deletes it.
      await client.ensure(parent);
    }
  }

  /** Looks at the line. Gives the entry's fencing token, or undefined if the entry is gone. */
  async look(): Promise<number | undefined> {
    const { client, parent, name } = this;
    const [line = [], token] = await Promise.all([
      client.children(parent),
      this.token ?? this.createdAt(name),
    ]);
    if (token === undefined || !line.includes(name)) return undefined;
    const others = line.filter(
      (entry) => entry !== name && Number.isInteger(Number(entry.split('_')[1])),
    );
    this.hasCompany = others.length > 0;
    const isNumbered = sequenceOf(name) < LAST_SEQUENCE;
    const places = isNumbered
      ? others.map(sequenceOf)
      : await Promise.all(others.map((entry) => this.createdAt(entry)));
    this.ahead = others
      .map((entry, index) => ({ entry, place: places[index] ?? Infinity }))
      .filter(({ place }) => place < (isNumbered ? sequenceOf(name) : token))
      .toSorted((a, b) => a.place - b.place)
      .map(({ entry }) => entry);
    return (this.token = token);
  }

  /** Watches only the entry right ahead, so that a release wakes one caller. */
  async awaitChange(signal: AbortSignal): Promise<void> {
    const path = `${this.parent}/${this.ahead.at(-1)}`;
    const changes = new EventEmitter();
    let hasChanged = false;
    const unwatch = this.client.onChange(path, () => {
      hasChanged = true;
      changes.emit('change');
    });
    try {
      if (await this.client.get(path, true)) await until([changes], () => hasChanged, { signal });
    } finally {
      unwatch();
    }
  }

  async holder(): Promise<string | undefined> {
    const znode = await this.client.get(`${this.parent}/${this.ahead[0]}`);
    return decode(LockRecord, znode?.data).record?.replica;
  }

  private async createdAt(entry: string): Promise<number | undefined> {
    return (await this.client.stat(`${this.parent}/${entry}`))?.czxid;
  }
}

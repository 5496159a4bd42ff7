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

/** A path's length field, its last slash, and the longest session, id and sequence. */
const MAX_ENTRY_OVERHEAD = 4 + 1 + 16 + 1 + 16 + 1 + 11;

/** What an entry in this lock adds to the close of its session, at most. */
export function entryBytes(parent: string): number {
  return Buffer.byteLength(parent) + MAX_ENTRY_OVERHEAD;
}

/** An entry is named `<session>-<id>_<sequence>`. */
function sequenceOf(entry: string): number {
  return Number(entry.slice(entry.indexOf('_') + 1)) >>> 0;
}

/** The entries among a lock's children, first to last. */
export async function lineOf(
  client: Pick<ZkClient, 'stat'>,
  parent: string,
  children: string[],
): Promise<string[]> {
  const entries = children.filter((child) => Number.isInteger(Number(child.split('_')[1])));
  const createdAt = async (entry: string): Promise<number | undefined> =>
    (await client.stat(`${parent}/${entry}`))?.czxid;
  const sequences = entries.map(sequenceOf);
  const isNumbered = sequences.every((sequence) => sequence < LAST_SEQUENCE);
  const places = isNumbered ? sequences : await Promise.all(entries.map(createdAt));
  return entries
    .flatMap((entry, index) => (places[index] === undefined ? [] : { entry, place: places[index] }))
    .toSorted((a, b) => a.place - b.place)
    .map(({ entry }) => entry);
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
    const [children = [], token] = await Promise.all([
      client.children(parent),
      this.token ?? client.stat(`${parent}/${name}`).then((stat) => stat?.czxid),
    ]);
    const line = await lineOf(client, parent, children);
    if (token === undefined || !line.includes(name)) return undefined;
    this.hasCompany = line.length > 1;
    this.ahead = line.slice(0, line.indexOf(name));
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
}

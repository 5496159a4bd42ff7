import type { ZkClient } from './client';
import type { Stat, Znode } from './protocol';
import { decode, decodeOnce, type Format } from './record';

const READ_AT_ONCE = 100;
const READERS = 8;

export interface RecordZnode<T> {
  readonly path: string;
  readonly stat: Stat;
  readonly record: T;
}

/** Undefined if the znode is missing, or does not hold a record of this format. */
export async function readRecord<T>(
  client: Pick<ZkClient, 'get'>,
  path: string,
  format: Format<T>,
): Promise<T | undefined> {
  return decode(format, (await client.get(path))?.data).record;
}

/** Every record under `parent`. `reader` is a client, or a cache in front of one. */
export async function readRecords<T>(
  reader: Pick<ZkClient, 'get' | 'children'>,
  parent: string,
  schema: Format<T>,
  onUnreadable?: (path: string) => void,
): Promise<RecordZnode<T>[]> {
  const found: RecordZnode<T>[] = [];
  await readInSlices(reader, parent, (await reader.children(parent)) ?? [], (names, znodes) => {
    for (const [index, znode] of znodes.entries()) {
      const record = decodeOnce(schema, znode);
      const path = `${parent}/${names[index]}`;
      if (znode && record) found.push({ path, stat: znode.stat, record });
      else if (znode?.data) onUnreadable?.(path);
    }
  });
  return found;
}

/** Reads any number of znodes in bounded memory, and hands them on in slices, in order. */
export async function readInSlices(
  client: Pick<ZkClient, 'get'>,
  parent: string,
  names: readonly string[],
  take: (names: string[], znodes: (Znode | undefined)[]) => Promise<void> | void,
): Promise<void> {
  const reading: { slice: string[]; znodes: Promise<(Znode | undefined)[]> }[] = [];
  for (let from = 0; from < names.length || reading.length > 0;) {
    for (; from < names.length && reading.length < READERS; from += READ_AT_ONCE) {
      const slice = names.slice(from, from + READ_AT_ONCE);
      const znodes = Promise.all(slice.map((name) => client.get(`${parent}/${name}`)));
      // The first failure ends the loop. Later slices must not become unhandled rejections.
      znodes.catch(() => {});
      reading.push({ slice, znodes });
    }
    const { slice, znodes } = reading.shift()!;
    await take(slice, await znodes);
  }
}

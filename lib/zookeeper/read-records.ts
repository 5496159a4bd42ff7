import type { GenericSchema } from 'valibot';
import type { ZkClient } from './client';
import type { Stat } from './protocol';
import { decodeOnce } from './record';

export interface RecordZnode<T> {
  readonly path: string;
  readonly stat: Stat;
  readonly record: T;
}

/** Every record under `parent`. `reader` is a client, or a cache in front of one. */
export async function readRecords<T>(
  reader: Pick<ZkClient, 'get' | 'children'>,
  parent: string,
  schema: GenericSchema<unknown, T>,
): Promise<RecordZnode<T>[]> {
  const paths = ((await reader.children(parent)) ?? []).map((child) => `${parent}/${child}`);
  const znodes = await Promise.all(paths.map((path) => reader.get(path)));
  return znodes.flatMap((znode, index) => {
    const record = decodeOnce(schema, znode);
    return znode && record ? [{ path: paths[index]!, stat: znode.stat, record }] : [];
  });
}

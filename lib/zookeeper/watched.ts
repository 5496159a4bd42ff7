import type { Cancel } from '../support/clock';
import type { ZkClient } from './client';
import type { Znode } from './protocol';

/** A value read with a watch: it costs a request only after it has changed. */
export class Watched<T> {
  private value: Promise<T> | undefined;
  readonly dispose: Cancel;

  /** `load` must set a watch on `path`. */
  constructor(
    client: ZkClient,
    path: string,
    private readonly load: () => Promise<T>,
    onChange: () => void,
  ) {
    this.dispose = client.onChange(path, () => {
      this.forget();
      onChange();
    });
  }

  read(): Promise<T> {
    this.value ??= this.load().catch((error: unknown) => {
      this.forget();
      throw error;
    });
    return this.value;
  }

  forget(): void {
    this.value = undefined;
  }
}

/** Reads a node and watches it, or watches for its creation. */
export async function watchNode(client: ZkClient, path: string): Promise<Znode | undefined> {
  for (;;) {
    const znode = await client.get(path, true);
    if (znode || !(await client.stat(path, true))) return znode;
  }
}

/** Lists a node's children and watches them, or watches for its creation. */
export async function watchChildren(client: ZkClient, path: string): Promise<string[]> {
  for (;;) {
    const children = await client.children(path, true);
    if (children || !(await client.stat(path, true))) return children ?? [];
  }
}

/** Remembers what it has computed, and forgets it all when it has too much. */
export class Memo<K, V extends NonNullable<unknown>> {
  private readonly values = new Map<K, V>();

  constructor(private readonly limit: number) {}

  get(key: K, compute: (key: K) => V): V {
    let value = this.values.get(key);
    if (value !== undefined) return value;
    if (this.values.size >= this.limit) this.values.clear();
    this.values.set(key, (value = compute(key)));
    return value;
  }
}

/** A cache of computed values. When it is full, with `limit` values, it is emptied. */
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

/** 0, 1, 2 and so on, `count` numbers in all. */
export function range(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index);
}

/** Works on `size` items at once, and begins the next batch when those are done. */
export async function inBatches<T>(
  items: readonly T[],
  size: number,
  work: (item: T) => Promise<unknown>,
): Promise<void> {
  for (let from = 0; from < items.length; from += size) {
    await Promise.all(items.slice(from, from + size).map(work));
  }
}

/** A set of times, as a few sorted ranges that include both ends. To stay short it may cover more. */
export type Span = [fromMs: number, toMs: number];

export function covers(spans: readonly Span[], fromMs: number, toMs = fromMs): boolean {
  return spans.some(([from, to]) => from <= fromMs && toMs <= to);
}

/** Past `maxCount`, it closes the gaps that are short for their age, so a recent outage stays one. */
export function joinSpans(spans: readonly Span[], maxCount: number): Span[] {
  const joined: Span[] = [];
  for (const [from, to] of spans.toSorted((a, b) => a[0] - b[0])) {
    const last = joined.at(-1);
    if (last && from <= last[1]) last[1] = Math.max(last[1], to);
    else joined.push([from, to]);
  }
  while (joined.length > maxCount) {
    const newestMs = joined.at(-1)![1];
    const shares = joined.slice(1).map(([from], index) => {
      const openedMs = joined[index]![1];
      return (from - openedMs) / (newestMs - openedMs);
    });
    const index = shares.indexOf(Math.min(...shares));
    joined.splice(index, 2, [joined[index]![0], joined[index + 1]![1]]);
  }
  return joined;
}

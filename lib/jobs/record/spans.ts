/** A set of times, as a few sorted ranges that include both ends. To stay short it may cover more. */
export type Span = [fromMs: number, toMs: number];

export function covers(spans: readonly Span[], fromMs: number, toMs = fromMs): boolean {
  return spans.some(([from, to]) => from <= fromMs && toMs <= to);
}

/** Past `maxCount`, the oldest are joined. */
export function joinSpans(spans: readonly Span[], maxCount: number): Span[] {
  const joined: Span[] = [];
  for (const [from, to] of spans.toSorted((a, b) => a[0] - b[0])) {
    const last = joined.at(-1);
    if (last && from <= last[1]) last[1] = Math.max(last[1], to);
    else joined.push([from, to]);
  }
  const surplus = joined.length - maxCount;
  if (surplus > 0) joined.splice(0, surplus + 1, [joined[0]![0], joined[surplus]![1]]);
  return joined;
}

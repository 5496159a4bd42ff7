/** A set of times, as a few sorted ranges that include both ends. To stay short it may cover more. */
export type Span = [fromMs: number, toMs: number];

export function covers(spans: readonly Span[], time: number): boolean {
  return spans.some(([from, to]) => from <= time && time <= to);
}

/** Past `maxCount`, it closes the gaps that are short for their age. */
export function joinSpans(spans: readonly Span[], maxCount: number): Span[] {
  const joined: Span[] = [];
  for (const [from, to] of spans.toSorted((a, b) => a[0] - b[0])) {
    const last = joined.at(-1);
    if (last && from <= last[1]) last[1] = Math.max(last[1], to);
    else joined.push([from, to]);
  }
  while (joined.length > maxCount) {
    const newestMs = joined.at(-1)![1];
    const gaps = joined.slice(1).map(([from], index) => {
      const openedMs = joined[index]![1];
      return (from - openedMs) / (newestMs - openedMs);
    });
    const index = gaps.indexOf(Math.min(...gaps));
    joined.splice(index, 2, [joined[index]![0], joined[index + 1]![1]]);
  }
  return joined;
}

/** The same times, but for one. */
export function withoutTime(spans: readonly Span[], time: number, maxCount: number): Span[] {
  const before = spans.map(([from, to]): Span => [from, Math.min(to, time - 1)]);
  const after = spans.map(([from, to]): Span => [Math.max(from, time + 1), to]);
  return [before, after].flatMap((side) =>
    joinSpans(
      side.filter(([from, to]) => from <= to),
      maxCount / 2,
    ),
  );
}

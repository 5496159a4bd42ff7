/**
 * A range of times that includes both ends. A sorted list of spans stands for a set of times. To
 * stay short, the list may also cover times that are not in the set.
 */
export type Span = [fromMs: number, toMs: number];

export function covers(spans: readonly Span[], time: number): boolean {
  return spans.some(([from, to]) => from <= time && time <= to);
}

/**
 * Sorts the spans and merges those that overlap. While more than `maxCount` spans are left, it
 * closes the gap that is shortest in proportion to its age.
 */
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

/** Spans that cover all that `spans` covers, except for `time`. */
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

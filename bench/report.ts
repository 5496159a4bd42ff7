export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
}

export function figure(value: number): string {
  return value.toLocaleString('en-US', { maximumFractionDigits: Math.abs(value) < 100 ? 1 : 0 });
}

export function medianAndWorst(values: number[]): string {
  return `${figure(median(values))} / ${figure(Math.max(...values))}`;
}

/** Prints a Markdown table, as docs/performance.md has them. */
export function printTable(title: string, header: string[], rows: (string | number)[][]): void {
  const line = (cells: (string | number)[]): string => `| ${cells.join(' | ')} |`;
  const table = [header, header.map(() => '---'), ...rows].map(line);
  console.log(`\n### ${title}\n\n${table.join('\n')}`);
}

export async function timesOf(
  trials: number,
  action: (trial: number) => Promise<unknown>,
): Promise<number[]> {
  const timesMs: number[] = [];
  while (timesMs.length < trials) {
    const startMs = performance.now();
    await action(timesMs.length);
    timesMs.push(performance.now() - startMs);
  }
  return timesMs;
}

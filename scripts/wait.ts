import { setTimeout as sleep } from 'node:timers/promises';

type Truthy<T> = Exclude<T, false | undefined | null | 0 | ''>;

/** Polls until the condition gives something, and gives that. */
export async function until<T>(
  condition: () => T | Promise<T>,
  { timeoutMs = 40_000, what = String(condition) } = {},
): Promise<Truthy<T>> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const result = await condition();
    if (result) return result as Truthy<T>;
    if (performance.now() > deadline) throw new Error(`Gave up after ${timeoutMs} ms on: ${what}`);
    await sleep(10);
  }
}

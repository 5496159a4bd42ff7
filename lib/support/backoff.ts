export interface Backoff {
  readonly firstMs: number;
  readonly maxMs: number;
}

export const MAX_BACKOFF_MS = 60_000;
export const DEFAULT_BACKOFF: Backoff = { firstMs: 1000, maxMs: MAX_BACKOFF_MS };

/** The wait after this many failures in a row. It doubles with each failure, up to `maxMs`. */
export function backoffMs(failures: number, { firstMs, maxMs } = DEFAULT_BACKOFF): number {
  return Math.min(firstMs * 2 ** (failures - 1), maxMs);
}

export const MAX_BACKOFF_MS = 60_000;

/** The wait after so many failures in a row: 1 s, doubling. */
export function backoffMs(failures: number): number {
  return Math.min(1000 * 2 ** (failures - 1), MAX_BACKOFF_MS);
}

import type { Cancel, Clock } from './clock';

/** Anything that emits `change`. */
export interface Changing {
  on(event: 'change', listener: () => void): unknown;
  off(event: 'change', listener: () => void): unknown;
}

export type Limits = { readonly signal?: AbortSignal } & (
  { readonly clock: Clock; readonly timeoutMs?: number } | { readonly clock?: undefined }
);

/**
 * True once the condition holds, checked now and at each change. False on a timeout or an abort.
 */
export function until(
  sources: Changing[],
  condition: () => unknown,
  limits: Limits = {},
): Promise<boolean> {
  const { signal } = limits;
  return new Promise((resolve) => {
    let cancel: Cancel | undefined;
    const finish = (isMet: boolean): void => {
      cancel?.();
      signal?.removeEventListener('abort', check);
      for (const source of sources) source.off('change', check);
      resolve(isMet);
    };
    const check = (): void => {
      if (signal?.aborted) finish(false);
      else if (condition()) finish(true);
    };
    if (limits.clock && limits.timeoutMs !== undefined) {
      cancel = limits.clock.after(limits.timeoutMs, () => finish(Boolean(condition())));
    }
    signal?.addEventListener('abort', check);
    for (const source of sources) source.on('change', check);
    check();
  });
}

/**
 * Calls `work` with a signal that is aborted when any of `signals` is. `AbortSignal.any` would leak
 * memory with each call, on a signal that lives as long as the app.
 */
export async function withAnySignal<T>(
  signals: (AbortSignal | undefined)[],
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const abort = (): void => controller.abort(signals.find((signal) => signal?.aborted)!.reason);
  for (const signal of signals) signal?.throwIfAborted();
  for (const signal of signals) signal?.addEventListener('abort', abort);
  try {
    return await work(controller.signal);
  } finally {
    for (const signal of signals) signal?.removeEventListener('abort', abort);
  }
}

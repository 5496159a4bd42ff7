import type { Claim } from '../../claims/claim';
import { inCleanContext } from '../../support/async-context';
import { errorText, isAbort, originOf } from '../../support/errors';
import { resultOf } from '../../support/results';
import type { JobContext } from '../context';
import type { Job } from '../job';
import type { JobRun } from '../job.types';
import { CANCELLED } from '../record/edits';
import { retryWishOf } from '../retry.errors';

export interface HandlerResult {
  readonly outcome: 'succeeded' | 'failed' | 'interrupted' | 'cancelled' | 'postponed';
  readonly startedAt: number;
  readonly durationMs: number;
  readonly error?: string;
  readonly origin?: string;
  readonly thrown?: unknown;
  /** For one that is postponed. */
  readonly delayMs?: number;
}

/** Calls the handler before its first `await`, and never rejects. */
export async function callHandler(
  { clock, agenda, timeOf, interceptors }: JobContext,
  { name, timeoutMs, placement, handler }: Job,
  claim: Claim,
  run: JobRun,
  onStuck: (reason: string) => void,
): Promise<HandlerResult> {
  const startedAt = timeOf(name);
  const startedMonoMs = clock.monoMs();
  const timeOut = (): void => claim.abort(`timed out after ${timeoutMs} ms`, 'TimeoutError');
  const cancelTimeout = timeoutMs === undefined ? undefined : agenda.after(timeoutMs, timeOut);

  const isForMaster = placement === 'master' && run.shard === undefined;
  const runClaim = { isForMaster, isHeld: (): boolean => claim.isHeld };
  const callFrom = (index: number): Promise<unknown> =>
    interceptors[index]?.(run, () => callFrom(index - 1), runClaim) ?? resultOf(handler, run);
  let failure: { error: string; thrown: unknown } | undefined;
  try {
    await claim.perform({ kind: 'job', label: name, subject: run, onStuck }, () =>
      inCleanContext(() => callFrom(interceptors.length - 1)),
    );
  } catch (thrown) {
    failure = { error: errorText(thrown), thrown };
  }
  cancelTimeout?.();

  const durationMs = Math.floor(clock.monoMs() - startedMonoMs);
  const { reason } = claim;
  const wish = failure && retryWishOf(failure.thrown);
  if (failure && typeof wish === 'object') {
    const { error } = failure;
    // A shutdown or an outage during the run makes the wish no less true.
    const isOverruled = reason?.message === CANCELLED || reason?.name === 'TimeoutError';
    if (!isOverruled) {
      return { outcome: 'postponed', startedAt, durationMs, error, delayMs: wish.delayMs };
    }
    failure = undefined;
  }
  if (!reason) {
    if (!failure) return { outcome: 'succeeded', startedAt, durationMs };
    return {
      outcome: 'failed',
      startedAt,
      durationMs,
      origin: originOf(failure.thrown),
      ...failure,
    };
  }
  // A handler that heeds its signal returns early, which is no success.
  const unfinished = reason.message === CANCELLED ? 'cancelled' : 'interrupted';
  const outcome = reason.name === 'TimeoutError' ? 'failed' : unfinished;
  const origin = outcome === 'failed' ? 'timed out' : undefined;
  if (!failure || failure.thrown === reason || isAbort(failure.thrown)) {
    return { outcome, startedAt, durationMs, origin, error: reason.message };
  }
  const error = `${reason.message}; then: ${failure.error}`;
  return { outcome, startedAt, durationMs, origin, thrown: failure.thrown, error };
}

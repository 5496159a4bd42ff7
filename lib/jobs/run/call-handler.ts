import type { Claim } from '../../claims/claim';
import { SHUTTING_DOWN } from '../../claims/claims';
import { inCleanContext } from '../../support/async-context';
import { errorText, isAbort, originOf } from '../../support/errors';
import { resultOf } from '../../support/results';
import type { JobContext } from '../context';
import type { Declaration } from '../job';
import type { JobRun } from '../job.types';
import { retryWishOf } from '../retry.errors';
import { CANCELLED } from '../state/entry';
import type { Ending } from '../state/runs';

export interface HandlerResult extends Ending {
  readonly startedAt: number;
  readonly durationMs: number;
  readonly thrown?: unknown;
}

/** Calls the handler synchronously, before this function's first `await`. It never rejects. */
export async function callHandler(
  { clock, time, interceptors }: JobContext,
  { name, timeoutMs, placement, handler }: Declaration,
  claim: Claim,
  run: JobRun,
  onStuck: (reason: string) => void,
): Promise<HandlerResult> {
  const startedAt = time.nowMs(name);
  const startedMonoMs = clock.monoMs();
  const timeOut = (): void => claim.abort(`timed out after ${timeoutMs} ms`, 'TimeoutError');
  const cancelTimeout = timeoutMs === undefined ? undefined : clock.after(timeoutMs, timeOut);

  const isForMaster = placement === 'master' && run.shard === undefined;
  const runClaim = {
    isForMaster,
    isHeld: (): boolean => claim.isHeld,
    cutShortBy: (): Error | undefined => cutShortBy(claim),
  };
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
  return { startedAt, durationMs, ...endingOf(claim, failure) };
}

/**
 * Gives the abort that may have cut the handler short. A handler that heeds its signal returns
 * early, which is no success. A handler that never learned of the abort has done all its work, so
 * for that handler only a timeout counts.
 */
function cutShortBy({ reason: abort, mayKnowOfAbort }: Claim): Error | undefined {
  return mayKnowOfAbort || abort?.name === 'TimeoutError' ? abort : undefined;
}

function endingOf(
  claim: Claim,
  failure: { error: string; thrown: unknown } | undefined,
): Ending & { thrown?: unknown } {
  if (!failure && !cutShortBy(claim)) return { outcome: 'succeeded' };

  const { reason: abort } = claim;
  const isTimeout = abort?.name === 'TimeoutError';
  const isCancel = abort?.message === CANCELLED;
  const wish = failure && retryWishOf(failure.thrown);
  // The handler's wish to be postponed holds even if a shutdown or an outage has aborted the run.
  if (typeof wish === 'object' && !isTimeout && !isCancel) {
    return { outcome: 'postponed', error: failure!.error, delayMs: wish.delayMs };
  }
  const final = wish === 'never' ? 'final' : undefined;
  if (!abort) {
    return { outcome: 'failed', reason: final, origin: originOf(failure!.thrown), ...failure };
  }

  const outcome = isTimeout ? 'failed' : isCancel ? 'cancelled' : 'interrupted';
  const origin = isTimeout ? 'timed out' : undefined;
  const reason = final ?? (abort.message === SHUTTING_DOWN ? 'shutdown' : undefined);
  const isEcho =
    !failure || typeof wish === 'object' || failure.thrown === abort || isAbort(failure.thrown);
  if (isEcho) return { outcome, reason, origin, error: abort.message };
  return {
    outcome,
    reason,
    origin,
    thrown: failure.thrown,
    error: `${abort.message}; then: ${failure.error}`,
  };
}

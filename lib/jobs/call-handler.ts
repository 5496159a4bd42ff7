import { inCleanContext } from '../support/async-context';
import type { Cancel } from '../support/clock';
import { errorText, isAbort } from '../support/errors';
import type { JobContext } from './context';
import type { Job } from './job';
import type { JobRun } from './job.types';
import type { LiveRun } from './live-runs';

export interface HandlerResult {
  readonly outcome: 'succeeded' | 'failed' | 'interrupted';
  readonly startedAt: number;
  readonly durationMs: number;
  readonly error?: string;
  readonly thrown?: unknown;
}

const STUCK_AFTER_MS = 2000;

/** Calls the handler before its first `await`, and never rejects. */
export async function callHandler(
  { clock, time, interceptors, runs }: JobContext,
  job: Job,
  live: LiveRun,
  run: JobRun,
  onStuck: (reason: string) => void,
): Promise<HandlerResult> {
  const startedAt = time.nowMs(job.name);
  const startedMonoMs = clock.monoMs();
  let cancelTimeout: Cancel | undefined;
  if (job.timeoutMs !== undefined) {
    const reason = `timed out after ${job.timeoutMs} ms`;
    cancelTimeout = clock.after(job.timeoutMs, () =>
      live.controller.abort(new DOMException(reason, 'TimeoutError')),
    );
  }

  let end!: () => void;
  live.handling = { run, ended: new Promise<void>((resolve) => (end = resolve)) };
  let cancelStuck: Cancel | undefined;
  run.signal.addEventListener('abort', () => {
    const { handling } = live;
    if (!handling) return;
    cancelStuck = clock.after(STUCK_AFTER_MS, () => {
      handling.isStuck = true;
      onStuck((run.signal.reason as DOMException).message);
    });
  });
  const isForMaster = job.placement === 'master' && run.shard === undefined;
  const claim = { isForMaster, isHeld: (): boolean => runs.isHeld(live) };
  const call = interceptors.reduce<() => Promise<unknown>>(
    (next, intercept) => () => intercept(run, next, claim),
    async () => job.handler(run),
  );
  let failure: { error: string; thrown: unknown } | undefined;
  try {
    await inCleanContext(call);
  } catch (thrown) {
    failure = { error: errorText(thrown), thrown };
  }
  cancelTimeout?.();
  cancelStuck?.();
  live.handling = undefined;
  end();

  const timing = { startedAt, durationMs: Math.floor(clock.monoMs() - startedMonoMs) };
  if (!run.signal.aborted)
    return { outcome: failure ? 'failed' : 'succeeded', ...timing, ...failure };
  // A handler that heeds its signal returns early, which is no success.
  const { name, message } = run.signal.reason as DOMException;
  const outcome = name === 'TimeoutError' ? 'failed' : 'interrupted';
  if (!failure || failure.thrown === run.signal.reason || isAbort(failure.thrown)) {
    return { outcome, ...timing, error: message };
  }
  return { outcome, ...timing, ...failure, error: `${message}; then: ${failure.error}` };
}

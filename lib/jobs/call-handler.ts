import type { Cancel } from '../support/clock';
import { messageOf } from '../support/text';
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

/** Calls the handler before its first `await`, and never rejects. */
export async function callHandler(
  { clock, time, interceptors }: JobContext,
  job: Job,
  live: LiveRun,
  run: JobRun,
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
  const call = interceptors.reduce<() => Promise<unknown>>(
    (next, intercept) => () => intercept(run, next),
    async () => job.handler(run),
  );
  let failure: { error: string; thrown: unknown } | undefined;
  try {
    await call();
  } catch (thrown) {
    failure = { error: messageOf(thrown), thrown };
  }
  cancelTimeout?.();
  live.handling = undefined;
  end();

  const timing = { startedAt, durationMs: Math.floor(clock.monoMs() - startedMonoMs) };
  if (!run.signal.aborted)
    return { outcome: failure ? 'failed' : 'succeeded', ...timing, ...failure };
  // A handler that heeds its signal returns early, which is no success.
  const { name, message } = run.signal.reason as DOMException;
  return { outcome: name === 'TimeoutError' ? 'failed' : 'interrupted', ...timing, error: message };
}

import { EventEmitter } from 'node:events';
import { backoffMs } from './backoff';
import type { Clock } from './clock';
import { errorText, fitted, isAbort, logFailure, storedError } from './errors';
import type { Failure } from './failure';
import type { Log } from './log';
import { printable } from './text';
import { until } from './wait';

/** Work that has run this long starts its count of failures again. */
const STAYED_UP_MS = 60_000;
/**
 * The member's id in a failure is cut to this size, since one znode has the failures of all the
 * partitions of a task.
 */
const MAX_ID_BYTES = 200;

/**
 * Starts a task again after each throw. It emits `change` when `failure` changes, and at a restart.
 */
export class Restarts extends EventEmitter<{ change: [] }> {
  /** When the task was last started or restarted. */
  startedAtMs: number;
  private isWaiting = false;

  constructor(
    private readonly context: {
      readonly clock: Clock;
      readonly log: Log;
      readonly memberId?: string;
    },
    /** What the log calls the task. */
    private readonly subject: string,
    public failure?: Failure,
    private readonly keepStack?: (error: string, thrown: unknown) => Promise<string>,
  ) {
    super();
    this.startedAtMs = context.clock.wallMs();
  }

  /** Ends the wait before a restart. */
  hurry(): void {
    this.isWaiting = false;
    this.emit('change');
  }

  /**
   * Calls `work` until it returns, and then gives true. The signal that `work` was given then stays
   * unaborted until `signal` is aborted. Gives false if an abort or `mayStart` ends the restarts.
   */
  async run(
    signal: AbortSignal,
    mayStart: () => boolean,
    work: (signal: AbortSignal) => Promise<unknown>,
  ): Promise<boolean> {
    const { clock, log, memberId } = this.context;
    const replica = memberId && fitted(memberId, MAX_ID_BYTES, MAX_ID_BYTES);
    while (!signal.aborted && mayStart()) {
      const failed = await this.start(signal, work);
      if (!failed) return true;
      const text = errorText(failed.thrown);
      const line = `${this.subject} failed: ${printable(text)}.`;
      if (signal.aborted) {
        if (!isAbort(failed.thrown)) logFailure(log, line, failed.thrown);
        break;
      }
      const count = (this.failure?.count ?? 0) + 1;
      const timeoutMs = backoffMs(count);
      logFailure(log, `${line} It starts again in ${timeoutMs / 1000} s.`, failed.thrown);
      this.isWaiting = true;
      const failure = { count, error: storedError(text), replica };
      this.setFailure(failure);
      void this.keepStack?.(text, failed.thrown).then((stack) => {
        if (this.failure === failure) this.setFailure({ ...failure, stack });
      });
      await until([this], () => !this.isWaiting, { clock, timeoutMs, signal });
      this.startedAtMs = clock.wallMs();
      this.emit('change');
    }
    return false;
  }

  private async start(
    signal: AbortSignal,
    work: (signal: AbortSignal) => Promise<unknown>,
  ): Promise<{ thrown: unknown } | undefined> {
    const controller = new AbortController();
    const abort = (): void => controller.abort(signal.reason);
    signal.addEventListener('abort', abort);
    const cancel = this.context.clock.after(STAYED_UP_MS, () => this.setFailure(undefined));
    try {
      await work(controller.signal);
      return undefined;
    } catch (thrown) {
      signal.removeEventListener('abort', abort);
      // Anything that the failed start has left running must not go on beside the next start.
      abort();
      return { thrown };
    } finally {
      cancel();
    }
  }

  private setFailure(failure: Failure | undefined): void {
    this.failure = failure;
    this.emit('change');
  }
}

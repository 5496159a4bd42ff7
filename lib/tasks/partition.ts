import { EventEmitter } from 'node:events';
import type { Claim } from '../claims/claim';
import type { MemberContext } from '../claims/member-context';
import { inCleanContext } from '../support/async-context';
import { backoffMs, STAYED_UP_MS } from '../support/backoff';
import { errorText, isAbort, logFailure } from '../support/errors';
import { printable, quoted, shortened } from '../support/text';
import { until } from '../support/wait';
import type { Failure, PartitionMark, Task } from './task';
import type { TaskRun } from './task.types';

const MAX_ERROR_LENGTH = 300;

/** Keeps one partition running on this replica, for as long as its claim is not aborted. */
export class Partition extends EventEmitter<{ change: [] }> {
  /** It has returned for good. */
  isOver = false;
  mark: PartitionMark;
  private isHurried = false;

  constructor(
    private readonly context: MemberContext,
    private readonly task: Task,
    private readonly index: number,
    readonly claim: Claim,
    public failure: Failure | undefined,
  ) {
    super();
    const { id, session } = claim;
    this.mark = { id, session, replica: context.memberId, startedAt: context.clock.wallMs() };
  }

  /** Ends the wait before a restart. */
  hurry(): void {
    this.isHurried = !this.claim.work;
    this.emit('change');
  }

  async run(fencingToken: number): Promise<void> {
    const { claim, context } = this;
    const { clock, log } = context;
    while (claim.isHeld && !claim.reason) {
      const { thrown, text } = await this.start(fencingToken);
      if (claim.reason) {
        if (thrown !== undefined && !isAbort(thrown))
          logFailure(log, `${this.subject} failed: ${printable(text)}.`, thrown);
        break;
      }
      this.failure = {
        count: (this.failure?.count ?? 0) + 1,
        error: shortened(text, MAX_ERROR_LENGTH),
      };
      const timeoutMs = backoffMs(this.failure.count);
      logFailure(
        log,
        `${this.subject} failed: ${printable(text)}. It starts again in ${timeoutMs / 1000} s.`,
        thrown,
      );
      this.emit('change');
      await until([this], () => this.isHurried, { clock, timeoutMs, signal: claim.signal });
      this.isHurried = false;
      this.mark = { ...this.mark, startedAt: clock.wallMs() };
      this.emit('change');
    }
    this.isOver = true;
    this.emit('change');
  }

  private get subject(): string {
    const { name, partitions } = this.task;
    return `Task ${quoted(name)}${partitions > 1 ? `, partition ${this.index} of ${partitions},` : ''}`;
  }

  private async start(fencingToken: number): Promise<{ thrown?: unknown; text: string }> {
    const { claim, context, task } = this;
    const controller = new AbortController();
    const abort = (): void => controller.abort(claim.reason);
    claim.signal.addEventListener('abort', abort);
    const cancelStayedUp = context.clock.after(STAYED_UP_MS, () => {
      this.failure = undefined;
      this.emit('change');
    });
    const onStuck = (reason: string): void => {
      context.log.error(
        `${this.subject} is stuck (${reason}): it has not returned since the abort. Have it heed its signal, or restart this replica.`,
      );
      this.mark = { ...this.mark, stuck: true };
      this.emit('change');
    };
    const partition = { index: this.index, count: task.partitions };
    const run: TaskRun = { task: task.name, partition, signal: controller.signal, fencingToken };
    try {
      await claim.perform({ label: task.name, subject: run, onStuck }, () =>
        inCleanContext(() => task.handler(run)),
      );
      return { text: 'it returned, and a task runs until its signal is aborted' };
    } catch (thrown) {
      return { thrown, text: errorText(thrown) };
    } finally {
      cancelStayedUp();
      claim.signal.removeEventListener('abort', abort);
      // What this start has left running must not go on beside the next.
      abort();
    }
  }
}

import type { Claim } from '../claims/claim';
import type { MemberContext } from '../claims/member-context';
import { inCleanContext } from '../support/async-context';
import type { Failure } from '../support/failure';
import { Restarts } from '../support/restarts';
import { quoted } from '../support/text';
import type { PartitionMark, Task } from './task';
import type { TaskRun } from './task.types';

/** This is thrown as text and not as an `Error`, since the stack would say nothing. */
const RETURNED = 'it returned, and a task runs until its signal is aborted';

/** Keeps one partition running on this replica, for as long as its claim is not aborted. */
export class Partition {
  readonly restarts: Restarts;
  /** The task's method is not running, and will not be started again under this claim. */
  isOver = false;
  private readonly subject: string;

  constructor(
    private readonly context: MemberContext,
    private readonly task: Task,
    private readonly index: number,
    readonly claim: Claim,
    failure: Failure | undefined,
  ) {
    const part = task.partitions > 1 ? `, partition ${index} of ${task.partitions},` : '';
    this.subject = `Task ${quoted(task.name)}${part}`;
    this.restarts = new Restarts(context, this.subject, failure, (error, thrown) =>
      context.stacks.keep(error, thrown),
    );
  }

  get mark(): PartitionMark {
    const { id, session, work } = this.claim;
    const startedAt = this.restarts.startedAtMs;
    const stuck = work?.isStuck && { stuck: true };
    return { id, session, replica: this.context.memberId, startedAt, ...stuck };
  }

  /** Calls back when `mark`, the failure or `isOver` has changed. */
  async run(fencingToken: number, onChange: () => void): Promise<void> {
    const { claim, context, task, subject } = this;
    const partition = { index: this.index, count: task.partitions };
    const onStuck = (reason: string): void => {
      context.log.error(
        `${subject} is stuck (${reason}): it has not returned since the abort. Have it heed its signal, or restart this replica.`,
      );
      onChange();
    };
    const start = async (signal: AbortSignal): Promise<void> => {
      const run: TaskRun = { task: task.name, partition, signal, fencingToken };
      await claim.perform({ kind: 'task', label: task.name, subject: run, onStuck }, () =>
        inCleanContext(() => task.handler(run)),
      );
      if (!signal.aborted) throw RETURNED;
    };
    await this.restarts.on('change', onChange).run(claim.signal, () => claim.isHeld, start);
    this.isOver = true;
    onChange();
  }
}

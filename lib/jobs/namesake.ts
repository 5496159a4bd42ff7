import type { MemberContext } from '../claims/member-context';
import { conflictText } from '../group/names';
import { quoted } from '../support/text';
import type { ZkClient } from '../zookeeper/client';
import { pathIn } from '../zookeeper/node-name';
import { readRecord } from '../zookeeper/read-records';
import { isFinished } from './state/expiry';
import type { JobRecord } from './state/record';
import { JOB_CODEC } from './store/codec';

/**
 * A stored schedule with the same name as a job or a task that a deploy has declared. The schedule
 * keeps the name until it has finished or is removed. Until then the declared job or task does not
 * run.
 */
export class Namesake {
  /** True once `look` has found no unfinished schedule. The next edit under the name resets it. */
  isAbsent = false;
  private hasLogged = false;

  constructor(
    private readonly context: MemberContext,
    /** The connection on which the declared job or task hears of edits. */
    private readonly client: ZkClient,
    private readonly name: string,
    private readonly kind: 'declared' | 'task',
  ) {}

  /**
   * Whether a stored schedule has the name now. `record` is also given for a schedule that has
   * finished or was removed.
   */
  async look(): Promise<{ hasName: boolean; record?: JobRecord }> {
    const { client, context, name } = this;
    const { layout, log } = context;
    // The flag is set before the read, so that a reset by an edit during the read is not lost.
    this.isAbsent = true;
    try {
      const record = await readRecord(client, pathIn(layout.schedules, name), JOB_CODEC);
      if (!record || isFinished(record)) return { hasName: false, record };
      this.isAbsent = false;
      if (record.isRemoved) {
        // The runner is checked here, since there may be no replica left that has the schedule's
        // handler and would record the death of its last run.
        const runner = await client.stat(`${layout.members}/${record.run!.session}`);
        return { hasName: runner !== undefined, record };
      }
      if (!this.hasLogged) log.error(`${quoted(name)}: ${conflictText(this.kind)}`);
      this.hasLogged = true;
      return { hasName: true, record };
    } catch (error) {
      this.isAbsent = false;
      throw error;
    }
  }

  /**
   * The time up to which the ticks under this name belong to the stored schedule, even if the
   * schedule has finished or been removed since. It is Infinity while the schedule has the name.
   */
  async takenUntilMs(): Promise<number> {
    const { hasName, record } = await this.look();
    return hasName ? Infinity : (record?.started.at(-1)?.[1] ?? -Infinity);
  }
}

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
 * A stored schedule whose name a deploy has declared, for a job or a task. The schedule keeps the name
 * until it has finished or is removed, and what the code declares gives way.
 */
export class Namesake {
  /** True from when no such schedule was found, until the next edit under the name. */
  isAbsent = false;
  private hasLogged = false;

  constructor(
    private readonly context: MemberContext,
    /** The connection on which its owner hears of edits. */
    private readonly client: ZkClient,
    private readonly name: string,
    private readonly kind: 'declared' | 'task',
  ) {}

  /** Whether the schedule has the name now. `record` may be that of one which has had it. */
  async look(): Promise<{ hasName: boolean; record?: JobRecord }> {
    const { client, context, name } = this;
    const { layout, log } = context;
    // Set first, so that an edit during the reading is not forgotten.
    this.isAbsent = true;
    try {
      const record = await readRecord(client, pathIn(layout.schedules, name), JOB_CODEC);
      if (!record || isFinished(record)) return { hasName: false, record };
      this.isAbsent = false;
      if (record.isRemoved) {
        // No replica may have its handler any more, to record the death of its last run.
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

  /** The ticks up to that time are the schedule's, also if it has gone since. */
  async takenUntilMs(): Promise<number> {
    const { hasName, record } = await this.look();
    return hasName ? Infinity : (record?.started.at(-1)?.[1] ?? -Infinity);
  }
}

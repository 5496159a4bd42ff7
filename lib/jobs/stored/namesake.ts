/**
 * A stored schedule whose name a deploy has declared. The schedule keeps the name for as long as any
 * member has its handler, and what the code declares gives way.
 */
import type { MemberContext } from '../../claims/member-context';
import { announcedKeys, readGroup } from '../../group/group';
import { conflictText, handlerKeys } from '../../group/names';
import { quoted } from '../../support/text';
import type { ZkClient } from '../../zookeeper/client';
import { nodeName } from '../../zookeeper/node-name';
import type { Reading } from '../../zookeeper/record-node';
import { Draft, recordUnrun } from '../record/draft';
import { JobNode } from '../record/job-node';
import { tryParse } from '../time/schedule';
import { JobRecord, oneOffTimeOf } from '../record/records';
import { isFinished } from './expiry';

export class Namesake {
  /** Until the next edit under the name. */
  isAbsent = false;
  private logged: string | undefined;

  constructor(
    private readonly context: MemberContext,
    /** The connection on which its owner hears of edits. */
    private readonly client: ZkClient,
    private readonly name: string,
    private readonly kind: 'declared' | 'task',
  ) {}

  /** Whether the schedule has the name now. `reading` is its record, perhaps of a removed one. */
  async look(): Promise<{ hasName: boolean; reading?: Reading<JobRecord> }> {
    const { layout, log } = this.context;
    // Set first, so that an edit during the reading is not forgotten.
    this.isAbsent = true;
    try {
      const reading = await this.node.find();
      const record = reading?.record;
      if (!record || isFinished(record)) return { hasName: false, reading };
      this.isAbsent = false;
      const group = await readGroup(this.client, layout);
      const keys = announcedKeys(group);
      const isRunning = group.members.some(({ session }) => session === record.claim?.session);
      if (record.removed) return { hasName: isRunning, reading };
      const hasName = isRunning || handlerKeys(record.handler ?? '').some((key) => keys.has(key));
      const line = `${quoted(this.name)}: ${conflictText(this.kind, hasName)}`;
      if (line !== this.logged) log.error(line);
      this.logged = line;
      return { hasName, reading };
    } catch (error) {
      this.isAbsent = false;
      throw error;
    }
  }

  /**
   * Gives the time up to which the ticks are the schedule's. If the later ones are not, the schedule
   * passes over its own, so that it does not run them when its handler comes back.
   */
  async ticksTakenUntil(nowMs: number): Promise<number> {
    for (;;) {
      const { hasName, reading } = await this.look();
      if (hasName) return nowMs;
      if (!reading?.record) return -Infinity;
      const draft = new Draft(reading.record);
      const schedule = tryParse(draft.record.schedule);
      if (schedule && !isFinished(draft.record) && oneOffTimeOf(draft.record) === undefined) {
        recordUnrun(draft, schedule, nowMs, 'skipped', 'a declared job has its name');
      }
      if (draft.changed && !(await this.node.write(reading, draft.record, this.context.closed))) {
        continue;
      }
      return Math.min(draft.record.started.at(-1)?.[1] ?? -Infinity, nowMs);
    }
  }

  private get node(): JobNode<JobRecord> {
    const { budget, layout } = this.context;
    const path = `${layout.schedules}/${nodeName(this.name)}`;
    return new JobNode({ client: this.client, budget }, path, JobRecord);
  }
}

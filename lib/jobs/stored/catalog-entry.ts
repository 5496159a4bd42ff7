import type { Znode } from '../../zookeeper/protocol';
import { type Reading, readingOf } from '../../zookeeper/record-node';
import type { JobRecord } from '../state/record';
import { CHECKED_JOB_CODEC } from '../store/codec';
import type { ScheduleSource } from '../time/schedule';
import type { LiveHandler, StoredJob } from './stored-job';
import type { Timed, Timetable } from './timetable';

/** What a replica keeps of a stored schedule that has no work: a name and a few numbers. */
export class CatalogEntry implements Timed {
  atMs = 0;
  table: Timetable<CatalogEntry> | undefined;
  /** The zxid of the record's last write, as of the last reading. */
  zxid = 0;
  /**
   * The schedule's record, which is held only shortly before a tick. A record that was read ahead
   * stays as text, which takes less memory.
   */
  held: Znode | Reading<JobRecord> | undefined;
  clearableAtMs = Infinity;
  /** The schedule's handler, if this replica has that handler. */
  handler: LiveHandler | undefined;
  /** The key by which the schedule is spread over the replicas. */
  seed: string | undefined;
  /** The schedule's times. At each tick, the master checks on an owner that is another replica. */
  times: ScheduleSource | undefined;
  /** Whether this replica owned the schedule at the last reading, and has owned it ever since. */
  isOwned = false;
  /** Set while the schedule has work on this replica. */
  job: StoredJob | undefined;

  constructor(
    readonly id: number,
    /** The name of its znode. */
    readonly segment: string,
  ) {}

  get reading(): Reading<JobRecord> | undefined {
    const { held } = this;
    return held && 'data' in held ? readingOf(CHECKED_JOB_CODEC, held) : held;
  }

  /** Takes the entry out of its timetable, and drops the record that the entry holds. */
  unfile(): void {
    this.table?.remove(this);
    this.held = undefined;
  }
}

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
  /** That of the record's last write, as last read. */
  zxid = 0;
  /** Its record, shortly before a tick. One that was read ahead stays text, which is smaller. */
  held: Znode | Reading<JobRecord> | undefined;
  clearableAtMs = Infinity;
  /** Set if this replica has it. */
  handler: LiveHandler | undefined;
  /** The key by which it is spread. */
  seed: string | undefined;
  /** Its ticks, for the master's check on an owner elsewhere. */
  times: ScheduleSource | undefined;
  /** Whether this replica was its owner at the last reading, and has been since. */
  isOwned = false;
  /** Set while it has work here. */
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

  /** Takes it out of its timetable. The record goes with its place. */
  unfile(): void {
    this.table?.remove(this);
    this.held = undefined;
  }
}

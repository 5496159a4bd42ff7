/**
 * Counts a group's stored schedules, which takes a pass over all their records. So a count is made
 * only while someone looks at the status, with long rests between passes, and the count of a large
 * group is left in a znode for the other replicas. Nothing but the status depends on the count.
 */
import * as v from 'valibot';
import type { GroupAccess } from '../group/access';
import type { GroupReader } from '../group/group';
import { JOB_CODEC } from '../jobs/store/codec';
import { within } from '../support/clock';
import { MAX_LISTED } from '../support/text';
import { pathIn } from '../zookeeper/node-name';
import { ANY_VERSION, hasCode, ignoring } from '../zookeeper/protocol';
import { readRecord } from '../zookeeper/read-records';
import { decode, encode } from '../zookeeper/record';
import { JobReader, type JobVisitor } from './job-reader';
import { Tallier, Tally } from './tally';

/**
 * About twenty times as long as reading a record takes. The rest goes by the number of records and
 * not by the time that the pass took, since a pass that gives way to a burst of runs would seem
 * costly.
 */
const REST_PER_RECORD_MS = 0.2;
const MIN_REST_MS = 250;
/**
 * A count of more records than this is shared with the other replicas. While such a count is
 * younger than `RECENT_MS`, a reader waits only `QUICK_MS` for the next count.
 */
const FEW_RECORDS = 5000;
const QUICK_MS = 100;
const RECENT_MS = 90_000;
const USELESS_MS = 600_000;
const MAX_SHARED_BYTES = 256 * 1024;

const Count = v.object({
  takenAt: v.number(),
  /** How many records were read, those of removed schedules too. */
  records: v.number(),
  /** For how long after `takenAt` the count is current, so that no new count is needed. */
  validForMs: v.number(),
  tallies: v.array(Tally),
  /** The first few paths of `JobReader.unreadable`. */
  unreadable: v.array(v.string()),
  /** The segments in `JobReader.namesakes`. */
  namesakes: v.array(v.pipe(v.string(), v.regex(/^\w[\w.~-]*$|^[\w-]*~[\w-]+$/))),
});
export type Count = v.InferOutput<typeof Count>;

/** Counts the stored schedules. The visitors in `others` get their verdicts from the same pass. */
export async function takeCount(
  access: GroupAccess,
  others: JobVisitor[] = [],
  cache?: GroupReader,
): Promise<Count> {
  const tallier = new Tallier();
  const reader = new JobReader(access, [tallier, ...others], { cache });
  const { nowMs: takenAt, recordCount: records, namesakes } = await reader.scan();
  const validForMs = access.clock.wallMs() - takenAt + restAfter(records);
  const unreadable = [...reader.unreadable].slice(0, MAX_LISTED);
  return { takenAt, records, validForMs, tallies: tallier.tallies, unreadable, namesakes };
}

/** How long to wait after a pass over so many records. */
export function restAfter(records: number): number {
  return Math.max(records * REST_PER_RECORD_MS, MIN_REST_MS);
}

export function schedulesIn(tallies: readonly Pick<Tally, 'schedules'>[]): number {
  return tallies.reduce((sum, { schedules }) => sum + schedules, 0);
}

export class Census {
  private count: Count | undefined;
  private counting: Promise<void> | undefined;
  private failure: { readonly error: unknown } | undefined;
  /** A count that was begun before this time is not current. */
  private outdatedAtMs = -Infinity;

  constructor(
    private readonly access: GroupAccess,
    private readonly reader: GroupReader,
    private readonly options: { readonly mayWrite: boolean; readonly onCount: () => void },
  ) {}

  /**
   * The newest count, or undefined if there is none or it is too old to be of use. If the last
   * attempt to count has failed, other than by a lost connection, this throws that attempt's error.
   */
  get latest(): Count | undefined {
    if (this.failure) throw this.failure.error;
    return this.ageOf(this.count) < USELESS_MS ? this.count : undefined;
  }

  /**
   * Starts a new count unless the last count is current, and waits up to `patienceMs` for it. The
   * wait is shorter while there is a recent count of a large group. Never rejects.
   */
  async update(patienceMs: number): Promise<void> {
    const { count } = this;
    if (this.isCurrent(count) && !this.failure) return;
    this.counting ??= this.recount().finally(() => (this.counting = undefined));
    const isGoodEnough = count && count.records > FEW_RECORDS && this.ageOf(count) < RECENT_MS;
    await within(
      this.access.clock,
      isGoodEnough ? Math.min(QUICK_MS, patienceMs) : patienceMs,
      this.counting,
    );
  }

  /**
   * Makes the next `update` count again. Call it after an edit, so that whoever made the edit sees
   * its effect.
   */
  outdate(): void {
    this.outdatedAtMs = this.access.clock.wallMs();
  }

  /**
   * A count whose time is in the future, from a clock that is ahead, is taken to be as old as that
   * time is far off.
   */
  private ageOf(count: Count | undefined): number {
    return Math.abs(this.access.clock.wallMs() - (count?.takenAt ?? -Infinity));
  }

  private isCurrent(count: Count | undefined): boolean {
    if (!count || count.takenAt < this.outdatedAtMs) return false;
    return this.ageOf(count) < Math.min(count.validForMs, RECENT_MS);
  }

  private async recount(): Promise<void> {
    const { access, reader, options } = this;
    const isFirst = this.ageOf(this.count) >= USELESS_MS;
    try {
      const znode = await access.client.get(access.layout.census);
      const { kind, record: shared } = decode(Count, znode?.data);
      if (this.ageOf(shared) < this.ageOf(this.count)) this.count = shared;
      if (!this.isCurrent(this.count)) {
        const count = await takeCount(access, [], reader);
        this.count = count;
        // A failure to share is ignored: a replica that is denied the write, or is cut off, still
        // has its own count.
        if (options.mayWrite && kind !== 'newer' && count.records > FEW_RECORDS) {
          this.share(count).catch(() => {});
        }
      }
      this.failure = undefined;
      if (isFirst) options.onCount();
    } catch (error) {
      // The last count stands through an outage, which its readers notice by themselves.
      this.failure = hasCode(error, 'disconnected') ? undefined : { error };
    }
  }

  private async share(count: Count): Promise<void> {
    const { client, layout } = this.access;
    const data = encode(count);
    if (Buffer.byteLength(data) > MAX_SHARED_BYTES) return;
    const stat = await client.set(layout.census, data, ANY_VERSION).catch(ignoring('no-node'));
    if (!stat) await client.create(layout.census, data);
    // `unschedule` deletes the shared count, since the count may quote the removed schedule's
    // error. This count may have been written after that deletion, so it is deleted here if a
    // schedule that it quotes has been removed.
    const causes = count.tallies.flatMap((tally) => tally.causes);
    const jobs = causes.flatMap(({ messages }) => messages.map(({ job }) => job));
    const read = jobs.map((job) => readRecord(client, pathIn(layout.schedules, job), JOB_CODEC));
    const isStale = (await Promise.all(read)).some((record) => record?.isRemoved);
    if (isStale) await client.remove(layout.census);
  }
}

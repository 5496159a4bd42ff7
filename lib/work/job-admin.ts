/**
 * Reads and edits a group's jobs from anywhere. An edit goes into the job's own record, so it
 * applies no matter which replica owns the job, now or later. The command that is written with the
 * edit makes the owner read the record again.
 */
import { type GroupAccess, retryBriefly } from '../group/access';
import type { Payer } from '../group/budget';
import { serverTimeMs } from '../group/server-time';
import type { JobHistoryEntry } from '../jobs/job.types';
import { historyOf } from '../jobs/state/packed-history';
import type { JobRecord } from '../jobs/state/record';
import { JobNode } from '../jobs/store/job-node';
import { shownEntries } from '../jobs/store/shown-entries';
import type { JobClock } from '../jobs/time/job-time';
import { InvalidRequestError, UnknownJobError } from '../support/call-errors';
import { quoted } from '../support/text';
import { newerFormat } from '../zookeeper/record';
import type { Reading } from '../zookeeper/record-node';
import { readShardOf } from './footprint';
import { type LastFailure, readLastFailures, readTaskFailures } from './last-failures';
import { type Found, type Located, lookUp } from './look-up';

/** What the caller's own replica knows. */
export interface LocalJobs {
  readonly time: JobClock;
  /**
   * The record that a job declared here would start with. The job's owner may not have written a
   * record yet.
   */
  firstRecord(name: string): JobRecord | undefined;
  hasStarted(claimId: string): boolean;
}

/** Throws if the record is not the one that the caller means. */
export type RecordCheck = (record: JobRecord) => void;

/** Gives the very same record if there is nothing to change. */
export type Change = (record: JobRecord, serverMs: number, writtenAtMs: number) => JobRecord;

/** What each edit from outside needs. */
export interface Steering {
  readonly access: GroupAccess;
  readonly admin: JobAdmin;
}

export class JobAdmin {
  constructor(
    private readonly access: GroupAccess,
    readonly local?: LocalJobs,
  ) {}

  history(name: string, shard?: number): Promise<JobHistoryEntry[]> {
    const { access } = this;
    return retryBriefly(access, async () => {
      const { path, record } = await this.require(name);
      if (shard === undefined) return shownEntries(access, path, historyOf(record));
      const { shards } = record.definition;
      if (!Number.isInteger(shard) || shard < 0 || shard >= (shards ?? 0)) {
        throw new InvalidRequestError(
          'shard',
          `Job ${quoted(name)} has ${shards ?? 'no'} shards: none is ${shard}.`,
        );
      }
      return shownEntries(access, path, historyOf(await readShardOf(access, path, shard)), shard);
    });
  }

  /** Gives the last failures of a job, or of the partitions of a task. */
  lastFailures(name: string): Promise<LastFailure[]> {
    return retryBriefly(this.access, async () => {
      if ((await this.lookUp(name)).kind === 'task') return readTaskFailures(this.access, name);
      const { path, record } = await this.require(name);
      return readLastFailures(this.access, path, record);
    });
  }

  lookUp(name: string, hasTask?: boolean): Promise<Found> {
    return lookUp(this.access, name, { firstRecord: this.local?.firstRecord(name), hasTask });
  }

  /**
   * Applies `change` to the job's record, and gives false if there was nothing to change. With a
   * `payer`, the edit is refused if the group has no room for what the edit adds.
   */
  async edit(
    name: string,
    { path }: Located,
    signal: AbortSignal,
    change: Change,
    payer?: Payer,
  ): Promise<boolean> {
    const { client, layout } = this.access;
    const isDeclared = path.startsWith(layout.jobs);
    const node = new JobNode(this.access, path);
    const [serverMs, found] = await Promise.all([serverTimeMs(client, layout), node.find()]);
    if (!found && !isDeclared) throw new UnknownJobError(name);
    const apply = ({ kind, record, stat }: Reading<JobRecord>): JobRecord | undefined => {
      if (kind === 'newer') throw newerFormat(`Job ${quoted(name)}`);
      // A missing record is not replaced with the record that was looked up before, since that
      // would bring back the deleted record's claim.
      const current = record ?? (isDeclared ? this.local?.firstRecord(name) : undefined);
      if (!current || current.isRemoved) throw new UnknownJobError(name);
      const changed = change(current, serverMs, stat.mtimeMs);
      return changed === current ? undefined : changed;
    };
    return node.update(apply, signal, { edited: name, payer });
  }

  /** Gives the job's record, and waits a few seconds for a connection if there is none. */
  async read(name: string): Promise<JobRecord> {
    return (await retryBriefly(this.access, () => this.require(name))).record;
  }

  async require(name: string): Promise<Located> {
    const found = await this.locate(name);
    if (!found) throw new UnknownJobError(name);
    return found;
  }

  nowMs(name: string): number {
    return this.local?.time.nowMs(name) ?? this.access.clock.wallMs();
  }

  async locate(name: string): Promise<Located | undefined> {
    const found = await this.lookUp(name);
    return found.kind === 'stored' || found.kind === 'declared' ? found[found.kind] : undefined;
  }
}

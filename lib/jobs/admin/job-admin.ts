/**
 * Reads and edits a group's jobs from anywhere. An edit goes into the job's own record, so it holds
 * whoever owns the job, now or later; the command that follows only has the owner look at once.
 */
import { randomUUID } from 'node:crypto';
import { type GroupAccess, patiently } from '../../group/access';
import { serverTimeMs } from '../../group/server-time';
import { listed, quoted } from '../../support/text';
import { nodeName } from '../../zookeeper/node-name';
import { decode } from '../../zookeeper/record';
import { RecordNode } from '../../zookeeper/record-node';
import type { JobHistoryEntry } from '../job.types';
import { historyOf } from '../record/history';
import { failurePath, withStack } from '../record/last-failure';
import { JobRecord, type RunRecord, ShardRecord, toHistoryEntry } from '../record/records';
import { deleteJob, forgottenJobs } from './prune';
import { readJobs } from './read-jobs';

const MAX_WAITING_TRIGGERS = 16;
const DEFAULT_PRUNE_AGE_MS = 30 * 86_400_000;

export class UnknownJobError extends Error {
  override readonly name = 'UnknownJobError';

  constructor(job: string, known: string[]) {
    super(`There is no job ${quoted(job)}. Known jobs: ${listed(known)}.`);
  }
}

/** The first records of jobs that the caller knows, which their owners may not have written yet. */
export interface LocalJobs {
  readonly jobs: readonly { readonly name: string }[];
  firstRecord(name: string): JobRecord | undefined;
}

export class JobAdmin {
  constructor(
    private readonly access: GroupAccess,
    private readonly local?: LocalJobs,
  ) {}

  history(name: string, shard?: number): Promise<JobHistoryEntry[]> {
    const { client } = this.access;
    return patiently(this.access, async () => {
      const record = await this.require(name);
      const present = (stored: RunRecord = { history: [] }): Promise<JobHistoryEntry[]> =>
        withStack(
          client,
          failurePath(this.pathOf(name), shard),
          historyOf(stored).map(toHistoryEntry),
        );
      if (shard === undefined) return present(record);
      if (!Number.isInteger(shard) || shard < 0 || shard >= (record.shards ?? 0)) {
        throw new Error(
          `Job ${quoted(name)} has ${record.shards ?? 'no'} shards: none is ${shard}.`,
        );
      }
      const znode = await client.get(`${this.pathOf(name)}/${shard}`);
      return present(decode(ShardRecord, znode?.data).record);
    });
  }

  /** Whether a run is under way, or waits for its retry or its owner. */
  async isUnfinished(name: string): Promise<boolean> {
    const { claim, pending, triggers } = await this.require(name);
    return Boolean(claim ?? pending ?? triggers?.length);
  }

  trigger(name: string): Promise<void> {
    const id = randomUUID().slice(-12);
    return this.edit(name, (record, at) => {
      const { triggers = [], claim, pending } = record;
      const taken = [claim, pending, ...historyOf(record)].some(
        (attempt) => attempt?.trigger === id,
      );
      // It may be there already, from a write whose reply was lost.
      if (taken || triggers.some((trigger) => trigger.id === id)) return undefined;
      if (triggers.length >= MAX_WAITING_TRIGGERS) {
        throw new Error(`Job ${quoted(name)} has ${triggers.length} triggers waiting already.`);
      }
      return { ...record, triggers: [...triggers, { id, at }] };
    });
  }

  pause(name: string): Promise<void> {
    return this.edit(name, (record) => (record.paused ? undefined : { ...record, paused: true }));
  }

  resume(name: string): Promise<void> {
    return this.edit(name, (record, resumedAt) =>
      record.paused ? { ...record, paused: undefined, resumedAt } : undefined,
    );
  }

  /** Deletes the jobs that no member knows and that were last written long ago. Gives their names. */
  prune(olderThanMs = DEFAULT_PRUNE_AGE_MS, dryRun = false): Promise<string[]> {
    const { bulkClient: client, layout } = this.access;
    return patiently(this.access, async () => {
      const forgotten = await forgottenJobs(client, layout);
      const nowMs = await serverTimeMs(client, layout);
      const old = forgotten.filter(({ stat }) => nowMs - stat.mtimeMs >= olderThanMs);
      const names = await Promise.all(
        old.map(async (job) => (dryRun || (await deleteJob(client, job)) ? [job.record.name] : [])),
      );
      return names.flat().toSorted();
    });
  }

  private edit(
    name: string,
    change: (record: JobRecord, serverMs: number) => JobRecord | undefined,
  ): Promise<void> {
    const { client, layout, edits } = this.access;
    return patiently(this.access, async (signal) => {
      await this.require(name);
      const serverMs = await serverTimeMs(client, layout);
      await new RecordNode(client, this.pathOf(name), JobRecord).update(({ kind, record }) => {
        if (kind === 'newer') throw newerFormat(name);
        // Not the record that was just read: if it is gone, its claim must not come back.
        const current = record ?? this.local?.firstRecord(name);
        if (!current) throw new Error(`Job ${quoted(name)} has just been deleted.`);
        return change(current, serverMs);
      }, signal);
      await edits.announce(name, signal);
    });
  }

  private async require(name: string): Promise<JobRecord> {
    const { client, bulkClient, layout } = this.access;
    await client.sync(layout.jobs);
    const content = decode(JobRecord, (await client.get(this.pathOf(name)))?.data);
    if (content.kind === 'newer') throw newerFormat(name);
    const record = content.record ?? this.local?.firstRecord(name);
    if (record) return record;
    const stored = (await readJobs(bulkClient, layout.jobs)).map((job) => job.record);
    const names = [...stored, ...(this.local?.jobs ?? [])].map((job) => job.name);
    throw new UnknownJobError(name, [...new Set(names)].toSorted());
  }

  private pathOf(name: string): string {
    return `${this.access.layout.jobs}/${nodeName(name)}`;
  }
}

function newerFormat(name: string): Error {
  return new Error(`Job ${quoted(name)} is stored in a newer format; upgrade nestjs-zk-leader.`);
}

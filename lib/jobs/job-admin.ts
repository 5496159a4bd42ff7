/**
 * Reads and edits a group's jobs from anywhere. An edit goes into the job's own record, so it holds
 * whoever owns the job, now or later; the command that follows only has the owner look at once.
 */
import { randomUUID } from 'node:crypto';
import { readGroup, sendCommand } from '../election/group';
import type { Layout } from '../election/layout';
import { serverTimeMs } from '../election/server-time';
import type { Clock } from '../support/clock';
import { listed, quoted } from '../support/text';
import type { ZkClient } from '../zookeeper/client';
import { nodeName } from '../zookeeper/node-name';
import { ANY_VERSION, ignoring, type Stat } from '../zookeeper/protocol';
import { decode } from '../zookeeper/record';
import { RecordNode } from '../zookeeper/record-node';
import { describeJobs } from './job-status';
import type { JobHistoryEntry, JobStatus } from './job.types';
import { failurePath, withStack } from './last-failure';
import { keyOf, parseKeys } from './placement';
import { type Entry, JobRecord, ShardRecord, toHistoryEntry } from './records';

const CONNECTION_WAIT_MS = 5000;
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
  all(): JobRecord[];
  find(name: string): JobRecord | undefined;
}

export interface StoredJob {
  readonly path: string;
  readonly stat: Stat;
  readonly record: JobRecord;
}

export class JobAdmin {
  constructor(
    private readonly client: ZkClient,
    private readonly layout: Layout,
    private readonly clock: Clock,
    private readonly local?: LocalJobs,
  ) {}

  list(): Promise<JobStatus[]> {
    return this.patiently(async () => {
      const [group, records] = await Promise.all([
        readGroup(this.client, this.layout),
        this.records(),
      ]);
      return describeJobs(records, group, this.clock.wallMs());
    });
  }

  history(name: string, shard?: number): Promise<JobHistoryEntry[]> {
    return this.patiently(async () => {
      const record = await this.require(name);
      const present = (entries: Entry[] = []): Promise<JobHistoryEntry[]> =>
        withStack(this.client, failurePath(this.pathOf(name), shard), entries.map(toHistoryEntry));
      if (shard === undefined) return present(record.history);
      if (!Number.isInteger(shard) || shard < 0 || shard >= (record.shards ?? 0)) {
        throw new Error(
          `Job ${quoted(name)} has ${record.shards ?? 'no'} shards: none is ${shard}.`,
        );
      }
      const znode = await this.client.get(`${this.pathOf(name)}/${shard}`);
      return present(decode(ShardRecord, znode?.data).record?.history);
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
      const { triggers = [], claim, pending, history } = record;
      const taken = [claim, pending, ...history].some((attempt) => attempt?.trigger === id);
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
    const { client, layout } = this;
    return this.patiently(async () => {
      const [{ members }, jobs] = await Promise.all([readGroup(client, layout), this.stored()]);
      const nowMs = await serverTimeMs(client, layout);
      const keys = members.map(({ record }) => parseKeys(record.jobs));
      const sessions = new Set(members.map(({ session }) => session));
      const isInUse = ({ name, claim }: JobRecord): boolean =>
        sessions.has(claim?.session ?? '') ||
        (['master', 'spread', 'disabled'] as const)
          .map((variant) => keyOf(name, variant))
          .some((key) => keys.some((known) => known.has(key)));
      const old = jobs.filter(
        ({ stat, record }) => nowMs - stat.mtimeMs >= olderThanMs && !isInUse(record),
      );
      const names = await Promise.all(
        old.map(async (job) => (dryRun || (await this.delete(job)) ? [job.record.name] : [])),
      );
      return names.flat().toSorted();
    });
  }

  /** Runs `work`, which must be safe to repeat, waiting a few seconds for a connection. */
  async patiently<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const controller = new AbortController();
    const cancel = this.clock.after(CONNECTION_WAIT_MS, () => controller.abort());
    const release = this.clock.hold();
    try {
      return await this.client.persist(() => work(controller.signal), controller.signal);
    } finally {
      cancel();
      release();
    }
  }

  private async delete({ path, stat }: StoredJob): Promise<boolean> {
    const { client } = this;
    for (const child of (await client.children(path)) ?? []) {
      await client.delete(`${path}/${child}`, ANY_VERSION).catch(ignoring('no-node'));
    }
    const deleted = client.delete(path, stat.version).then(() => true);
    return (await deleted.catch(ignoring('no-node', 'bad-version', 'not-empty'))) ?? false;
  }

  private edit(
    name: string,
    change: (record: JobRecord, serverMs: number) => JobRecord | undefined,
  ): Promise<void> {
    const { client, layout } = this;
    return this.patiently(async (signal) => {
      await this.require(name);
      const serverMs = await serverTimeMs(client, layout);
      await new RecordNode(client, this.pathOf(name), JobRecord).update(({ kind, record }) => {
        if (kind === 'newer') throw newerFormat(name);
        // Not the record that was just read: if it is gone, its claim must not come back.
        const current = record ?? this.local?.find(name);
        if (!current) throw new Error(`Job ${quoted(name)} has just been deleted.`);
        return change(current, serverMs);
      }, signal);
      await sendCommand(client, layout, { job: name }, signal);
    });
  }

  private async require(name: string): Promise<JobRecord> {
    await this.client.sync(this.layout.jobs);
    const content = decode(JobRecord, (await this.client.get(this.pathOf(name)))?.data);
    if (content.kind === 'newer') throw newerFormat(name);
    const record = content.record ?? this.local?.find(name);
    if (record) return record;
    throw new UnknownJobError(name, (await this.records()).map((job) => job.name).toSorted());
  }

  private async records(): Promise<JobRecord[]> {
    const stored = (await this.stored()).map(({ record }) => record);
    const records = [...(this.local?.all() ?? []), ...stored];
    return [...new Map(records.map((record) => [record.name, record])).values()];
  }

  private async stored(): Promise<StoredJob[]> {
    const { client, layout } = this;
    await client.sync(layout.jobs);
    const jobs = await Promise.all(
      ((await client.children(layout.jobs)) ?? []).map(async (child) => {
        const path = `${layout.jobs}/${child}`;
        const znode = await client.get(path);
        const { record } = decode(JobRecord, znode?.data);
        return znode && record ? [{ path, stat: znode.stat, record }] : [];
      }),
    );
    return jobs.flat();
  }

  private pathOf(name: string): string {
    return `${this.layout.jobs}/${nodeName(name)}`;
  }
}

function newerFormat(name: string): Error {
  return new Error(`Job ${quoted(name)} is stored in a newer format; upgrade nestjs-zk-leader.`);
}

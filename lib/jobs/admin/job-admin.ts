/**
 * Reads and edits a group's jobs from anywhere. An edit goes into the job's own record, so it holds
 * whoever owns the job, now or later; the command that follows only has the owner look at once.
 */
import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { type GroupAccess, patiently } from '../../group/access';
import { readGroup } from '../../group/group';
import { keyOf, parseKeys } from '../../group/placement';
import { serverTimeMs } from '../../group/server-time';
import { listed, quoted } from '../../support/text';
import { until } from '../../support/wait';
import { nodeName } from '../../zookeeper/node-name';
import { decode } from '../../zookeeper/record';
import { RecordNode } from '../../zookeeper/record-node';
import type { JobHistoryEntry } from '../job.types';
import {
  cancelled,
  cancelledPart,
  isUnderWay,
  removed,
  withoutHistory,
  withTrigger,
} from '../record/edits';
import { historyOf } from '../record/history';
import { failurePath, withStack } from '../record/last-failure';
import {
  attemptOf,
  JobRecord,
  type RunRecord,
  ShardRecord,
  toHistoryEntry,
  type Trigger,
  waitingOf,
} from '../record/records';
import { mayHaveHappened, newerFormat, UnknownJobError } from './errors';
import { type LastFailure, readLastFailures } from './last-failures';
import { deleteJob, forgottenJobs } from './prune';
import { readAllJobs } from './read-jobs';

/** The first records of jobs that the caller knows, which their owners may not have written yet. */
export interface LocalJobs {
  readonly jobs: readonly { readonly name: string }[];
  firstRecord(name: string): JobRecord | undefined;
}

interface Located {
  readonly path: string;
  readonly record: JobRecord;
}

type Change = (record: JobRecord, serverMs: number) => JobRecord | undefined;

export class JobAdmin {
  constructor(
    private readonly access: GroupAccess,
    private readonly local?: LocalJobs,
  ) {}

  history(name: string, shard?: number): Promise<JobHistoryEntry[]> {
    const { client } = this.access;
    return patiently(this.access, async () => {
      const { path, record } = await this.require(name);
      const present = (stored: RunRecord = { history: [] }): Promise<JobHistoryEntry[]> =>
        withStack(client, failurePath(path, shard), historyOf(stored).map(toHistoryEntry));
      if (shard === undefined) return present(record);
      if (!Number.isInteger(shard) || shard < 0 || shard >= (record.shards ?? 0)) {
        throw new Error(
          `Job ${quoted(name)} has ${record.shards ?? 'no'} shards: none is ${shard}.`,
        );
      }
      return present(decode(ShardRecord, (await client.get(`${path}/${shard}`))?.data).record);
    });
  }

  lastFailures(name: string): Promise<LastFailure[]> {
    return patiently(this.access, async () => {
      const { path, record } = await this.require(name);
      return readLastFailures(this.access.client, path, record);
    });
  }

  /** Rejects if there is no such job. */
  async recordOf(name: string): Promise<JobRecord> {
    return (await this.require(name)).record;
  }

  /** Whether a run is under way, or waits for its retry or its owner. */
  async isUnfinished(name: string): Promise<boolean> {
    const record = (await this.locate(name))?.record;
    return Boolean(record && (record.claim ?? record.pending ?? waitingOf(record)[0]));
  }

  /** Gives the trigger's id. */
  async trigger(
    name: string,
    { tick, data }: Pick<Trigger, 'tick' | 'data'> = {},
  ): Promise<string> {
    const id = randomUUID().slice(-12);
    await patiently(this.access, async (signal) => {
      if (data !== undefined) await this.refuseOldRunners(name, 'would run it without its data');
      await this.edit(name, await this.require(name), signal, (record, at) => {
        if (tick !== undefined && tick > Math.max(at, record.through, this.access.clock.wallMs())) {
          throw new Error(
            `Job ${quoted(name)}: "scheduledAt" is in the future. For a later run, store a schedule with "at".`,
          );
        }
        return withTrigger(record, { id, at, tick, data });
      });
    });
    return id;
  }

  /** The entry of the trigger's last attempt, once there will be no other. */
  async ended(name: string, id: string, signal: AbortSignal): Promise<JobHistoryEntry> {
    const { client, clock } = this.access;
    const changes = new EventEmitter();
    const release = clock.hold();
    let node: RecordNode<JobRecord> | undefined;
    try {
      const path = (await client.persist(() => this.locate(name), signal))?.path;
      const watched = (node =
        path === undefined ? undefined : new RecordNode(client, path, JobRecord));
      while (watched && !signal.aborted) {
        const record = (
          await client.persist(() => watched.find(() => changes.emit('change')), signal)
        )?.record;
        if (!record || !isUnderWay(record, id)) {
          const entry = record && historyOf(record).find(({ trigger }) => trigger === id);
          if (!entry) break;
          const [shown] = await withStack(client, failurePath(watched.path), [
            toHistoryEntry(entry),
          ]);
          return shown!;
        }
        await until([changes], () => !watched.known, { signal });
      }
      throw new Error(`Job ${quoted(name)} has no record of that run any more.`);
    } catch (error) {
      throw signal.aborted ? signal.reason : error;
    } finally {
      node?.forget();
      release();
    }
  }

  pause(name: string): Promise<void> {
    return this.repeatably(name, (record) =>
      record.paused ? undefined : { ...record, paused: true },
    );
  }

  resume(name: string): Promise<void> {
    return this.repeatably(name, (record, resumedAt) =>
      record.paused ? { ...record, paused: undefined, resumedAt } : undefined,
    );
  }

  cancel(name: string, force = false): Promise<void> {
    let meant: Located | undefined;
    return patiently(this.access, async (signal) => {
      // Read once, so that a repeat after a lost connection does not cancel a later run.
      meant ??= await this.require(name);
      const { claim } = meant.record;
      if (claim && !force) {
        await this.refuseOldRunners(name, 'cannot be told to abort. Cancel by force');
      }
      await this.edit(name, meant, signal, (record) => cancelled(record, claim?.id, force));
      if (!claim?.deal) return;
      const { serial, shards } = claim.deal;
      await this.editParts(meant.path, shards, signal, (record) =>
        cancelledPart(record, serial, attemptOf(claim), force),
      );
      await this.access.edits.announce(name, signal);
    }).catch(this.explain(name));
  }

  /** True if there was such a schedule. */
  unschedule(name: string): Promise<boolean> {
    let wasThere = false;
    return patiently(this.access, async (signal) => {
      const found = await this.locate(name);
      if (found && found.record.handler === undefined) {
        throw new Error(
          `Job ${quoted(name)} is declared in code, and is no stored schedule. Pause it, or remove it there.`,
        );
      }
      wasThere ||= found !== undefined;
      if (found) {
        await this.edit(name, found, signal, removed);
        await this.editParts(found.path, found.record.shards ?? 0, signal, withoutHistory);
      } else await this.access.edits.announce(name, signal);
      return wasThere;
    }).catch(this.explain(name));
  }

  /** Deletes the jobs that no member knows and that were last written long ago. Gives their names. */
  prune(olderThanMs: number, dryRun: boolean): Promise<string[]> {
    const { bulkClient: client, layout } = this.access;
    return patiently(this.access, async () => {
      const forgotten = await forgottenJobs(client, layout);
      const nowMs = await serverTimeMs(client, layout);
      const old = forgotten.filter(({ stat }) => nowMs - stat.mtimeMs >= olderThanMs);
      const names = await Promise.all(
        old.map(async (job) => (dryRun || (await deleteJob(client, job)) ? [job.record.name] : [])),
      );
      return names.flat();
    });
  }

  private repeatably(name: string, change: Change): Promise<void> {
    return patiently(this.access, async (signal) =>
      this.edit(name, await this.require(name), signal, change),
    ).catch(this.explain(name));
  }

  private explain(name: string): (error: unknown) => never {
    return (error) => {
      throw mayHaveHappened(`Job ${quoted(name)}`, error);
    };
  }

  private async edit(
    name: string,
    { path }: Located,
    signal: AbortSignal,
    change: Change,
  ): Promise<void> {
    const { client, layout, edits } = this.access;
    const serverMs = await serverTimeMs(client, layout);
    await new RecordNode(client, path, JobRecord).update(({ kind, record }) => {
      if (kind === 'newer') throw newerFormat(name);
      // Not the record that was just read: if it is gone, its claim must not come back.
      const current =
        record ?? (path.startsWith(layout.jobs) ? this.local?.firstRecord(name) : undefined);
      if (current && (!current.removed || change === removed)) return change(current, serverMs);
      throw new Error(`Job ${quoted(name)} has just been deleted.`);
    }, signal);
    await edits.announce(name, signal);
  }

  private async editParts(
    path: string,
    shards: number,
    signal: AbortSignal,
    change: (record: ShardRecord | undefined) => ShardRecord | undefined,
  ): Promise<void> {
    const edits = Array.from({ length: shards }, (_, index) =>
      new RecordNode(this.access.client, `${path}/${index}`, ShardRecord).update(
        ({ kind, record }) => (kind === 'newer' ? undefined : change(record)),
        signal,
      ),
    );
    await Promise.all(edits);
  }

  /** 0.1.0 knows no data and no cancelling. */
  private async refuseOldRunners(name: string, consequence: string): Promise<void> {
    const { members } = await readGroup(this.access.client, this.access.layout);
    const keys = [keyOf(name, 'master'), keyOf(name, 'spread')];
    const old = members.filter(
      ({ record }) => !record.level && parseKeys(record.jobs).some((key) => keys.includes(key)),
    );
    if (old.length === 0) return;
    const ids = listed(old.map(({ record }) => record.id));
    throw new Error(
      `Job ${quoted(name)} is also on ${ids}, whose nestjs-zk-leader 0.1.0 ${consequence}, or finish the deploy first.`,
    );
  }

  /** A stored schedule comes before a declared job, whose record may be left over. */
  private async locate(name: string): Promise<Located | undefined> {
    const { client, layout } = this.access;
    const paths = [layout.schedules, layout.jobs].map((parent) => `${parent}/${nodeName(name)}`);
    const [, ...znodes] = await Promise.all([
      client.sync(layout.jobs),
      ...paths.map((path) => client.get(path)),
    ]);
    for (const [index, znode] of znodes.entries()) {
      const { kind, record } = decode(JobRecord, znode?.data);
      if (kind === 'newer') throw newerFormat(name);
      if (record && !record.removed) return { path: paths[index]!, record };
    }
    const record = this.local?.firstRecord(name);
    return record && { path: paths[1]!, record };
  }

  private async require(name: string): Promise<Located> {
    const found = await this.locate(name);
    if (found) return found;
    const stored = await readAllJobs(this.access.bulkClient, this.access.layout);
    const names = [...stored, ...(this.local?.jobs ?? [])].map((job) => job.name);
    throw new UnknownJobError(name, [...new Set(names)].toSorted());
  }
}

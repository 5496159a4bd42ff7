/**
 * Reads and edits a group's jobs from anywhere. An edit goes into the job's own record, so it holds
 * whoever owns the job, now or later. The command that goes with it has the owner look.
 */
import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { type GroupAccess, retryBriefly } from '../group/access';
import { serverTimeMs } from '../group/server-time';
import { ON_TIME_MS, START_WITHIN_MS } from '../jobs/job';
import type { JobHistoryEntry } from '../jobs/job.types';
import { type Cancellation, cancelled, cancelledPart, isMeant } from '../jobs/record/edits';
import { historyOf } from '../jobs/record/history';
import { JobNode, type WriteOptions } from '../jobs/record/job-node';
import { JobRecord, type RunMark, type RunRecord, ShardRecord } from '../jobs/record/records';
import { shownEntries } from '../jobs/record/shown-entries';
import {
  hasLapsed,
  hasTrigger,
  isUnderWay,
  newTrigger,
  renewed,
  type TriggerRequest,
  twinOf,
  withTrigger,
} from '../jobs/record/triggers';
import { InvalidRequestError, UnknownJobError } from '../support/call-errors';
import { sleep } from '../support/clock';
import { quoted } from '../support/text';
import { until } from '../support/wait';
import { type Content, decode, newerFormat } from '../zookeeper/record';
import { RecordNode } from '../zookeeper/record-node';
import { type LastFailure, readLastFailures, readTaskFailures } from './last-failures';
import { type Found, type Located, lookUp } from './look-up';
import { removeSchedule } from './removal';

/** What the caller's own replica knows. */
export interface LocalJobs {
  /** Of a job whose owner may not have written it yet. */
  firstRecord(name: string): JobRecord | undefined;
  timeOf(name: string): number;
  hasStarted(claimId: string): boolean;
}

export type Cancelled = 'cancelled' | 'stuck' | 'nothing';

type Change = (record: JobRecord, serverMs: number) => JobRecord | undefined;

/** For clocks that tick at different rates. */
const START_MARGIN = 1.05;

export class JobAdmin {
  constructor(
    private readonly access: GroupAccess,
    private readonly local?: LocalJobs,
  ) {}

  history(name: string, shard?: number): Promise<JobHistoryEntry[]> {
    const { client } = this.access;
    return retryBriefly(this.access, async () => {
      const { path, record } = await this.require(name);
      const present = (stored: RunRecord = { history: [] }): Promise<JobHistoryEntry[]> =>
        shownEntries(this.access, path, historyOf(stored), shard);
      if (shard === undefined) return present(record);
      if (!Number.isInteger(shard) || shard < 0 || shard >= (record.shards ?? 0)) {
        throw new InvalidRequestError(
          'shard',
          `Job ${quoted(name)} has ${record.shards ?? 'no'} shards: none is ${shard}.`,
        );
      }
      return present(decode(ShardRecord, (await client.get(`${path}/${shard}`))?.data).record);
    });
  }

  /** Of a job, or of the partitions of a task. */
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

  /** Gives the trigger's id, or that of one which waits for the same. */
  async trigger(name: string, request: TriggerRequest = {}): Promise<string> {
    const id = randomUUID().slice(-12);
    const { tick } = request;
    let twin: string | undefined;
    await retryBriefly(this.access, async (signal) => {
      const found = await this.require(name);
      await this.edit(
        name,
        found,
        signal,
        (record, serverMs) => {
          if (twin === undefined || hasLapsed(record, twin)) {
            twin = hasTrigger(record, id) ? id : twinOf(record, request);
          }
          if (twin !== undefined) return twin === id ? undefined : renewed(record, twin, serverMs);
          if (
            tick !== undefined &&
            tick > Math.max(serverMs, record.through, this.access.clock.wallMs())
          ) {
            throw new InvalidRequestError(
              'scheduledAt',
              `Job ${quoted(name)}: "scheduledAt" is in the future. For a later run, store a schedule with "at".`,
            );
          }
          return withTrigger(record, newTrigger(record, id, serverMs, request));
        },
        { share: 'call' },
      );
    });
    return twin ?? id;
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
          return (await shownEntries(this.access, watched.path, [entry]))[0]!;
        }
        await until([changes], () => !watched.known, { signal });
      }
      throw new UnknownJobError(name, `Job ${quoted(name)} has no record of that run any more.`);
    } catch (error) {
      throw signal.aborted ? signal.reason : error;
    } finally {
      node?.forget();
      release();
    }
  }

  /** Of the jobs that have the name, whichever runs now or after the next deploy. False if they were so already. */
  async setPaused(
    name: string,
    { stored, declared }: Found,
    isPaused: boolean,
    signal: AbortSignal,
  ): Promise<boolean> {
    const change: Change = (record, serverMs) => {
      if (Boolean(record.paused) === isPaused) return undefined;
      if (!isPaused) return { ...record, paused: undefined, resumedAt: serverMs };
      // The ticks of an earlier pause may have yet to be recorded.
      const pausedAt =
        record.resumedAt === undefined ? Math.min(this.nowMs(name), serverMs) : record.pausedAt;
      return { ...record, paused: true, pausedAt };
    };
    let isChanged = false;
    for (const job of [stored, declared]) {
      if (job && (await this.edit(name, job, signal, change))) isChanged = true;
    }
    return isChanged;
  }

  /** `stuck`: its run was aborted long ago, and only force would end it. */
  cancel(name: string, force = false): Promise<Cancelled> {
    const calledAtMs = this.nowMs(name);
    let found: Located | undefined;
    let split: RunMark | undefined;
    let hasAny = false;
    return retryBriefly(this.access, async (signal) => {
      // Read once, so that a repeat after a lost connection does not cancel a later run.
      const job = (found ??= await this.require(name));
      await this.edit(name, job, signal, (record, serverMs) => {
        // A caller whose clock is ahead must not cancel ticks that are yet to come.
        const dueMs = Math.min(calledAtMs, serverMs + ON_TIME_MS);
        const meant: Cancellation = { found: job.record, dueMs, force };
        split = record.claim?.deal && isMeant(record.claim, meant) ? record.claim : undefined;
        const next = cancelled(record, meant);
        hasAny ||= next !== undefined || record.claim !== undefined;
        return next;
      });
      const result = job.record.claim?.stuck && !force ? 'stuck' : hasAny ? 'cancelled' : 'nothing';
      if (!split?.deal) return result;
      const [attempt, { serial, shards }] = [split, split.deal];
      await this.editParts(name, job.path, shards, signal, (record, index) =>
        attempt.parts?.done.includes(index)
          ? undefined
          : cancelledPart(record, serial, attempt, force),
      );
      return result;
    });
  }

  /** True if there was such a schedule. Once it has resolved, no run of the schedule starts. */
  unschedule(name: string): Promise<boolean> {
    const { access } = this;
    let found: Located | undefined;
    return retryBriefly(access, async (signal) => {
      const { stored, declared, removed: rest } = await this.lookUp(name);
      if (!found && !stored && declared) {
        throw new InvalidRequestError(
          'name',
          `Job ${quoted(name)} is declared in code, and is no stored schedule. Pause it, or remove it there.`,
        );
      }
      // Whoever has removed it may have died halfway, or may still be waiting for its runner.
      found ??= stored ?? rest;
      if (!found) return false;
      const claims = await removeSchedule(access, name, found.path, signal);

      // A runner that has yet to hear of this may still call the handler, but only for so long.
      const waits = claims.map(({ id, startWithinMs = START_WITHIN_MS }) =>
        this.local?.hasStarted(id) ? 0 : startWithinMs,
      );
      if (waits.some(Boolean)) await sleep(access.clock, Math.max(...waits) * START_MARGIN);
      return !found.record.removed;
    });
  }

  private nowMs(name: string): number {
    return this.local?.timeOf(name) ?? this.access.clock.wallMs();
  }

  /** False if there was nothing to change. */
  async edit(
    name: string,
    { path }: Located,
    signal: AbortSignal,
    change: Change,
    { share }: Pick<WriteOptions, 'share'> = {},
  ): Promise<boolean> {
    const { client, layout } = this.access;
    const isDeclared = path.startsWith(layout.jobs);
    const node = new JobNode(this.access, path, JobRecord);
    const [serverMs, found] = await Promise.all([serverTimeMs(client, layout), node.find()]);
    const apply = ({ kind, record }: Content<JobRecord>): JobRecord | undefined => {
      if (kind === 'newer') throw newerFormat(`Job ${quoted(name)}`);
      // Not the record that was just read: if it is gone, its claim must not come back.
      const current = record ?? (isDeclared ? this.local?.firstRecord(name) : undefined);
      if (current && !current.removed) return change(current, serverMs);
      throw new UnknownJobError(name);
    };
    if (!found && !isDeclared) return Boolean(apply({ kind: 'empty' }));
    return node.update(apply, signal, { edited: name, share });
  }

  private async editParts(
    name: string,
    path: string,
    shards: number,
    signal: AbortSignal,
    change: (record: ShardRecord | undefined, index: number) => ShardRecord | undefined,
  ): Promise<void> {
    const edits = Array.from({ length: shards }, async (_, index) => {
      const node = new JobNode(this.access, `${path}/${index}`, ShardRecord);
      if (!(await node.find()) && !change(undefined, index)) return;
      await node.update(
        ({ kind, record }) => (kind === 'newer' ? undefined : change(record, index)),
        signal,
        { edited: name },
      );
    });
    await Promise.all(edits);
  }

  private async locate(name: string): Promise<Located | undefined> {
    const found = await this.lookUp(name);
    return found.kind === 'stored' || found.kind === 'declared' ? found[found.kind] : undefined;
  }

  async require(name: string): Promise<Located> {
    const found = await this.locate(name);
    if (!found) throw new UnknownJobError(name);
    return found;
  }
}

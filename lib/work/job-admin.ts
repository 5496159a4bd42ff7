/**
 * Reads and edits a group's jobs from anywhere. An edit goes into the job's own record, so it holds
 * whoever owns the job, now or later. The command that goes with it has the owner look.
 */
import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { type GroupAccess, retryBriefly } from '../group/access';
import type { Payer } from '../group/budget';
import { serverTimeMs } from '../group/server-time';
import type { JobHistoryEntry } from '../jobs/job.types';
import { START_WITHIN_MS } from '../jobs/limits';
import { findEntry } from '../jobs/state/history';
import { historyOf } from '../jobs/state/packed-history';
import {
  type Attempt,
  attemptsOf,
  BLANK_SHARD,
  hasTrigger,
  isUnderWay,
  type JobRecord,
  ON_TIME_MS,
} from '../jobs/state/record';
import { step } from '../jobs/state/step';
import { type TriggerRequest, twinOf } from '../jobs/state/triggers';
import { SHARD_CODEC } from '../jobs/store/codec';
import { JobNode } from '../jobs/store/job-node';
import { shownEntries } from '../jobs/store/shown-entries';
import type { JobClock } from '../jobs/time/job-time';
import { InvalidRequestError, UnknownJobError } from '../support/call-errors';
import { sleep } from '../support/clock';
import { quoted } from '../support/text';
import { until } from '../support/wait';
import { pathIn } from '../zookeeper/node-name';
import { type Content, newerFormat } from '../zookeeper/record';
import type { Reading } from '../zookeeper/record-node';
import { readShardOf } from './footprint';
import { type LastFailure, readLastFailures, readTaskFailures } from './last-failures';
import { type Found, type Located, lookUp } from './look-up';
import { removeSchedule } from './removal';

/** What the caller's own replica knows. */
export interface LocalJobs {
  readonly time: JobClock;
  /** Of a job whose owner may not have written it yet. */
  firstRecord(name: string): JobRecord | undefined;
  hasStarted(claimId: string): boolean;
}

/** `dropped`: it had only work that waited. `stuck`: its run was aborted long ago, and only force would end it. */
export type Cancelled = 'aborted' | 'forced' | 'dropped' | 'stuck' | 'nothing';

/** Throws if the record is not the one that the caller means. */
type Check = (record: JobRecord) => void;

/** Gives the very same record if there is nothing to change. */
type Change = (record: JobRecord, serverMs: number, writtenAtMs: number) => JobRecord;

/** For clocks that tick at different rates. */
const START_MARGIN = 1.05;

export class JobAdmin {
  constructor(
    private readonly access: GroupAccess,
    private readonly local?: LocalJobs,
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
  async trigger(name: string, request: TriggerRequest = {}, check?: Check): Promise<string> {
    const ownId = randomUUID().slice(-12);
    let id = ownId;
    const change: Change = (record, serverMs) => {
      // The write has landed, and its reply was lost.
      if (hasTrigger(record, id)) return record;
      check?.(record);
      if (request.tick! > Math.max(serverMs, record.through, this.access.clock.wallMs())) {
        throw new InvalidRequestError(
          'scheduledAt',
          `Job ${quoted(name)}: "scheduledAt" is in the future. For a later run, store a schedule with "at".`,
        );
      }
      id = twinOf(record, request)?.trigger ?? ownId;
      return step(record, { type: 'ask', id, ...request }, serverMs);
    };
    await retryBriefly(this.access, async (signal) =>
      this.edit(name, await this.require(name), signal, change, 'call'),
    );
    return id;
  }

  /** The entry of the trigger's last attempt, once there will be no other. */
  async ended(name: string, id: string, signal: AbortSignal): Promise<JobHistoryEntry> {
    const { client, clock } = this.access;
    const changes = new EventEmitter();
    const release = clock.hold();
    let node: JobNode | undefined;
    try {
      const path = (await client.persist(() => this.locate(name), signal))?.path;
      const watched = (node = path === undefined ? undefined : new JobNode(this.access, path));
      while (watched && !signal.aborted) {
        const record = (
          await client.persist(() => watched.find(() => changes.emit('change')), signal)
        )?.record;
        if (!record || !isUnderWay(record, id)) {
          const entry = record && findEntry(record, ({ trigger }) => trigger === id);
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
    // Neither clock alone may put the end of a pause into the future, whose ticks it would skip.
    const change: Change = (record, serverMs) =>
      step(record, { type: isPaused ? 'pause' : 'resume' }, Math.min(this.nowMs(name), serverMs));
    let isChanged = false;
    for (const job of [stored, declared]) {
      if (job && (await this.edit(name, job, signal, change))) isChanged = true;
    }
    return isChanged;
  }

  /** With `check`, it ends only the run that the check has seen, and not even a retry that follows it. */
  cancel(name: string, force = false, check?: Check): Promise<Cancelled> {
    const calledAtMs = this.nowMs(name);
    const mode = force ? 'force' : 'abort';
    let found: Located | undefined;
    let checked: JobRecord | undefined;
    let result: Cancelled = 'nothing';
    return retryBriefly(this.access, async (signal) => {
      // Read once, so that a repeat after a lost connection does not cancel a later run.
      const job = (found ??= await this.require(name));
      let cancelled = job.record;
      await this.edit(name, job, signal, (record, serverMs) => {
        // A caller whose clock is ahead must not cancel ticks that are yet to come.
        const dueMs = Math.min(calledAtMs, serverMs + ON_TIME_MS);
        const { run } = record;
        // Only once, since a write whose reply was lost may have changed what it looks at.
        if (!checked) check?.(record);
        checked ??= record;
        const isMeant =
          run && (check ? run.id === checked.run?.id : wasOwed(run.attempt, job.record, dueMs));
        cancelled = step(record, { type: 'cancel', dueMs, run: isMeant ? mode : 'keep' }, serverMs);
        if (isMeant) result = force ? 'forced' : run.isStuck ? 'stuck' : 'aborted';
        else if (cancelled !== record && result === 'nothing') result = 'dropped';
        return cancelled;
      });
      if (cancelled.run?.split && cancelled.run.isCancelled) {
        await this.cancelShards(job.path, cancelled, mode, signal);
      }
      return result;
    });
  }

  /** As `removeStored`, but it refuses the name of a declared job. */
  async unschedule(name: string, isMeant?: (record: JobRecord) => boolean): Promise<boolean> {
    const { stored, declared, removed } = await retryBriefly(this.access, () => this.lookUp(name));
    if (!stored && declared) {
      throw new InvalidRequestError(
        'name',
        `Job ${quoted(name)} is declared in code, and is no stored schedule. Pause it, or remove it there.`,
      );
    }
    // Whoever has removed it may have died halfway, or may still be waiting for its runner.
    return (stored ?? removed) !== undefined && this.removeStored(name, isMeant);
  }

  /** True if there was such a schedule, and it was meant. Once it has resolved, no run of the schedule starts. */
  removeStored(name: string, isMeant?: (record: JobRecord) => boolean): Promise<boolean> {
    const { access } = this;
    const path = pathIn(access.layout.schedules, name);
    let wasThere = false;
    const mayRemove = (record: JobRecord): boolean => (wasThere = isMeant?.(record) ?? true);
    return retryBriefly(access, async (signal) => {
      const runs = await removeSchedule(access, name, path, signal, mayRemove);

      // A runner that has yet to hear of this may still call the handler, but only for so long.
      const waits = runs.map(({ id, startWithinMs = START_WITHIN_MS }) =>
        this.local?.hasStarted(id) ? 0 : startWithinMs,
      );
      if (waits.some(Boolean)) await sleep(access.clock, Math.max(...waits) * START_MARGIN);
      return wasThere;
    });
  }

  /** False if there was nothing to change. With a `payer`, it is refused if the group has no room for it. */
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
      // Not the record that was looked up before: if that is gone, its claim must not come back.
      const current = record ?? (isDeclared ? this.local?.firstRecord(name) : undefined);
      if (!current || current.isRemoved) throw new UnknownJobError(name);
      const changed = change(current, serverMs, stat.mtimeMs);
      return changed === current ? undefined : changed;
    };
    return node.update(apply, signal, { edited: name, payer });
  }

  async require(name: string): Promise<Located> {
    const found = await this.locate(name);
    if (!found) throw new UnknownJobError(name);
    return found;
  }

  private nowMs(name: string): number {
    return this.local?.time.nowMs(name) ?? this.access.clock.wallMs();
  }

  /** A shard that has yet to take up the split does so now, to be cancelled. */
  private async cancelShards(
    path: string,
    job: JobRecord,
    run: 'abort' | 'force',
    signal: AbortSignal,
  ): Promise<void> {
    const { split, attempt } = job.run!;
    const change = ({ kind, record = BLANK_SHARD }: Content<JobRecord>): JobRecord | undefined => {
      if (kind === 'newer' || record.splitSerial > split!.serial) return undefined;
      const cancelled = step(
        step(record, { type: 'assign', job }, 0),
        { type: 'cancel', dueMs: 0, run },
        0,
      );
      return cancelled === record ? undefined : cancelled;
    };
    const indices = Array.from({ length: split!.shards }, (_, index) => index);
    await Promise.all(
      indices
        .filter((index) => !attempt.parts?.done.includes(index))
        .map((index) =>
          new JobNode(this.access, `${path}/${index}`, SHARD_CODEC).update(change, signal, {
            edited: job.name,
          }),
        ),
    );
  }

  private async locate(name: string): Promise<Located | undefined> {
    const found = await this.lookUp(name);
    return found.kind === 'stored' || found.kind === 'declared' ? found[found.kind] : undefined;
  }
}

/** Whether the attempt ran or waited when the record was as `then`. It may have started since. */
function wasOwed({ tick, trigger }: Attempt, then: JobRecord, dueMs: number): boolean {
  return (
    (trigger === undefined && tick <= dueMs) || attemptsOf(then).some((each) => each.tick === tick)
  );
}

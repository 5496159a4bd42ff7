/**
 * Deletes records without being asked. These are the stored schedules that finished long ago or
 * have to make room, and the records of declared jobs that no replica has any more.
 */
import type { MemberContext } from '../claims/member-context';
import type { GroupAccess } from '../group/access';
import { serverTimeMs } from '../group/server-time';
import type { JobRunner } from '../jobs/job-runner';
import { MAX_JOBS, MAX_SCHEDULES } from '../jobs/limits';
import { clearableAtMs, expiresAtMs, isFinished, lastTimeOf } from '../jobs/state/expiry';
import type { JobRecord } from '../jobs/state/record';
import { JOB_CODEC } from '../jobs/store/codec';
import { markSchedules } from '../jobs/store/schedules-record';
import type { CatalogEntry } from '../jobs/stored/catalog-entry';
import { sleep } from '../support/clock';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { type Reading, RecordNode } from '../zookeeper/record-node';
import { deleteRecord } from './footprint';
import { findForgotten } from './prune';

/** A listing of this many names still fits into the 1 MB that other ZooKeeper clients accept. */
const MAX_RECORDS = 1.5 * MAX_JOBS;
const RECORDS_AFTER_SWEEP = 1.2 * MAX_JOBS;
const SWEEP_DELAY_MS = 1000;

const READ_AT_ONCE = 200;
/**
 * `makeRoom` frees about this share of `MAX_SCHEDULES` at a time, unless more is wanted. The share
 * is small because calls wait meanwhile.
 */
const CLEARED_FRACTION = 0.02;
const FULL_FOR_MS = 1000;
/**
 * A one-off that is overdue cannot be cleared away yet, so it is looked at after the other
 * candidates. It stays behind them for as long as it has been overdue, but for this long at most.
 */
const MAX_OVERDUE_MS = 120_000;
/** How long the server's clock is given to catch up with this host's. */
const SKEW_WAIT_MS = 60_000;

type ReadSchedule = Reading<JobRecord> & { readonly entry: CatalogEntry; readonly path: string };

export class Collector {
  private readonly sweeping: SerialLoop;
  private readonly expiring: SerialLoop;
  /**
   * For each entry that was found unfinished: until when `findFinished` looks at it last, on the
   * server's clock.
   */
  private readonly deferredUntilMs = new WeakMap<CatalogEntry, number>();
  private fullUntilMs = 0;

  constructor(
    private readonly context: MemberContext,
    private readonly access: GroupAccess,
    private readonly jobs: JobRunner,
  ) {
    this.sweeping = new SerialLoop(context.clock, () => this.sweep(), context.onError);
    this.expiring = new SerialLoop(context.clock, () => this.expire(), context.onError);
    jobs.on('record added', this.sweeping.wake);
    jobs.stored.on('expiring', this.expiring.wake);
  }

  stop(): void {
    this.sweeping.stop();
    this.expiring.stop();
  }

  /**
   * Has the catalog read the group's schedules now, so that the callers of `makeRoom` do not have
   * to wait for that reading.
   */
  prepare(): void {
    this.jobs.stored.keepOpen();
  }

  /** Clears away finished schedules, oldest first. Gives false if it has found none to clear. */
  async makeRoom(wanted: number, signal: AbortSignal): Promise<boolean> {
    const { client, layout, clock } = this.access;
    this.prepare();
    await this.jobs.stored.catalog.catchUp();
    const finished = await this.findFinished(wanted, await serverTimeMs(client, layout));
    // The newer half stays unless more room is wanted. Otherwise `clearedThrough` would move so far
    // that calls which are on their way would be refused as too old.
    const doomed = finished.slice(0, Math.max(wanted, finished.length / 2));
    const clearedThrough = Math.max(...doomed.map(({ record }) => lastTimeOf(record)));
    if (clearedThrough > -Infinity) await markSchedules(this.access, { clearedThrough }, signal);
    await Promise.all(doomed.map((schedule) => this.clear(schedule)));
    if (doomed.length === 0) this.fullUntilMs = clock.monoMs() + FULL_FOR_MS;
    return doomed.length > 0;
  }

  /**
   * Gives finished schedules, oldest first. Once it has `wanted` of them, it stops reading at the
   * first batch in which most schedules have yet to run.
   */
  private async findFinished(wanted: number, serverMs: number): Promise<ReadSchedule[]> {
    const [first, last]: [CatalogEntry[], CatalogEntry[]] = [[], []];
    for (const entry of this.jobs.stored.catalog.entries.values()) {
      if (entry.clearableAtMs > serverMs) continue;
      ((this.deferredUntilMs.get(entry) ?? 0) > serverMs ? last : first).push(entry);
    }
    const lists = this.access.clock.monoMs() < this.fullUntilMs ? [first] : [first, last];
    const candidates = lists.flatMap((list) =>
      list.toSorted((a, b) => a.clearableAtMs - b.clearableAtMs || 0),
    );
    const finished: ReadSchedule[] = [];
    const enough = 2 * Math.max(wanted, MAX_SCHEDULES * CLEARED_FRACTION);
    for (let from = 0; from < candidates.length && finished.length < enough; from += READ_AT_ONCE) {
      const some = await this.read(candidates.slice(from, from + READ_AT_ONCE));
      const found = some.filter((schedule) => {
        const overdueMs = serverMs - clearableAtMs(schedule);
        if (overdueMs >= 0 && isFinished(schedule.record)) return true;
        this.deferredUntilMs.set(schedule.entry, serverMs + Math.min(overdueMs, MAX_OVERDUE_MS));
        return false;
      });
      finished.push(...found);
      if (found.length < some.length / 2 && finished.length >= wanted) break;
    }
    return finished.toSorted((a, b) => Math.sign(lastTimeOf(a.record) - lastTimeOf(b.record)) || 0);
  }

  /**
   * Deletes the schedules that have expired by the server's clock. That clock also decides when a
   * one-off is too old to be stored. If the record went sooner, repeating the call that stored the
   * one-off would run it again.
   */
  private async expire(): Promise<NextStep> {
    const { client, layout, clock } = this.access;
    const { expiring, catalog } = this.jobs.stored;
    const due = expiring.take(clock.wallMs(), READ_AT_ONCE);
    try {
      const serverMs = due.length > 0 ? await serverTimeMs(client, layout) : 0;
      const expire = async (schedule: ReadSchedule): Promise<void> => {
        const { entry, record, stat } = schedule;
        const atMs = schedule.text ? Infinity : expiresAtMs(record, stat.mtimeMs);
        if (atMs <= serverMs) return this.clear(schedule);
        // The schedule has been edited since it was filed, or this host's clock is ahead. An edit
        // files the entry anew, so the entry is put back only if it is neither filed nor open.
        const isStill = atMs < Infinity && !entry.table && !entry.job;
        if (isStill) expiring.put(entry, Math.max(atMs, clock.wallMs() + SKEW_WAIT_MS));
      };
      await Promise.all((await this.read(due)).map(expire));
    } catch (error) {
      catalog.reread(due.map(({ segment }) => segment));
      throw error;
    }
    return Math.max(expiring.firstMs - clock.wallMs(), 1);
  }

  private async read(entries: CatalogEntry[]): Promise<ReadSchedule[]> {
    const { client, layout } = this.access;
    const schedules = entries.map(async (entry): Promise<ReadSchedule[]> => {
      const path = `${layout.schedules}/${entry.segment}`;
      const reading = await new RecordNode(client, path, JOB_CODEC).find();
      if (!reading) this.jobs.stored.catalog.reread([entry.segment]);
      return reading ? [{ ...reading, entry, path }] : [];
    });
    return (await Promise.all(schedules)).flat();
  }

  private async clear(schedule: ReadSchedule): Promise<void> {
    const name = schedule.record?.name;
    const isAnnounced = (await deleteRecord(this.access, schedule, name)) && name !== undefined;
    if (!isAnnounced) this.jobs.stored.catalog.reread([schedule.entry.segment]);
  }

  /** Keeps declared jobs that come and go from filling ZooKeeper. */
  private async sweep(): Promise<NextStep> {
    const { bulkClient, layout, clock } = this.access;
    await sleep(clock, SWEEP_DELAY_MS);
    const count = (await bulkClient.stat(layout.jobs))?.childCount ?? 0;
    if (count <= MAX_RECORDS) return undefined;
    // A pause is someone's decision, so the records of paused jobs are deleted last.
    const doomed = (await findForgotten(this.access)).jobs
      .toSorted(
        (a, b) =>
          Number(a.record.pausedAt !== undefined) - Number(b.record.pausedAt !== undefined) ||
          a.stat.mzxid - b.stat.mzxid,
      )
      .slice(0, count - RECORDS_AFTER_SWEEP);
    const deleted = (await Promise.all(doomed.map((job) => deleteRecord(this.access, job)))).filter(
      Boolean,
    );
    if (deleted.length === 0) return undefined;
    this.context.log.log(
      `The group had ${count} job records. Pruned the oldest ${deleted.length} that no replica knows.`,
    );
    return 0;
  }
}

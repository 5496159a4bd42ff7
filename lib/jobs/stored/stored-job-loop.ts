import { keyOf } from '../../group/placement';
import { serverTimeMs } from '../../group/server-time';
import type { NextStep } from '../../support/serial-loop';
import { quoted } from '../../support/text';
import { complaintAbout } from '../../zookeeper/record';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import { DEFAULT_MISSED_WITHIN_MS, type Job } from '../job';
import { type Footing, JobLoop } from '../loop/job-loop';
import { Draft } from '../record/draft';
import { tryParse } from '../record/plan';
import type { JobRecord } from '../record/records';
import { Schedule } from '../time/schedule';
import { clearAway, expiresAtMs } from './expiry';
import type { Handler } from './handler';

/** In case a caller died between its edit and its command. Twice this is within `missedWithinMs`. */
const REREAD_MS = 120_000;
/** Those that are read within this time share a timer. */
const REREAD_STEP_MS = 250;

/** For a schedule that has not been read yet, or that this replica cannot run. */
const NO_JOB: Job = {
  name: '',
  key: keyOf('', 'disabled'),
  schedule: Schedule.of({ time: 0, zone: 'UTC' }),
  zoneIsPinned: true,
  missed: 'skip',
  missedWithinMs: 0,
  retries: 0,
  placement: 'spread',
  enabled: false,
  handler: () => {},
};

type Source = Pick<JobRecord, 'handler' | 'schedule'>;

export interface Catalog {
  handlerOf(name: string): Handler | undefined;
  /** The znode is gone. */
  drop(nodeName: string): undefined;
}

/** The loop of a stored schedule, whose job follows its record. */
export class StoredJobLoop extends JobLoop {
  isRemoved = false;
  private rereadAtMs = 0;
  /** What `job` was made from, or what the znode holds in place of a record. */
  private source: Source | Reading<JobRecord>['kind'] | undefined;

  constructor(
    context: JobContext,
    private readonly nodeName: string,
    private readonly catalog: Catalog,
  ) {
    super(context, NO_JOB, `${context.layout.schedules}/${nodeName}`);
  }

  override reload(): void {
    this.rereadAtMs = 0;
    super.reload();
  }

  protected get isUrgent(): boolean {
    return this.source !== undefined;
  }

  protected override async step(): Promise<NextStep> {
    const { clock } = this.context;
    const { record } = this.node;
    if (this.attempts.isReleasing) return undefined;
    const isDue = clock.monoMs() >= this.rereadAtMs;
    if (isDue) record.forget();
    if (isDue || this.isOwner()) {
      if (isDue) this.rereadAtMs = nextRereadMs(clock.monoMs());
      const reading = record.known ?? (await record.find().catch(this.rereadAtOnce));
      if (!reading) return this.catalog.drop(this.nodeName);
      if (await this.isOver(reading, isDue)) {
        this.leaveSlot();
        record.forget();
        return this.untilReread();
      }
    }
    return Math.min((await super.step()) ?? Infinity, this.untilReread());
  }

  protected footingOf({ record }: Reading<JobRecord>): Footing | undefined {
    // It was read again since `step` looked, and has changed.
    if (!record || record.removed || !isSource(this.source, record)) return undefined;
    const { placement, shards, schedule } = this.job;
    const draft = new Draft(record);
    if (record.shards !== shards) draft.set({ placement, shards });
    return { draft, schedule };
  }

  private readonly rereadAtOnce = (error: unknown): never => {
    this.rereadAtMs = 0;
    throw error;
  };

  private untilReread(): number {
    return Math.max(this.rereadAtMs - this.context.clock.monoMs(), 1);
  }

  protected override follow(reading: Reading<JobRecord>): void {
    const { log } = this.context;
    const { record, kind } = reading;
    const { path } = this.node.record;
    this.isRemoved = record?.removed === true;
    if (record ? isSource(this.source, record) : this.source === kind) return;
    this.leaveSlot();
    this.source = record ? sourceOf(record) : kind;
    this.job = record ? this.jobOf(record) : NO_JOB;
    this.node.job = this.job.name;
    if (kind === 'garbage') log.error(`The stored schedule ${path} is unreadable. Store it again.`);
    else if (kind === 'newer') log.warn(complaintAbout(path, reading)!);
  }

  /** Follows the record. True if there is nothing to run. */
  private isOver(reading: Reading<JobRecord>, isFresh: boolean): boolean | Promise<true> {
    const { clock } = this.context;
    const { record, stat, kind } = reading;
    this.follow(reading);
    const atMs = kind === 'garbage' || kind === 'newer' ? Infinity : expiresAtMs(record, stat);
    if (!isFresh || clock.wallMs() < atMs) return !record || atMs < Infinity;
    return this.deleteIfPast(atMs, reading);
  }

  /** By the server's clock, since the call that stored a single tick would run it again afterwards. */
  private async deleteIfPast(atMs: number, reading: Reading<JobRecord>): Promise<true> {
    const { link, layout, closed } = this.context;
    if ((await serverTimeMs(link.client, layout)) < atMs) return true;
    await clearAway(link.client, this.node.record.path, reading, closed);
    this.reload();
    return true;
  }

  private jobOf(record: JobRecord): Job {
    const { log } = this.context;
    const { name } = record;
    const handler = this.catalog.handlerOf(record.handler ?? '');
    const schedule = tryParse(record.schedule);
    if (handler && !schedule) {
      log.error(`This replica cannot read the time of the schedule ${quoted(name)}.`);
    }
    if (!handler || !schedule) return { ...NO_JOB, name };
    const isSingle = typeof schedule.source.time === 'number';
    return Object.assign({}, handler, {
      name,
      seed: handler.placement === 'spread' || handler.shards ? keyOf(name, 'spread') : undefined,
      schedule,
      zoneIsPinned: true,
      missed: isSingle && handler.missed === 'skip' ? 'latest' : handler.missed,
      missedWithinMs: handler.missedWithinMs ?? (isSingle ? Infinity : DEFAULT_MISSED_WITHIN_MS),
    });
  }
}

/** Spread by the time of each read, so that thousands are not read at once. */
function nextRereadMs(nowMs: number): number {
  const atMs = nowMs + REREAD_MS * (1 + ((nowMs * 997) % 1));
  return Math.floor(atMs / REREAD_STEP_MS) * REREAD_STEP_MS;
}

function sourceOf({ handler, schedule }: JobRecord): Source {
  return { handler, schedule };
}

function isSource(source: Source | string | undefined, record: JobRecord): boolean {
  return (
    typeof source === 'object' &&
    source.handler === record.handler &&
    source.schedule.time === record.schedule.time &&
    source.schedule.zone === record.schedule.zone
  );
}

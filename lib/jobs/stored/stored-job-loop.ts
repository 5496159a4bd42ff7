import type { NextStep } from '../../support/serial-loop';
import type { Reading } from '../../zookeeper/record-node';
import type { JobContext } from '../context';
import type { Job } from '../job';
import { JobLoop, type Timeline } from '../loop/job-loop';
import { IDLE, type Wait } from '../loop/run-loop';
import { Draft } from '../record/draft';
import type { JobRecord } from '../record/records';
import { isSameSource, Schedule, tryParse } from '../time/schedule';
import type { CatalogEntry } from './catalog';
import { isFinished } from './expiry';
import { type Handler, jobOf } from './handler';
import type { Line } from './line';

/** For a schedule that has not been read yet, or that this replica cannot run. */
const NO_JOB: Job = {
  name: '',
  key: '',
  schedule: Schedule.of({ time: 0, zone: 'UTC' }),
  zoneIsPinned: true,
  missed: 'skip',
  missedWithinMs: 0,
  retries: 0,
  placement: 'spread',
  enabled: false,
  handler: () => {},
};

/** Whoever opens the loop. */
export interface LoopOpener {
  handlerOf(name: string | undefined): Handler | undefined;
  /** Is told how each step ends. If it closes the loop, it sees to whatever that waits for. */
  onRest(loop: StoredJobLoop, wait: Wait): 'closed' | 'open';
}

/** The loop of a stored schedule, whose job follows its record. It lives only while there is work. */
export class StoredJobLoop extends JobLoop {
  /** The handler that `job` was made from. */
  private handler: string | undefined;

  /** The one that counts it. */
  line: Line | undefined;

  constructor(
    context: JobContext,
    readonly entry: CatalogEntry,
    private readonly opener: LoopOpener,
  ) {
    super(context, NO_JOB, `${context.layout.schedules}/${entry.segment}`, entry.memory);
    this.node.assume(entry.reading);
  }

  protected override fetch(onChange?: () => void): Promise<Reading<JobRecord> | undefined> {
    return this.node.find(onChange);
  }

  protected override advance(): Promise<Wait> {
    const { known } = this.node;
    return known
      ? this.advanceFrom(known)
      : this.node.find().then((reading) => this.advanceFrom(reading));
  }

  protected override rest(wait: Wait): NextStep {
    return this.opener.onRest(this, wait) === 'closed' ? undefined : super.rest(wait);
  }

  protected timelineOf({ record }: Reading<JobRecord>): Timeline | undefined {
    // It was read again since the step began, and has changed.
    if (!record || record.removed || !this.isJobOf(record)) return undefined;
    const { placement, shards, schedule } = this.job;
    const draft = new Draft(record);
    if (record.shards !== shards) draft.set({ placement, shards });
    return { draft, schedule };
  }

  /** It stays for as long as a tick is split, in case a part of it falls to this replica. */
  protected async standBy(): Promise<Wait> {
    const { context, job } = this;
    const mayShare = context.isWorking() && job.shards !== undefined;
    const isSplit = this.node.known?.record?.claim?.deal !== undefined;
    if (!mayShare || !isSplit) return IDLE;
    const reading = await this.read(true);
    this.follow(reading?.record);
    this.shards.follow(reading);
    return reading?.record?.claim?.deal ? { for: 'share' } : IDLE;
  }

  private advanceFrom(reading: Reading<JobRecord> | undefined): Promise<Wait> {
    this.follow(reading?.record);
    return !this.job.enabled || isFinished(reading?.record)
      ? Promise.resolve(IDLE)
      : super.advance();
  }

  private follow(record: JobRecord | undefined): void {
    if (record && this.isJobOf(record)) return;
    const handler = this.opener.handlerOf(record?.handler);
    const schedule = record && handler && tryParse(record.schedule);
    this.handler = schedule && record.handler;
    this.job = schedule ? jobOf(handler, record.name, schedule) : NO_JOB;
    if (!record) return;
    this.node.job = record.name;
    this.node.handler = record.handler;
  }

  private isJobOf({ handler, schedule }: JobRecord): boolean {
    return (
      this.job.enabled &&
      handler === this.handler &&
      isSameSource(this.job.schedule.source, schedule)
    );
  }
}

import { keyOf } from '../../group/placement';
import type { JobContext } from '../context';
import { type Handler, usesAllReplicas } from '../job';
import { AGAIN, Driver, type WaitFor, type Source, type LoadedJob } from '../run/driver';
import { isOwnedHere } from '../run/ownership';
import { RunNode } from '../run/run-node';
import type { Runnable } from '../run/runnable';
import { Shards } from '../shards';
import { isFinished } from '../state/expiry';
import type { JobRecord } from '../state/record';
import { step } from '../state/step';
import { JOB_CODEC } from '../store/codec';

/** A handler as this replica runs it. */
export type LiveHandler = Handler & Required<Pick<Runnable, 'handlerState'>>;

export function seedOf(handler: Handler, schedule: string): string | undefined {
  return usesAllReplicas(handler) ? keyOf(schedule, 'spread') : undefined;
}

/**
 * The wait for a schedule that is not this replica's to run. It makes the scheduler close the
 * schedule and file its entry again.
 */
const REFILE: WaitFor = { for: 'time', ms: 0 };

/** A stored schedule, while it has work on this replica. Its record names the handler to call. */
export class StoredJob implements Source {
  readonly node: RunNode;
  readonly driver: Driver;
  private job: Runnable | undefined;
  private shards: Shards | undefined;

  constructor(
    private readonly context: JobContext,
    segment: string,
    private readonly handlerOf: (name: string | undefined) => LiveHandler | undefined,
    readonly onWait: (wait: WaitFor) => void,
  ) {
    this.node = new RunNode(context, `${context.layout.schedules}/${segment}`, JOB_CODEC);
    this.driver = new Driver(context, this.node, this);
  }

  wake(): void {
    this.driver.loop.wake();
  }

  /** Call when the record was edited from outside. */
  reload(): void {
    this.node.forget();
    this.shards?.forget();
    this.wake();
  }

  async idle(): Promise<void> {
    await this.driver.loop.idle();
    await this.shards?.idle();
  }

  stop(): void {
    this.driver.stop();
    this.shards?.stop();
  }

  isOwner(): boolean {
    return this.job !== undefined && isOwnedHere(this.context, this.job);
  }

  async load(): Promise<LoadedJob | WaitFor> {
    const { context, node } = this;
    const reading = node.known ?? (await node.find());
    const record = reading?.record;
    const handler = this.handlerOf(record?.definition.handler);
    if (!record?.definition.schedule || !handler || isFinished(record)) return REFILE;
    const { name, definition } = record;
    const job = (this.job = { ...handler, name, seed: seedOf(handler, name) });
    node.source = { job: name, handler: handler.name };

    if (record.run?.split) return this.attendSplit(job, record);
    this.shards?.follow(job, undefined);
    if (!this.isOwner()) return REFILE;
    const { placement, shards } = handler;
    if (record.run || definition.shards === shards) return { job, reading: reading!, record };
    const event = { type: 'define', definition: { ...definition, placement, shards } } as const;
    return { job, reading: reading!, record: step(record, event, context.time.nowMs(name)) };
  }

  /**
   * The owner waits for the shards of a split tick. Any other replica keeps the schedule open for
   * as long as the tick is split, in case a shard falls to that replica.
   */
  private async attendSplit(job: Runnable, record: JobRecord): Promise<WaitFor> {
    const { context, node, driver } = this;
    const shards = (this.shards ??= new Shards(context, node, {
      wake: driver.loop.wake,
      isOwner: () => this.isOwner(),
    }));
    if (this.isOwner()) return shards.collect(job);
    if (!context.isWorking() || job.shards === undefined) return REFILE;
    const watched = (await node.find(driver.loop.wake))?.record;
    if (!watched?.run?.split || watched.definition.handler !== record.definition.handler) {
      return AGAIN;
    }
    shards.follow(job, watched);
    return { for: 'others' };
  }
}

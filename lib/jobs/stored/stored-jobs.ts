import { keyOf } from '../../group/placement';
import { sleep } from '../../support/clock';
import { type NextStep, SerialLoop } from '../../support/serial-loop';
import { quoted } from '../../support/text';
import { nodeName } from '../../zookeeper/node-name';
import { watchChildren, Watched } from '../../zookeeper/watched';
import type { JobContext } from '../context';
import { type Job, MAX_JOBS } from '../job';
import { Backlog } from '../run/backlog';
import { Slots } from '../run/slots';
import type { Handler } from './handler';
import { type Catalog, StoredJobLoop } from './stored-job-loop';

/** Commands name each new schedule. The list is for those that they miss, and may be long. */
const LISTING_REST_MS = 2000;

/** A loop for each stored schedule of the group, on a replica that has any handler. */
export class StoredJobs implements Catalog {
  /** By the name of the znode. */
  readonly loops = new Map<string, StoredJobLoop>();
  readonly keys = new Set<string>();
  private readonly handlers = new Map<string, Handler>();
  private listing: { readonly loop: SerialLoop; readonly names: Watched<string[]> } | undefined;

  constructor(private readonly context: JobContext) {}

  handle(handler: Handler): void {
    if (this.handlers.size >= MAX_JOBS) {
      throw new Error(
        `Handler ${quoted(handler.name)} is one too many: the limit is ${MAX_JOBS} handlers.`,
      );
    }
    const backlog = new Backlog(this.context, handler.name);
    this.handlers.set(handler.name, { ...handler, slots: new Slots(handler.concurrency), backlog });
    this.keys.add(handler.key);
    const { announcedAs, shards } = handler;
    if (shards !== undefined) this.keys.add(keyOf(announcedAs!, `${shards} shards`));
    this.context.keysChanged();
  }

  handlerOf(name: string): Handler | undefined {
    return this.handlers.get(name);
  }

  find(name: string): StoredJobLoop | undefined {
    return this.loops.size > 0 ? this.loops.get(nodeName(name)) : undefined;
  }

  jobNamed(name: string): Job | undefined {
    const loop = this.find(name);
    return loop?.job.enabled && !loop.isRemoved ? loop.job : undefined;
  }

  start(): void {
    if (this.handlers.size === 0 || this.listing) return;
    const { clock, link, layout, onError } = this.context;
    const loop = new SerialLoop(clock, () => this.list(), onError);
    const load = (): Promise<string[]> => watchChildren(link.client, layout.schedules);
    this.listing = { loop, names: new Watched(link.client, layout.schedules, load, loop.wake) };
    loop.wake();
  }

  stop(): void {
    this.listing?.loop.stop();
    this.listing = undefined;
    for (const loop of this.loops.values()) loop.stop();
  }

  /** Has these schedules, or all, read again. */
  reload(names?: Iterable<string>): void {
    if (!this.listing) return;
    if (!names) for (const loop of this.loops.values()) loop.reload();
    else for (const name of names) this.loopOf(nodeName(name)).reload();
  }

  drop(name: string): undefined {
    const loop = this.loops.get(name);
    // It may have been stored since its loop found it missing.
    if (loop?.loop.isWoken) return;
    loop?.stop();
    this.loops.delete(name);
  }

  private loopOf(name: string): StoredJobLoop {
    const loop = this.loops.get(name) ?? new StoredJobLoop(this.context, name, this);
    this.loops.set(name, loop);
    return loop;
  }

  private async list(): Promise<NextStep> {
    const names = (await this.listing?.names.read()) ?? [];
    for (const name of names) if (this.listing && !this.loops.has(name)) this.loopOf(name).reload();
    await sleep(this.context.clock, LISTING_REST_MS);
    return undefined;
  }
}

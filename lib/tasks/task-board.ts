/**
 * All the tasks of the group as this member sees them, and the quotas that follow.
 *
 * Invariant: the quotas depend only on the tasks' records and the members' keys, so all members
 * compute the same quotas. The tasks that this member lacks count too, since they add to the load
 * of other members.
 * Assumption: each member can read every task's record. While views differ, a partition may wait
 * or move once more; only its claim decides who runs it.
 */
import { EventEmitter } from 'node:events';
import type { MemberContext } from '../claims/member-context';
import { taskKey } from '../group/names';
import { type NextStep, SerialLoop } from '../support/serial-loop';
import { nodeName } from '../zookeeper/node-name';
import { decodeOnce } from '../zookeeper/record';
import { WatchCache } from '../zookeeper/watch-cache';
import { holdersOf } from './balance';
import { type Quotas, quotasOf, type TaskSpread } from './quotas';
import { TaskRecord } from './task';

type Holdings = Pick<TaskSpread, 'name' | 'holders'>;

interface Plan {
  readonly quotas: ReadonlyMap<string, Quotas>;
  /**
   * The tasks and their members as text, without the holders. `sinceMs` is when it last changed.
   */
  readonly shape: string;
  readonly sinceMs: number;
  readonly input: string;
}

export class TaskBoard extends EventEmitter<{ change: [] }> {
  readonly loop: SerialLoop;
  private readonly cache: WatchCache;
  /** By znode name. Undefined for a task that takes no part, as when it is paused. */
  private readonly own = new Map<string, Holdings | undefined>();
  private others: Holdings[] = [];
  private plan: Plan = { quotas: new Map(), shape: '', sinceMs: 0, input: '' };
  private isStale = true;

  constructor(private readonly context: MemberContext) {
    super();
    this.loop = new SerialLoop(context.clock, () => this.step(), context.onError);
    this.cache = new WatchCache(context.link.client).on('change', this.loop.wake);
    context.view.on('change', () => this.outdate());
  }

  /** When a task, or a member of any task, last came or went. */
  get changedAtMs(): number {
    return this.current().sinceMs;
  }

  /** Undefined while the task is paused, or no member is known to have it. */
  quotasOf(name: string): Quotas | undefined {
    return this.current().quotas.get(name);
  }

  /** The loop of each task of this member reports the record here, since it reads that anyway. */
  report(name: string, record: TaskRecord | undefined): void {
    const [key, holdings] = [nodeName(name), holdingsOf(record && { ...record, name })];
    const isSame = JSON.stringify(holdings) === JSON.stringify(this.own.get(key));
    this.own.set(key, holdings);
    if (!isSame) this.outdate();
  }

  private outdate(): void {
    this.isStale = true;
    this.emit('change');
  }

  private current(): Plan {
    if (!this.isStale) return this.plan;
    const { view, clock } = this.context;
    const tasks = [...this.own.values(), ...this.others].flatMap((holdings): TaskSpread[] => {
      const members = holdings && view.ranked(taskKey(holdings.name, holdings.holders.length));
      return holdings && members?.length ? [{ ...holdings, members }] : [];
    });
    const input = JSON.stringify(tasks);
    this.isStale = false;
    if (input === this.plan.input) return this.plan;
    const shape = tasks
      .map(({ name, members }) => `${name} ${members.join()}`)
      .toSorted()
      .join();
    const sinceMs = shape === this.plan.shape ? this.plan.sinceMs : clock.monoMs();
    return (this.plan = { quotas: quotasOf(tasks), shape, sinceMs, input });
  }

  private async step(): Promise<NextStep> {
    const { cache, context } = this;
    if (!context.isWorking()) return undefined;
    const folder = context.layout.tasks;
    const names = (await cache.children(folder)).filter((name) => !this.own.has(name));
    const znodes = await Promise.all(names.map((name) => cache.get(`${folder}/${name}`)));
    const others = znodes.flatMap((znode) => holdingsOf(decodeOnce(TaskRecord, znode)) ?? []);
    if (JSON.stringify(others) === JSON.stringify(this.others)) return undefined;
    this.others = others;
    this.outdate();
    return undefined;
  }
}

function holdingsOf(record: TaskRecord | undefined): Holdings | undefined {
  return record && !record.paused ? { name: record.name, holders: holdersOf(record) } : undefined;
}

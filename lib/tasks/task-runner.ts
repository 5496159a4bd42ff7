import { SHUTTING_DOWN } from '../claims/claims';
import type { MemberContext } from '../claims/member-context';
import { taskKey } from '../group/names';
import { type Task } from './task';
import { TaskLoop } from './task-loop';

/** The singleton tasks of one replica. */
export class TaskRunner {
  readonly loops = new Map<string, TaskLoop>();

  constructor(private readonly context: MemberContext) {
    const { link, leadership, view } = context;
    link.on('change', this.wake);
    view.on('change', this.wake);
    leadership.on('change', this.follow);
  }

  /** None while it could not take a partition, so that none is left waiting for it. */
  get keys(): string[] {
    if (!this.context.isWorking()) return [];
    return [...this.loops.values()].map(({ task }) => taskKey(task.name, task.partitions));
  }

  add(task: Task): void {
    this.loops.set(task.name, new TaskLoop(this.context, task));
  }

  /** Call when this replica has started or stopped working. */
  readonly follow = (): void => {
    if (this.loops.size === 0) return;
    if (!this.context.isWorking()) {
      for (const loop of this.loops.values()) loop.abortAll(SHUTTING_DOWN);
    }
    this.context.keysChanged();
    this.wake();
  };

  stop(): void {
    for (const { loop } of this.loops.values()) loop.stop();
  }

  private readonly wake = (): void => {
    for (const { loop } of this.loops.values()) loop.wake();
  };
}

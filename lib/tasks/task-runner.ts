import { SHUTTING_DOWN } from '../claims/claims';
import type { MemberContext } from '../claims/member-context';
import { taskKey } from '../group/names';
import { keyOf } from '../group/placement';
import { quoted } from '../support/text';
import { newTaskRecord, type Task } from './task';
import { TaskBoard } from './task-board';
import { TaskLoop, type TaskNamesake } from './task-loop';

const MAX_TASKS = 1000;
/**
 * A replica of version 0.3.0, which may share the group, follows a task's quotas only if all the
 * task's members announce this key.
 */
const QUOTAS_KEY = keyOf('tasks\nby quotas', 'spread');

/** The singleton tasks of one replica. */
export class TaskRunner {
  readonly loops = new Map<string, TaskLoop>();
  private readonly board: TaskBoard;

  constructor(
    private readonly context: MemberContext,
    private readonly namesakeOf: (name: string) => TaskNamesake,
  ) {
    const { link, leadership } = context;
    link.on('change', this.wake);
    this.board = new TaskBoard(context).on('change', this.wake);
    leadership.on('change', this.follow);
  }

  /**
   * The keys to announce. There are none while this replica cannot take a partition, so that no
   * partition is left waiting for this replica.
   */
  get keys(): string[] {
    if (!this.context.isWorking() || this.loops.size === 0) return [];
    const keys = [...this.loops.values()].map(({ task }) => taskKey(task.name, task.partitions));
    return [QUOTAS_KEY, ...keys];
  }

  add(task: Task): void {
    if (this.loops.size >= MAX_TASKS) {
      throw new Error(
        `Task ${quoted(task.name)} is one too many: the limit is ${MAX_TASKS} tasks.`,
      );
    }
    // An empty record stands in until the real record is read. Otherwise the first task whose
    // record is read would be placed as if it were the only task.
    this.board.report(task.name, newTaskRecord(task));
    this.loops.set(
      task.name,
      new TaskLoop(this.context, this.board, task, this.namesakeOf(task.name)),
    );
  }

  /** Call when work with these names has been edited. Without `names`, every task is reloaded. */
  reload(names?: readonly string[]): void {
    for (const name of names ?? this.loops.keys()) this.loops.get(name)?.reload();
  }

  /** Call when this replica has started or stopped working. */
  readonly follow = (): void => {
    if (this.loops.size === 0) return;
    if (!this.context.isWorking()) {
      for (const loop of this.loops.values()) loop.abortAll(SHUTTING_DOWN);
    }
    this.context.keysChanged();
    this.board.loop.wake();
    this.wake();
  };

  stop(): void {
    this.board.loop.stop();
    for (const { loop } of this.loops.values()) loop.stop();
  }

  private readonly wake = (): void => {
    for (const { loop } of this.loops.values()) loop.wake();
  };
}

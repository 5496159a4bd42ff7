import { type GroupAccess, patiently } from '../group/access';
import { nodeName } from '../zookeeper/node-name';
import { RecordNode } from '../zookeeper/record-node';
import { newTaskRecord, type Task, TaskRecord } from './task';

/** False if there is no such task. `local` is this replica's, whose record may be yet to come. */
export function setTaskPaused(
  access: GroupAccess,
  name: string,
  isPaused: boolean,
  local?: Task,
): Promise<boolean> {
  const node = new RecordNode(
    access.client,
    `${access.layout.tasks}/${nodeName(name)}`,
    TaskRecord,
  );
  return patiently(access, async (signal) => {
    if (!local && !(await node.find())?.record) return false;
    await node.update(({ kind, record = local && newTaskRecord(local) }) => {
      if (kind === 'newer')
        throw new Error('The task is stored in a newer format; upgrade nestjs-zk-leader.');
      return record && { ...record, paused: isPaused || undefined };
    }, signal);
    return true;
  });
}

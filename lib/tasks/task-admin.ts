import { type GroupAccess, patiently } from '../group/access';
import { announcedKeys, type GroupReader, readGroup } from '../group/group';
import type { Layout } from '../group/layout';
import { serverTimeMs } from '../group/server-time';
import { nodeName } from '../zookeeper/node-name';
import { ignoring } from '../zookeeper/protocol';
import { readRecords, type RecordZnode } from '../zookeeper/read-records';
import { RecordNode } from '../zookeeper/record-node';
import { MAX_PARTITIONS, newTaskRecord, type Task, taskKey, TaskRecord } from './task';

export function readTasks(reader: GroupReader, layout: Layout): Promise<RecordZnode<TaskRecord>[]> {
  return readRecords(reader, layout.tasks, TaskRecord);
}

/** False if there is no such task. `local` is this replica's, whose record may be yet to come. */
export function setTaskPaused(
  access: GroupAccess,
  name: string,
  isPaused: boolean,
  local?: Task,
): Promise<boolean> {
  const path = `${access.layout.tasks}/${nodeName(name)}`;
  const node = new RecordNode(access.client, path, TaskRecord);
  return patiently(access, async (signal) => {
    if (!local && !(await node.find())?.record) return false;
    await node.update(({ kind, record = local && newTaskRecord(local) }) => {
      if (kind === 'newer') {
        throw new Error('The task is stored in a newer format; upgrade nestjs-zk-leader.');
      }
      return record && { ...record, paused: isPaused || undefined };
    }, signal);
    return true;
  });
}

/** Deletes the tasks that no member has, under any count of partitions. Gives their names. */
export function pruneTasks(
  access: GroupAccess,
  olderThanMs: number,
  dryRun: boolean,
): Promise<string[]> {
  const { client, layout } = access;
  return patiently(access, async () => {
    const tasks = await readTasks(client, layout);
    const group = await readGroup(client, layout);
    const keys = announcedKeys(group);
    const nowMs = await serverTimeMs(client, layout);
    const isKnown = ({ name, claims }: TaskRecord): boolean =>
      Object.values(claims).some((claim) =>
        group.members.some((m) => m.session === claim.session),
      ) ||
      Array.from({ length: MAX_PARTITIONS }).some((_, index) => keys.has(taskKey(name, index + 1)));
    const names = tasks.map(async ({ path, stat, record }) => {
      if (nowMs - stat.mtimeMs < olderThanMs || isKnown(record)) return [];
      if (!dryRun) await client.delete(path, stat.version);
      return [record.name];
    });
    const deleted = names.map((each) => each.catch(ignoring('no-node', 'bad-version')));
    return (await Promise.all(deleted)).flatMap((each) => each ?? []);
  });
}

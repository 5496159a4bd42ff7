import { type GroupAccess, patiently } from '../group/access';
import { announcedKeys, type GroupReader, readGroup } from '../group/group';
import type { Layout } from '../group/layout';
import { serverTimeMs } from '../group/server-time';
import { nodeName } from '../zookeeper/node-name';
import { ignoring } from '../zookeeper/protocol';
import { readRecords, type RecordZnode } from '../zookeeper/read-records';
import { RecordNode } from '../zookeeper/record-node';
import { taskKeys } from '../group/names';
import { newTaskRecord, type Task, TaskRecord } from './task';

export function readTasks(reader: GroupReader, layout: Layout): Promise<RecordZnode<TaskRecord>[]> {
  return readRecords(reader, layout.tasks, TaskRecord);
}

/** `local` is this replica's task, whose record may be yet to come. */
export function setTaskPaused(
  { client, layout }: GroupAccess,
  name: string,
  isPaused: boolean,
  signal: AbortSignal,
  local?: Task,
): Promise<void> {
  const node = new RecordNode(client, `${layout.tasks}/${nodeName(name)}`, TaskRecord);
  return node.update(({ kind, record = local && newTaskRecord(local) }) => {
    if (kind === 'newer') {
      throw new Error('The task is stored in a newer format; upgrade nestjs-zk-leader.');
    }
    return record && { ...record, paused: isPaused || undefined };
  }, signal);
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
      ) || taskKeys(name).some((key) => keys.has(key));
    const names = tasks.map(async ({ path, stat, record }) => {
      if (nowMs - stat.mtimeMs < olderThanMs || isKnown(record)) return [];
      if (!dryRun) await client.delete(path, stat.version);
      return [record.name];
    });
    const deleted = names.map((each) => each.catch(ignoring('no-node', 'bad-version')));
    return (await Promise.all(deleted)).flatMap((each) => each ?? []);
  });
}

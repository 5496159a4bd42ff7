import { UnknownJobError } from '../support/call-errors';
import { type GroupAccess, retryBriefly } from '../group/access';
import { quoted } from '../support/text';
import { newTaskRecord, type Task, TaskRecord } from '../tasks/task';
import { nodeName } from '../zookeeper/node-name';
import { newerFormat } from '../zookeeper/record';
import { RecordNode } from '../zookeeper/record-node';
import type { JobAdmin } from './job-admin';

interface Steering {
  readonly access: GroupAccess;
  readonly admin: JobAdmin;
}

/** Pauses or resumes all that has the name. */
export function setPaused(
  { access, admin }: Steering,
  name: string,
  isPaused: boolean,
  localTask?: Task,
): Promise<void> {
  return retryBriefly(access, async (signal) => {
    const found = await admin.lookUp(name, localTask !== undefined);
    const { kind, hasTask } = found;
    if (!kind || !(kind === 'task' ? hasTask : found[kind])) throw new UnknownJobError(name);
    if (hasTask) await setTaskPaused(access, name, isPaused, signal, localTask);
    await admin.setPaused(name, found, isPaused, signal);
  });
}

/** `local` is this replica's task, whose record may be yet to come. */
export async function setTaskPaused(
  { client, layout }: GroupAccess,
  name: string,
  isPaused: boolean,
  signal: AbortSignal,
  local?: Task,
): Promise<void> {
  const node = new RecordNode(client, `${layout.tasks}/${nodeName(name)}`, TaskRecord);
  await node.update(({ kind, record = local && newTaskRecord(local) }) => {
    if (kind === 'newer') throw newerFormat(`Task ${quoted(name)}`);
    return record && { ...record, paused: isPaused || undefined };
  }, signal);
}

import { type GroupAccess, retryBriefly } from '../group/access';
import { serverTimeMs } from '../group/server-time';
import { editHandler, type HandlerRecord } from '../jobs/store/handler-record';
import { UnknownJobError } from '../support/call-errors';
import { quoted } from '../support/text';
import { newTaskRecord, type Task, TaskRecord } from '../tasks/task';
import { pathIn } from '../zookeeper/node-name';
import { newerFormat } from '../zookeeper/record';
import { RecordNode } from '../zookeeper/record-node';
import type { JobAdmin } from './job-admin';
import { type Found, requireHandler } from './look-up';

export interface Steering {
  readonly access: GroupAccess;
  readonly admin: JobAdmin;
}

/** Pauses or resumes all that has the name. It gives what it has found under the name. */
export function setPaused(
  { access, admin }: Steering,
  name: string,
  isPaused: boolean,
  localTask?: Task,
): Promise<Found & { readonly changed: boolean }> {
  return retryBriefly(access, async (signal) => {
    const found = await admin.lookUp(name, localTask !== undefined);
    const { kind, hasTask } = found;
    if (!kind || !(kind === 'task' ? hasTask : found[kind])) throw new UnknownJobError(name);
    const isChanged = hasTask && (await setTaskPaused(access, name, isPaused, signal, localTask));
    const changed = (await admin.setPaused(name, found, isPaused, signal)) || isChanged;
    return { ...found, changed };
  });
}

/** False if it was so already. `check` may throw, to keep the record as it is. */
export function setHandlerPaused(
  access: GroupAccess,
  name: string,
  isPaused: boolean,
  check?: (record: HandlerRecord) => void,
): Promise<boolean> {
  return retryBriefly(access, async (signal) => {
    await requireHandler(access, name);
    const serverMs = await serverTimeMs(access.client, access.layout);
    const change = (record: HandlerRecord): HandlerRecord => {
      check?.(record);
      return { ...record, pausedAt: isPaused ? (record.pausedAt ?? serverMs) : undefined };
    };
    return editHandler(access, name, change, signal);
  });
}

/** `local` is this replica's task, whose record may be yet to come. */
export async function setTaskPaused(
  { client, layout }: GroupAccess,
  name: string,
  isPaused: boolean,
  signal: AbortSignal,
  local?: Task,
): Promise<boolean> {
  const node = new RecordNode(client, pathIn(layout.tasks, name), TaskRecord);
  return node.update(({ kind, record = local && newTaskRecord(local) }) => {
    if (kind === 'newer') throw newerFormat(`Task ${quoted(name)}`);
    if (Boolean(record?.paused) === isPaused) return undefined;
    return record && { ...record, paused: isPaused || undefined };
  }, signal);
}

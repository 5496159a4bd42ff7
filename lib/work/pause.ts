import { type GroupAccess, retryBriefly } from '../group/access';
import { serverTimeMs } from '../group/server-time';
import { step } from '../jobs/state/step';
import { editHandler, type HandlerRecord } from '../jobs/store/handler-record';
import { UnknownJobError } from '../support/call-errors';
import { quoted } from '../support/text';
import { newTaskRecord, type Task, TaskRecord } from '../tasks/task';
import { pathIn } from '../zookeeper/node-name';
import { newerFormat } from '../zookeeper/record';
import { RecordNode } from '../zookeeper/record-node';
import type { Change, Steering } from './job-admin';
import { type Found, requireHandler } from './look-up';

/**
 * Pauses or resumes the stored schedule, the declared job and the task of that name, whichever
 * exist. Gives what it has found under the name.
 */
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
    let changed = hasTask && (await setTaskPaused(access, name, isPaused, signal, localTask));
    // The earlier of the two clocks counts. A clock that is ahead would put the end of a pause into
    // the future, and the ticks until then would be skipped.
    const change: Change = (record, serverMs) =>
      step(record, { type: isPaused ? 'pause' : 'resume' }, Math.min(admin.nowMs(name), serverMs));
    // Both records are edited, since the next deploy may change which of the two jobs runs.
    for (const job of [found.stored, found.declared]) {
      if (job && (await admin.edit(name, job, signal, change))) changed = true;
    }
    return { ...found, changed };
  });
}

/**
 * Gives false if the handler was in that state already. `check` may throw, to keep the record as it
 * is.
 */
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

/**
 * `local` is the task as this replica declares it, for when its record has not been written yet.
 */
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

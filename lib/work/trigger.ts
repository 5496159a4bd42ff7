/** Asks a job for a run, and waits for that run's outcome. */
import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { retryBriefly } from '../group/access';
import type { JobHistoryEntry } from '../jobs/job.types';
import { findEntry } from '../jobs/state/history';
import { hasTrigger, isUnderWay } from '../jobs/state/record';
import { step } from '../jobs/state/step';
import { type TriggerRequest, twinOf } from '../jobs/state/triggers';
import { JobNode } from '../jobs/store/job-node';
import { shownEntries } from '../jobs/store/shown-entries';
import { InvalidRequestError, UnknownJobError } from '../support/call-errors';
import { quoted } from '../support/text';
import { until } from '../support/wait';
import type { Change, RecordCheck, Steering } from './job-admin';

/**
 * Gives the new trigger's id. If a trigger that asks for the same run is waiting already, it gives
 * the id of that trigger.
 */
export async function triggerJob(
  { access, admin }: Steering,
  name: string,
  request: TriggerRequest = {},
  check?: RecordCheck,
): Promise<string> {
  const ownId = randomUUID().slice(-12);
  let id = ownId;
  const change: Change = (record, serverMs) => {
    // The write has landed, and its reply was lost.
    if (hasTrigger(record, id)) return record;
    check?.(record);
    if (request.tick! > Math.max(serverMs, record.through, access.clock.wallMs())) {
      throw new InvalidRequestError(
        'scheduledAt',
        `Job ${quoted(name)}: "scheduledAt" is in the future. For a later run, store a schedule with "at".`,
      );
    }
    id = twinOf(record, request)?.trigger ?? ownId;
    return step(record, { type: 'ask', id, ...request }, serverMs);
  };
  await retryBriefly(access, async (signal) =>
    admin.edit(name, await admin.require(name), signal, change, 'call'),
  );
  return id;
}

/**
 * Waits until the trigger will have no further attempt, and gives the history entry of its last
 * attempt.
 */
export async function awaitTrigger(
  { access, admin }: Steering,
  name: string,
  id: string,
  signal: AbortSignal,
): Promise<JobHistoryEntry> {
  const { client, clock } = access;
  const changes = new EventEmitter();
  const release = clock.hold();
  let node: JobNode | undefined;
  try {
    const path = (await client.persist(() => admin.locate(name), signal))?.path;
    const watched = (node = path === undefined ? undefined : new JobNode(access, path));
    while (watched && !signal.aborted) {
      const record = (
        await client.persist(() => watched.find(() => changes.emit('change')), signal)
      )?.record;
      if (!record || !isUnderWay(record, id)) {
        const entry = record && findEntry(record, ({ trigger }) => trigger === id);
        if (!entry) break;
        return (await shownEntries(access, watched.path, [entry]))[0]!;
      }
      await until([changes], () => !watched.known, { signal });
    }
    throw new UnknownJobError(name, `Job ${quoted(name)} has no record of that run any more.`);
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    node?.forget();
    release();
  }
}

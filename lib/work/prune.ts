/** The records of jobs, tasks and handlers that no member knows any more. */
import { type GroupAccess, retryBriefly } from '../group/access';
import { announcedKeys, readGroup } from '../group/group';
import { handlerKeys, taskKeys } from '../group/names';
import { declaredKeys, keyOf, parseKeys } from '../group/placement';
import { serverTimeMs } from '../group/server-time';
import type { JobRecord } from '../jobs/state/record';
import { JOB_CODEC, skim } from '../jobs/store/codec';
import { HandlerRecord } from '../jobs/store/handler-record';
import { InvalidRequestError, UnknownJobError } from '../support/call-errors';
import { DAY_MS } from '../support/clock';
import { quoted } from '../support/text';
import { TaskRecord } from '../tasks/task';
import { nodeName } from '../zookeeper/node-name';
import { readInSlices, readRecords, type RecordZnode } from '../zookeeper/read-records';
import { decode, newerFormat } from '../zookeeper/record';
import { deleteRecord, type ReadZnode } from './footprint';

const DEFAULT_AGE_MS = 30 * DAY_MS;

interface Forgotten {
  readonly jobs: RecordZnode<JobRecord>[];
  readonly tasks: RecordZnode<TaskRecord>[];
  readonly handlers: RecordZnode<HandlerRecord>[];
}

/**
 * Finds the jobs, tasks and handlers that no member has, and in whose records no member has a
 * claim.
 */
export async function findForgotten({
  bulkClient: client,
  layout,
}: GroupAccess): Promise<Forgotten> {
  await client.sync(layout.root);
  const [jobs, tasks, handlers] = await Promise.all([
    readRecords(client, layout.jobs, JOB_CODEC),
    readRecords(client, layout.tasks, TaskRecord),
    readRecords(client, layout.handlers, HandlerRecord),
  ]);
  // The members are read after the records, so that work which was added meanwhile is known.
  const group = await readGroup(client, layout);
  const keys = announcedKeys(group);
  const sessions = new Set(group.members.map(({ session }) => session));
  const isKnown = (own: string[], marks: ({ session: string } | undefined)[] = []): boolean =>
    marks.some((mark) => mark && sessions.has(mark.session)) || own.some((key) => keys.has(key));
  return {
    jobs: jobs.filter(({ record }) => !isKnown(declaredKeys(record.name), [record.run])),
    tasks: tasks.filter(
      ({ record }) => !isKnown(taskKeys(record.name), Object.values(record.claims)),
    ),
    handlers: handlers.filter(({ record }) => !isKnown(handlerKeys(record.name))),
  };
}

/**
 * Deletes the forgotten records that were last written at least `olderThanMs` ago. Gives the names
 * of the jobs and tasks among them.
 */
export function pruneGroup(
  access: GroupAccess,
  olderThanMs = DEFAULT_AGE_MS,
  dryRun = false,
): Promise<string[]> {
  return retryBriefly(access, async () => {
    const { jobs, tasks, handlers } = await findForgotten(access);
    const nowMs = await serverTimeMs(access.client, access.layout);
    const isOld = ({ stat }: ReadZnode): boolean => nowMs - stat.mtimeMs >= olderThanMs;
    const unused = dryRun ? [] : await withoutSchedules(access, handlers.filter(isOld));
    await Promise.all(unused.map((handler) => deleteRecord(access, handler)));
    const names = [...jobs, ...tasks]
      .filter(isOld)
      .map(async (each) =>
        dryRun || (await deleteRecord(access, each)) ? [each.record.name] : [],
      );
    return (await Promise.all(names)).flat().toSorted();
  });
}

/** Deletes the records of one job or task at once, however recently they were written. */
export function pruneName(access: GroupAccess, name: string): Promise<void> {
  let wasFound = false;
  return retryBriefly(access, async () => {
    for (;;) {
      const leftovers = await findLeftovers(access, name).catch((error: unknown): ReadZnode[] => {
        // An earlier try has deleted the records, and its reply was lost.
        if (wasFound && error instanceof UnknownJobError) return [];
        throw error;
      });
      wasFound = true;
      const deleted = await Promise.all(leftovers.map((each) => deleteRecord(access, each, name)));
      if (deleted.every(Boolean)) return;
    }
  });
}

/**
 * Gives the records of that name which no member can run. It throws if there is no such record.
 *
 * The operator has named this work, so the rule is less cautious than that of `findForgotten`: a
 * member does not hold a job that it has disabled, nor any work once it has left the election.
 */
export async function findLeftovers(
  { client, layout }: GroupAccess,
  name: string,
): Promise<ReadZnode[]> {
  const segment = nodeName(name);
  const [, job, task, schedule] = await Promise.all([
    client.sync(layout.root),
    ...[layout.jobs, layout.tasks, layout.schedules].map((folder) =>
      client.get(`${folder}/${segment}`),
    ),
  ]);
  const [jobContent, taskContent] = [decode(JOB_CODEC, job?.data), decode(TaskRecord, task?.data)];
  if ([jobContent.kind, taskContent.kind].includes('newer')) {
    throw newerFormat(`Job ${quoted(name)}`);
  }
  if (!job && !task) {
    if (!schedule?.data || skim(schedule.data)?.isRemoved) throw new UnknownJobError(name);
    throw new InvalidRequestError(
      'name',
      `Job ${quoted(name)} is a stored schedule. Unschedule it.`,
    );
  }
  // The members are read after the records, so that work which was added meanwhile is known.
  const { members } = await readGroup(client, layout);
  const holderOf = (
    keys: string[],
    marks: ({ session: string } | undefined)[],
  ): string | undefined =>
    members.find(
      ({ session, queued, record }) =>
        marks.some((mark) => mark?.session === session) ||
        (queued && parseKeys(record.jobs).some((key) => keys.includes(key))),
    )?.record.id;
  const records = [
    job && {
      path: `${layout.jobs}/${segment}`,
      stat: job.stat,
      record: jobContent.record,
      holder: holderOf([keyOf(name, 'master'), keyOf(name, 'spread')], [jobContent.record?.run]),
    },
    task && {
      path: `${layout.tasks}/${segment}`,
      stat: task.stat,
      record: taskContent.record,
      holder: holderOf(taskKeys(name), Object.values(taskContent.record?.claims ?? {})),
    },
  ].filter((each) => each !== undefined);
  const leftovers = records.filter(({ holder }) => holder === undefined);
  if (leftovers.length > 0) return leftovers;
  throw new InvalidRequestError(
    'name',
    `The replica ${quoted(records[0]!.holder!)} has ${quoted(name)}, so it is not pruned. To switch it off, pause it.`,
  );
}

async function withoutSchedules(
  { bulkClient: client, layout }: GroupAccess,
  handlers: RecordZnode<HandlerRecord>[],
): Promise<ReadZnode[]> {
  const names = handlers.length > 0 ? await client.children(layout.schedules) : [];
  const named = new Set<string | undefined>();
  await readInSlices(client, layout.schedules, names ?? [], (_, znodes) => {
    for (const znode of znodes) {
      const schedule = skim(znode?.data);
      if (schedule && !schedule.isRemoved) named.add(schedule.handler);
    }
  });
  return handlers.filter(({ record }) => !named.has(record.name));
}

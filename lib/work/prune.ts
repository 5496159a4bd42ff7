/** The records of jobs, tasks and handlers that no member knows any more. */
import { type GroupAccess, retryBriefly } from '../group/access';
import { announcedKeys, readGroup } from '../group/group';
import { handlerKeys, taskKeys } from '../group/names';
import { declaredKeys } from '../group/placement';
import { serverTimeMs } from '../group/server-time';
import type { JobRecord } from '../jobs/state/record';
import { JOB_CODEC, skim } from '../jobs/store/codec';
import { HandlerRecord } from '../jobs/store/handler-record';
import { DAY_MS } from '../support/clock';
import { TaskRecord } from '../tasks/task';
import { readInSlices, readRecords, type RecordZnode } from '../zookeeper/read-records';
import { deleteRecord, type Stored } from './footprint';

const DEFAULT_AGE_MS = 30 * DAY_MS;

interface Forgotten {
  readonly jobs: RecordZnode<JobRecord>[];
  readonly tasks: RecordZnode<TaskRecord>[];
  readonly handlers: RecordZnode<HandlerRecord>[];
}

/** No member has them, and none has a claim in them. */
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
  // After the records, so that work which was added meanwhile is known.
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

/** Deletes those that were last written long ago. Gives the names of the jobs and tasks. */
export function pruneGroup(
  access: GroupAccess,
  olderThanMs = DEFAULT_AGE_MS,
  dryRun = false,
): Promise<string[]> {
  return retryBriefly(access, async () => {
    const { jobs, tasks, handlers } = await findForgotten(access);
    const nowMs = await serverTimeMs(access.client, access.layout);
    const isOld = ({ stat }: Stored): boolean => nowMs - stat.mtimeMs >= olderThanMs;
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

async function withoutSchedules(
  { bulkClient: client, layout }: GroupAccess,
  handlers: RecordZnode<HandlerRecord>[],
): Promise<Stored[]> {
  const names = handlers.length > 0 ? await client.children(layout.schedules) : [];
  const named = new Set<string | undefined>();
  await readInSlices(client, layout.schedules, names ?? [], (_, znodes) => {
    for (const znode of znodes) {
      named.add(skim(znode?.data)?.handler);
    }
  });
  return handlers.filter(({ record }) => !named.has(record.name));
}

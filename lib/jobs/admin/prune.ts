/** Deletes the records of jobs that no member knows any more. */
import type { MemberContext } from '../../claims/member-context';
import { announcedKeys, readGroup } from '../../group/group';
import type { Layout } from '../../group/layout';
import { handlerKeys } from '../../group/names';
import { declaredKeys } from '../../group/placement';
import { sleep } from '../../support/clock';
import { type NextStep, SerialLoop } from '../../support/serial-loop';
import type { ZkClient } from '../../zookeeper/client';
import { ignoring } from '../../zookeeper/protocol';
import { readRecords, type RecordZnode } from '../../zookeeper/read-records';
import { MAX_JOBS } from '../job';
import { JobRecord } from '../record/records';
import { HandlerRecord } from '../run/backlog';
import { DATA_PREFIX } from '../stored/data';

type JobZnode = RecordZnode<JobRecord>;

/** Of so many names, the list still fits the 1 MB that other clients of ZooKeeper take. */
const MAX_RECORDS = 1.5 * MAX_JOBS;
const RECORDS_AFTER_SWEEP = 1.2 * MAX_JOBS;
const SWEEP_DELAY_MS = 1000;

export async function forgottenJobs(client: ZkClient, layout: Layout): Promise<JobZnode[]> {
  await client.sync(layout.jobs);
  const jobs = await readRecords(client, layout.jobs, JobRecord);
  // After the records, so that a job which was added meanwhile is known.
  const group = await readGroup(client, layout);
  const keys = announcedKeys(group);
  const sessions = new Set(group.members.map(({ session }) => session));
  return jobs.filter(
    ({ record: { name, claim } }) =>
      !sessions.has(claim?.session ?? '') && !declaredKeys(name).some((key) => keys.has(key)),
  );
}

/** The records of handlers that no member has, and that no schedule names. */
export async function forgottenHandlers(
  client: ZkClient,
  layout: Layout,
): Promise<RecordZnode<HandlerRecord>[]> {
  const handlers = await readRecords(client, layout.handlers, HandlerRecord);
  const keys = announcedKeys(await readGroup(client, layout));
  const gone = handlers.filter(
    ({ record }) => !handlerKeys(record.name).some((key) => keys.has(key)),
  );
  const schedules = gone.length > 0 ? await readRecords(client, layout.schedules, JobRecord) : [];
  const named = new Set(schedules.map(({ record }) => !record.removed && record.handler));
  return gone.filter(({ record }) => !named.has(record.name));
}

/** False if the job has been written to since it was read. */
export async function deleteJob(
  client: ZkClient,
  { path, stat }: Omit<JobZnode, 'record'>,
): Promise<boolean> {
  // Before its children go, which cannot be undone.
  if (stat.childCount > 0 && (await client.stat(path))?.mzxid !== stat.mzxid) return false;
  const deleteChild = async (name: string): Promise<void> => {
    const child = await client.stat(`${path}/${name}`);
    // One that is newer than the record is for its next life.
    if (!child || (child.mzxid > stat.mzxid && name.startsWith(DATA_PREFIX))) return;
    await client.delete(`${path}/${name}`, child.version).catch(ignoring('no-node', 'bad-version'));
  };
  if (stat.childCount > 0) {
    await Promise.all(((await client.children(path)) ?? []).map(deleteChild));
  }
  const deleted = client.delete(path, stat.version).then(() => true);
  return (await deleted.catch(ignoring('no-node', 'bad-version', 'not-empty'))) ?? false;
}

/** Keeps jobs that come and go from filling ZooKeeper. Whoever adds a record wakes it. */
export class Sweeper {
  readonly loop: SerialLoop;

  constructor(private readonly context: MemberContext) {
    this.loop = new SerialLoop(context.clock, () => this.step(), context.onError);
  }

  private async step(): Promise<NextStep> {
    const { link, layout, clock, log } = this.context;
    const client = link.backgroundClient;
    await sleep(clock, SWEEP_DELAY_MS);
    const count = (await client.stat(layout.jobs))?.childCount ?? 0;
    if (count <= MAX_RECORDS) return undefined;
    // A pause is someone's decision, so those go last.
    const doomed = (await forgottenJobs(client, layout))
      .toSorted(
        (a, b) =>
          Number(a.record.paused ?? false) - Number(b.record.paused ?? false) ||
          a.stat.mzxid - b.stat.mzxid,
      )
      .slice(0, count - RECORDS_AFTER_SWEEP);
    const deleted = (await Promise.all(doomed.map((job) => deleteJob(client, job)))).filter(
      Boolean,
    );
    if (deleted.length === 0) return undefined;
    log.log(
      `The group had ${count} job records. Pruned the oldest ${deleted.length} that no replica knows.`,
    );
    return 0;
  }
}

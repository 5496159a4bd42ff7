/** The one model behind the command line, the status page, the health checks and the metrics. */
import { posix } from 'node:path';
import type { GroupAccess } from '../group/access';
import { type Group, type GroupReader, readGroup } from '../group/group';
import { sessionOf } from '../group/layout';
import type { Member } from '../group/member';
import { toMember } from '../group/records';
import type { JobListOptions } from '../jobs/job.types';
import { HandlerRecord } from '../jobs/store/handler-record';
import { TaskRecord } from '../tasks/task';
import { readRecords } from '../zookeeper/read-records';
import { type Count, takeCount } from './census';
import { type HandlerReport, reportOnHandlers } from './handler-report';
import { JobReader } from './job-reader';
import { JobSelection } from './job-selection';
import { type LockStatus, readLocks } from './lock-report';
import { reportOnTasks, type TaskReport } from './task-report';
import type { Verdict } from './verdict';

export interface NamedGroup extends GroupAccess {
  readonly name: string;
}

export interface MasterStatus extends Member {
  /** The term's fencing token. */
  readonly term: number;
  /** On the server's clock. */
  readonly since: Date;
  readonly leaseMs: number;
}

export interface MemberStatus extends Member {
  readonly session: string;
  /**
   * A member is `away` if it has a session but no place in the queue: it has left, is stopping, or
   * has gone silent.
   */
  readonly role: 'master' | 'standby' | 'away';
}

export interface Membership {
  readonly master?: MasterStatus;
  /** The master, the standbys in order of succession, then the rest. */
  readonly members: MemberStatus[];
}

export interface WorkStatus extends Membership {
  /** The declared jobs, and the stored schedules that have a conflict of names. Sorted by name. */
  readonly jobs: Verdict[];
  readonly handlers: HandlerReport[];
  /** When the handlers' schedules were counted. Undefined until the first count has ended. */
  readonly countedAt?: Date;
  readonly tasks: TaskReport[];
  /**
   * The paths of the records that cannot be read. Of the unreadable stored schedules, only the
   * first few are listed.
   */
  readonly unreadable: string[];
}

export interface GroupStatus extends WorkStatus, LockStatus {
  readonly group: string;
}

export function membershipOf({ master, members }: Group): Membership {
  const masterSession = master && sessionOf(master.entry);
  return {
    master: master && {
      ...toMember(master),
      term: master.token,
      since: new Date(master.sinceMs),
      leaseMs: master.leaseMs,
    },
    members: members.map(({ session, record, queued }) => ({
      ...toMember(record),
      session,
      role: session === masterSession ? 'master' : queued ? 'standby' : 'away',
    })),
  };
}

/**
 * Reads the members, declared jobs, handlers and tasks. What is known of the stored schedules comes
 * from `count`. Only the schedules that share a name with a job or a task are read again.
 */
export async function readWork(
  access: GroupAccess,
  count?: Count,
  cache?: GroupReader,
): Promise<WorkStatus> {
  const { layout } = access;
  const source = cache ?? access.bulkClient;
  const selection = new JobSelection();
  const reader = new JobReader(access, [selection], { cache });
  const { group, owners } = await reader.groupAndOwners;
  const unreadable = new Set(count?.unreadable);
  // The tasks are read right after the members, since a task's claims are judged by whether their
  // sessions are among those members.
  const [tasks, handlers, jobs = []] = await Promise.all([
    readRecords(source, layout.tasks, TaskRecord, (path) => unreadable.add(path)),
    readRecords(source, layout.handlers, HandlerRecord, (path) => unreadable.add(path)),
    source.children(layout.jobs),
  ]);
  const { hiddenTasks, nowMs } = await reader.scan({
    jobs,
    schedules: count?.namesakes ?? [],
    tasks: tasks.map(({ path }) => posix.basename(path)),
  });
  const shownTasks = tasks.filter(({ record }) => !hiddenTasks.has(record.name));
  return {
    ...membershipOf(group),
    jobs: selection.jobs.filter((job) => job.handler === undefined || job.conflict),
    handlers: reportOnHandlers(
      handlers.map(({ record }) => record),
      count?.tallies ?? [],
      owners,
    ),
    countedAt: count && new Date(count.takenAt),
    tasks: reportOnTasks(shownTasks, group, owners, nowMs),
    unreadable: [...new Set([...unreadable, ...reader.unreadable])].toSorted(),
  };
}

export async function readMembership({ client, layout }: GroupAccess): Promise<Membership> {
  return membershipOf(await readGroup(client, layout));
}

/**
 * Reads the whole status afresh, with no cache. With a `listing`, the pass that counts the stored
 * schedules also finds the declared jobs and stored schedules that match the listing.
 */
export async function readStatus(
  source: NamedGroup,
  listing?: JobListOptions,
): Promise<GroupStatus & { readonly listed?: Verdict[] }> {
  const selection = listing && new JobSelection(listing);
  const count = await takeCount(source, selection && [selection]);
  const [work, locks] = await Promise.all([readWork(source, count), readLocks(source)]);
  return { group: source.name, ...work, ...locks, listed: selection?.jobs };
}

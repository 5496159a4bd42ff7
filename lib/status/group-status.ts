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
  /** `away`: it has a session but no place in the queue. It left, is stopping, or went silent. */
  readonly role: 'master' | 'standby' | 'away';
}

export interface Membership {
  readonly master?: MasterStatus;
  /** The master, the standbys in order of succession, then the rest. */
  readonly members: MemberStatus[];
}

export interface WorkStatus extends Membership {
  /** By name: the declared jobs, and the stored schedules that have a conflict of names. */
  readonly jobs: Verdict[];
  readonly handlers: HandlerReport[];
  /** When their schedules were counted. Undefined while that is done for the first time. */
  readonly countedAt?: Date;
  readonly tasks: TaskReport[];
  /** The paths of the records that cannot be read. Of stored schedules, it has only some. */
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

/** Of the stored schedules it reads only those that `count` has found to share a name. */
export async function readWork(
  access: GroupAccess,
  count?: Count,
  cache?: GroupReader,
): Promise<WorkStatus> {
  const { layout } = access;
  const source = cache ?? access.bulkClient;
  const selection = new JobSelection();
  const reader = new JobReader(access, [selection], { cache });
  const { group, owners } = await reader.surroundings;
  const unreadable = new Set(count?.unreadable);
  // Tasks right after the members, whose sessions their claims name.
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

/** As it is now. With a `listing`, the same pass finds those jobs of either kind. */
export async function readStatus(
  source: NamedGroup,
  listing?: JobListOptions,
): Promise<GroupStatus & { readonly listed?: Verdict[] }> {
  const selection = listing && new JobSelection(listing);
  const count = await takeCount(source, selection && [selection]);
  const [work, locks] = await Promise.all([readWork(source, count), readLocks(source)]);
  return { group: source.name, ...work, ...locks, listed: selection?.jobs };
}

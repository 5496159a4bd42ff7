/** The one model behind the command line, the status page, the health checks and the metrics. */
import type { GroupAccess } from '../group/access';
import { type Group, readGroup } from '../group/group';
import { sessionOf } from '../group/layout';
import type { Member } from '../group/member';
import { toMember } from '../group/records';
import type { JobListOptions } from '../jobs/job.types';
import { type Clock, mapInSlices } from '../support/clock';
import { byName } from '../support/text';
import { type Count, takeCount } from './census';
import { type HandlerReport, reportOnHandlers } from './handler-report';
import type { JobReport } from './job-report';
import { JobSelection } from './job-selection';
import { JobDescriber } from './job-status';
import { type LockStatus, readLocks } from './lock-report';
import { shownWork } from './shown-work';
import { readWork, type WorkSnapshot } from './snapshot';
import { reportOnTasks, type TaskReport } from './task-report';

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

export interface GroupStatus extends Membership, LockStatus {
  readonly group: string;
  /** By name: the declared jobs, and the stored schedules that have a conflict of names. */
  readonly jobs: JobReport[];
  readonly handlers: HandlerReport[];
  /** When their schedules were counted. Undefined while that is done for the first time. */
  readonly countedAt?: Date;
  readonly tasks: TaskReport[];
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

export async function statusOf(
  { name, clock }: { readonly name: string; readonly clock: Clock },
  snapshot: WorkSnapshot,
  count: Count | undefined,
  locks: LockStatus,
): Promise<GroupStatus> {
  const nowMs = clock.wallMs();
  const work = shownWork(snapshot);
  const describer = new JobDescriber(work, nowMs);
  const records = work.jobs.filter(
    (job) => job.definition.handler === undefined || work.conflicts.has(job.name),
  );
  const jobs = await mapInSlices(clock, records, (record) =>
    describer.report(record, work.conflicts),
  );
  return {
    group: name,
    ...membershipOf(work.group),
    jobs: jobs.toSorted(byName),
    handlers: reportOnHandlers(work, count?.tallies ?? []),
    countedAt: count && new Date(count.takenAt),
    tasks: reportOnTasks(work.tasks, work.group, nowMs),
    ...locks,
  };
}

export async function readMembership({ client, layout }: GroupAccess): Promise<Membership> {
  return membershipOf(await readGroup(client, layout));
}

/** As it is now. With a `listing`, the same pass finds those jobs of either kind. */
export async function readStatus(
  source: NamedGroup,
  listing?: JobListOptions,
): Promise<GroupStatus & { readonly listed?: JobReport[] }> {
  const selection = listing && new JobSelection(listing);
  const { count, scan } = await takeCount(source, selection && [selection]);
  const [snapshot, locks, listed] = await Promise.all([
    readWork(source.bulkClient, source.layout, count.namesakes),
    readLocks(source),
    selection && scan.reports(selection.records),
  ]);
  return { ...(await statusOf(source, snapshot, count, locks)), listed };
}

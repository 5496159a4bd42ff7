/** The one model behind the command line, the status page, the health checks and the metrics. */
import type { GroupAccess } from '../group/access';
import { type Group, readGroup } from '../group/group';
import { sessionOf } from '../group/layout';
import type { Member } from '../group/member';
import { toMember } from '../group/records';
import { type Clock, mapInSlices } from '../support/clock';
import { byName } from '../support/text';
import type { JobReport } from './job-report';
import { JobDescriber } from './job-status';
import { shownWork } from './shown-work';
import type { LockReport } from './lock-report';
import { readSnapshot, type Snapshot } from './snapshot';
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

export interface GroupStatus extends Membership {
  readonly group: string;
  /** By name. */
  readonly jobs: JobReport[];
  readonly tasks: TaskReport[];
  readonly locks: LockReport[];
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
  name: string,
  snapshot: Snapshot,
  clock: Clock,
): Promise<GroupStatus> {
  const nowMs = clock.wallMs();
  const work = shownWork(snapshot);
  const describer = new JobDescriber(work, nowMs);
  const jobs = (
    await mapInSlices(clock, work.jobs, (record) => describer.report(record, work.conflicts))
  ).toSorted(byName);
  const tasks = reportOnTasks(work.tasks, work.group, nowMs);
  return { group: name, ...membershipOf(snapshot.group), jobs, tasks, locks: snapshot.locks };
}

export async function readMembership({ client, layout }: GroupAccess): Promise<Membership> {
  return membershipOf(await readGroup(client, layout));
}

export async function readStatus({
  name,
  bulkClient,
  layout,
  clock,
}: NamedGroup): Promise<GroupStatus> {
  return statusOf(name, await readSnapshot(bulkClient, layout), clock);
}

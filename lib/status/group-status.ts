/** The one model behind the command line, the status page, the health checks and the metrics. */
import { readGroup } from '../election/group';
import { type Layout, sessionOf } from '../election/layout';
import type { Member } from '../election/member';
import { toMember } from '../election/records';
import { JobAdmin } from '../jobs/job-admin';
import type { Clock } from '../support/clock';
import type { ZkClient } from '../zookeeper/client';
import { type JobReport, reportOn } from './job-report';

/** A way to a group: through a replica's keeper, or on a session of one's own. */
export interface GroupAccess {
  readonly name: string;
  readonly client: ZkClient;
  readonly layout: Layout;
  readonly clock: Clock;
}

export interface MasterStatus extends Member {
  /** The term's fencing token. */
  readonly term: number;
  /** On the server's clock. */
  readonly since?: Date;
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
}

export function adminOf({ client, layout, clock }: GroupAccess): JobAdmin {
  return new JobAdmin(client, layout, clock);
}

export async function readMembership({ client, layout }: GroupAccess): Promise<Membership> {
  const [{ master, members }, announcement] = await Promise.all([
    readGroup(client, layout),
    client.get(layout.master),
  ]);
  const masterSession = master && sessionOf(master.entry);
  return {
    master: master && {
      ...toMember(master),
      term: master.token,
      since: announcement && new Date(announcement.stat.mtimeMs),
      leaseMs: master.leaseMs,
    },
    members: members.map(({ session, record, queued }) => ({
      ...toMember(record),
      session,
      role: session === masterSession ? 'master' : queued ? 'standby' : 'away',
    })),
  };
}

export async function readStatus(access: GroupAccess): Promise<GroupStatus> {
  const [membership, jobs] = await Promise.all([readMembership(access), adminOf(access).list()]);
  const context = { nowMs: access.clock.wallMs(), hasMaster: membership.master !== undefined };
  return { group: access.name, ...membership, jobs: jobs.map((job) => reportOn(job, context)) };
}
